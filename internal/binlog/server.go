package binlog

import (
	"context"
	"strconv"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Server is a MySQL or MariaDB server, with the settings that it had when it was read.
type Server struct {
	MariaDB      bool
	Version      string
	Hosted       bool // on RDS or Aurora, where settings are changed in a parameter group
	FoldsNames   bool // it ignores the letter case of tables' names
	LogsCascades bool // MySQL can from 9.6

	// Impatient has the server end a dump that is not read for a minute. Until then it cannot purge the file that it is sending.
	Impatient bool

	db       *sqldb.DB
	settings map[string]string
	id       uint32
	identity string // tells it from the servers that share its address
	account  string // the user, quoted for a GRANT
}

const identitySQL = "CONCAT(@@server_id, ' ', COALESCE(/*!50700 @@server_uuid, */ CONCAT(@@hostname, ':', @@port)))"

const settingsSQL = `SHOW GLOBAL VARIABLES WHERE variable_name IN ('version', 'server_id', 'basedir', 'aurora_version', 'lower_case_table_names',
	'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_row_value_options', 'gtid_mode', 'log_slave_updates',
	'binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge', 'innodb_native_foreign_keys')`

// ReadServer reads the settings. The Server goes on using db.
func ReadServer(ctx context.Context, db *sqldb.DB) (*Server, error) {
	s := &Server{db: db, settings: map[string]string{}}
	var name, value, user string
	if err := db.Each(ctx, settingsSQL, nil, []any{&name, &value}, func() { s.settings[strings.ToLower(name)] = value }); err != nil {
		return nil, err
	}
	if err := db.QueryRowContext(ctx, "SELECT "+identitySQL+", CURRENT_USER()").Scan(&s.identity, &user); err != nil {
		return nil, sqldb.Classify(err)
	}
	at := strings.LastIndexByte(user, '@')
	s.account = sqldb.MySQL.Quote(user[:max(at, 0)]) + "@" + sqldb.MySQL.Quote(user[at+1:])

	id, _ := strconv.ParseUint(s.settings["server_id"], 10, 32) // only ever compared
	s.id, s.Version = uint32(id), s.settings["version"]
	s.MariaDB = strings.Contains(s.Version, "MariaDB")
	s.Hosted = strings.HasPrefix(s.settings["basedir"], "/rdsdbbin") || s.settings["aurora_version"] != ""
	s.FoldsNames = s.settings["lower_case_table_names"] != "0"
	s.LogsCascades = s.settings["innodb_native_foreign_keys"] == "OFF"
	return s, nil
}

func (s *Server) readPosition(ctx context.Context, expression string) (Position, error) {
	var text string
	if err := s.db.QueryRowContext(ctx, "SELECT "+expression).Scan(&text); err != nil {
		return Position{}, sqldb.Classify(err)
	}
	return ParsePosition(text)
}

// Position returns a position that holds every transaction whose commit has been answered.
func (s *Server) Position(ctx context.Context) (Position, error) {
	if s.MariaDB {
		return s.readPosition(ctx, "@@global.gtid_binlog_pos")
	}
	return s.readPosition(ctx, "@@global.gtid_executed")
}

// Oldest returns the position at which the log that the server still has begins.
func (s *Server) Oldest(ctx context.Context) (Position, error) {
	if !s.MariaDB {
		return s.readPosition(ctx, "@@global.gtid_purged")
	}
	// SHOW BINARY LOGS would need another privilege.
	log, err := s.dump(ctx, nil, usualHeartbeat)
	if err != nil {
		return Position{}, err
	}
	defer log.close()
	first, err := log.next()
	switch {
	case err != nil:
		return Position{}, s.explainRefusal(err)
	case first.kind() != mariaDBGTIDListEvent:
		return Position{}, errMalformed
	}
	return parseGTIDList(first)
}

func (s *Server) explainRefusal(err error) error {
	if number := errorNumber(err); number == errNeedsPrivilege || number == errAccessDenied {
		return fault.New(fault.Usage, "the user may not read the binary log: %w", err).Hint("%s", s.grantSQL(s.account))
	}
	return sqldb.Classify(err)
}
