package binlog

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Problem is something that keeps the log from holding every change, or the user from reading it.
type Problem struct {
	Setting string // the variable or the privilege
	Text    string
	Cure    string // for this server: SQL, or what to do on RDS
}

// Err is the problem as a fault of the set-up.
func (p Problem) Err() error { return fault.New(fault.Usage, "%s", p.Text).Hint("%s", p.Cure) }

// requirement is a setting that must have one value.
type requirement struct {
	name, value, why string
	mysqlOnly        bool
}

var requirements = []requirement{
	{name: "binlog_format", value: "ROW", why: "the log has statements in place of rows"},
	{name: "binlog_row_image", value: "FULL", why: "the log leaves columns out"},
	{name: "binlog_row_metadata", value: "FULL", why: "the log has no names of columns"},
	{name: "binlog_row_value_options", value: "", why: "the log has only the changed parts of JSON values", mysqlOnly: true},
	{name: "gtid_mode", value: "ON", why: "transactions have no GTID to resume from", mysqlOnly: true},
}

// Problems lists what must be mended before these databases can be captured.
func (s *Server) Problems(ctx context.Context, databases []string) (problems []Problem, err error) {
	if _, has := s.settings["binlog_row_metadata"]; !has {
		return []Problem{{"version", "version " + s.Version + " cannot log the names of columns", "upgrade to MySQL 8.0 or MariaDB 10.5, or use cdc poll"}}, nil
	}
	logs := s.settings["log_bin"] == "ON"
	if !logs {
		problems = append(problems, Problem{"log_bin", "the server keeps no binary log", s.cureAtStart("log_bin")})
	}
	for _, need := range requirements {
		if have := s.settings[need.name]; have != need.value && (!need.mysqlOnly || !s.MariaDB) {
			problems = append(problems, Problem{need.name, fmt.Sprintf("%s is %s, so %s", need.name, have, need.why), s.cure(need)})
		}
	}
	if !logs {
		return problems, nil
	}
	for _, check := range []func(context.Context, []string) (*Problem, error){s.checkPrivilege, s.checkReplica, s.checkLogFilters} {
		problem, err := check(ctx, databases)
		if err != nil {
			return nil, err
		}
		if problem != nil {
			problems = append(problems, *problem)
		}
	}
	return problems, nil
}

func (s *Server) cureAtStart(name string) string {
	switch {
	case s.Hosted && name == "log_bin":
		return "switch automated backups on; on Aurora, set binlog_format to ROW in the cluster's parameter group, and reboot"
	case s.Hosted:
		return "set " + name + " to 1 in the parameter group, and reboot"
	}
	return "put " + name + " under [mysqld] in the server's option file, and restart it"
}

func (s *Server) cure(need requirement) string {
	set := func(name, value string) string { return fmt.Sprintf("SET PERSIST %s = '%s';", name, value) }
	switch {
	case s.Hosted && need.name == "gtid_mode":
		return "set gtid-mode and enforce_gtid_consistency to ON in the parameter group, and reboot"
	case s.Hosted:
		return fmt.Sprintf("set %s to '%s' in the parameter group", need.name, need.value)
	case s.MariaDB:
		return fmt.Sprintf("SET GLOBAL %s = '%s'; -- and in the option file; open sessions keep the old value", need.name, need.value)
	case need.name != "gtid_mode":
		return set(need.name, need.value) + " -- open sessions keep the old value"
	}
	// The mode moves one step at a time.
	modes := []string{"OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"}
	steps := []string{set("enforce_gtid_consistency", "ON")}
	for _, mode := range modes[slices.Index(modes, s.settings["gtid_mode"])+1:] {
		steps = append(steps, set("gtid_mode", mode))
	}
	return strings.Join(steps, " ") + " -- with replicas, take each step on all of them before the next"
}

func (s *Server) grantSQL(account string) string {
	return "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + account + ";"
}

// SetupSQL returns the statements that give a user who exists what a capture of the database needs.
// user is quoted; if it is empty, they are for the user who is connected.
func (s *Server) SetupSQL(user, database string) []string {
	if user == "" {
		user = s.account
	}
	statements := []string{s.grantSQL(user), "GRANT SELECT ON " + sqldb.MySQL.Quote(database) + ".* TO " + user + ";"}
	if s.Hosted {
		statements = append(statements, "CALL mysql.rds_set_configuration('binlog retention hours', 168);")
	}
	return statements
}

// SelectSQL returns the statement that lets the user who is connected read a table.
func (s *Server) SelectSQL(table schema.Name) string {
	return "GRANT SELECT ON " + sqldb.MySQL.Quote(table.Schema, table.Name) + " TO " + s.account + ";"
}

// checkPrivilege asks for the log, since roles make the list of grants hard to read.
func (s *Server) checkPrivilege(ctx context.Context, _ []string) (*Problem, error) {
	log, err := s.dump(ctx, nil, usualHeartbeat)
	if err != nil {
		return nil, err
	}
	defer log.close()
	err = log.wire.awaitStart()
	if number := errorNumber(err); number == errNeedsPrivilege || number == errAccessDenied {
		return &Problem{"REPLICATION SLAVE", "the user may not read the binary log", s.grantSQL(s.account)}, nil
	}
	if errorNumber(err) == errCannotSendLog { // the oldest file has just been purged
		return nil, nil
	}
	return nil, sqldb.Classify(err)
}

// checkReplica is for MariaDB. MySQL counts what it has not logged as purged, and so refuses to go past it.
func (s *Server) checkReplica(ctx context.Context, _ []string) (*Problem, error) {
	if !s.MariaDB || s.settings["log_slave_updates"] == "ON" {
		return nil, nil
	}
	var running int
	err := s.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Slaves\\_running'").Scan(new(string), &running)
	if err != nil || running == 0 {
		return nil, sqldb.Classify(err)
	}
	return &Problem{"log_slave_updates", "the server is a replica that does not log what it replicates", s.cureAtStart("log_slave_updates")}, nil
}

// checkLogFilters passes if the user lacks REPLICATION CLIENT, without which the server does not tell.
func (s *Server) checkLogFilters(ctx context.Context, databases []string) (*Problem, error) {
	for _, query := range []string{"SHOW MASTER STATUS", "SHOW BINARY LOG STATUS"} {
		row, err := s.firstRow(ctx, query, func([]string) bool { return true })
		if err != nil && !sqldb.FromServer(err) {
			return nil, err
		}
		if len(row) < 4 {
			continue
		}
		only, never := row[2], row[3]
		for _, database := range databases {
			if only != "" && !slices.Contains(strings.Split(only, ","), database) || slices.Contains(strings.Split(never, ","), database) {
				return &Problem{"binlog_do_db", "the server leaves database " + database + " out of its binary log",
					"take binlog_do_db and binlog_ignore_db out of the server's option file, and restart it"}, nil
			}
		}
	}
	return nil, nil
}

// firstRow returns the first row that is wanted of a statement whose columns differ between versions.
func (s *Server) firstRow(ctx context.Context, query string, wanted func([]string) bool) ([]string, error) {
	rows, err := s.db.QueryContext(ctx, query)
	if err != nil {
		return nil, sqldb.Classify(err)
	}
	defer func() { _ = rows.Close() }()
	names, err := rows.Columns()
	values, targets, row := make([]sql.NullString, len(names)), make([]any, len(names)), make([]string, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		for i := range values {
			row[i] = values[i].String
		}
		if err == nil && wanted(row) {
			return row, nil
		}
	}
	if err == nil {
		err = rows.Err()
	}
	return nil, sqldb.Classify(err)
}

// Retention returns for how long the server keeps a file of its log. It is nil if that is for ever, or if RDS does not tell this user.
func (s *Server) Retention(ctx context.Context) (*time.Duration, error) {
	if s.Hosted {
		row, err := s.firstRow(ctx, "CALL mysql.rds_show_configuration", func(row []string) bool { return row[0] == "binlog retention hours" })
		if len(row) < 2 {
			if sqldb.FromServer(err) {
				err = nil
			}
			return nil, err
		}
		hours, _ := strconv.Atoi(row[1]) // with none, files go as soon as they can
		return new(time.Duration(hours) * time.Hour), nil
	}
	seconds, _ := strconv.ParseFloat(s.settings["binlog_expire_logs_seconds"], 64)
	if days, _ := strconv.ParseFloat(s.settings["expire_logs_days"], 64); seconds == 0 {
		seconds = days * 24 * 60 * 60
	}
	if seconds == 0 || s.settings["binlog_expire_logs_auto_purge"] == "OFF" {
		return nil, nil
	}
	return new(time.Duration(seconds) * time.Second), nil
}
