// Package mysql writes a copy to MySQL or MariaDB.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

var quote = sqldb.MySQL.Quote

var rules = engine.Rules{OnlyFinite: true, StripsPadding: true}

// Engine queues statements with their values written out, and sends many in one round trip.
type Engine struct {
	db          *sqldb.DB
	conn        *sql.Conn
	maxPacket   int
	isMariaDB   bool
	ignoresCase bool     // in the names of tables
	collations  []string // the server's for utf8mb4

	queue  []byte
	queued []*engine.Change // for each statement in the queue, the change that wants its count of rows, or nil
}

// New returns the engine for a connection. db must read the catalog on that connection.
func New(db *sqldb.DB, conn *sql.Conn) (engine.Engine, error) {
	return &Engine{db: db, conn: conn}, nil
}

func (m *Engine) Begin(ctx context.Context) (engine.Traits, error) {
	traits := engine.Traits{
		Begin: "BEGIN", ForUpdate: " FOR UPDATE", UnlessPresent: " ON DUPLICATE KEY UPDATE target = target",
		ProgressColumns: "target VARCHAR(64) PRIMARY KEY, applied LONGTEXT NOT NULL", DDLCommits: true,
	}
	// The source has checked its foreign keys, and sends what they cascade to as events.
	if err := m.Exec(ctx, "SET foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, completion_type = 0"); err != nil {
		return traits, err
	}
	// Strict mode refuses a table whose widest possible row would not fit a page. Without it, only such a row is refused.
	// MySQL 8 keeps the setting from ordinary users, who then get the server's refusal for such a table.
	if err := m.Exec(ctx, "SET innodb_strict_mode = 0"); err != nil && !sqldb.FromServer(err) {
		return traits, err
	}
	err := m.conn.QueryRowContext(ctx, "SELECT @@max_allowed_packet, VERSION() LIKE '%MariaDB%'").Scan(&m.maxPacket, &m.isMariaDB)
	if err != nil {
		return traits, err
	}
	var collation string
	err = m.db.Each(ctx, "SELECT collation_name FROM information_schema.collations WHERE character_set_name = 'utf8mb4'", nil,
		[]any{&collation}, func() { m.collations = append(m.collations, collation) })
	if err != nil {
		return traits, err
	}
	traits.TableOptions = " ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = " + exactCollation(m.collations)
	traits.Commit, err = durableCommit(ctx, m.conn)
	return traits, err
}

// exactCollation chooses one under which keys that differ in case or trailing spaces stay apart.
// MySQL 5.7 has none that counts trailing spaces, so there the second of two such keys is refused.
func exactCollation(available []string) string {
	for _, collation := range []string{"utf8mb4_nopad_bin", "utf8mb4_0900_bin"} {
		if slices.Contains(available, collation) {
			return collation
		}
	}
	return "utf8mb4_bin"
}

// durableCommit spells a commit that outlasts a power cut, or refuses a server that has none.
func durableCommit(ctx context.Context, conn *sql.Conn) (string, error) {
	var engineSync, binlogSync int
	err := conn.QueryRowContext(ctx, "SELECT @@innodb_flush_log_at_trx_commit, IF(@@log_bin, @@sync_binlog, 1)").Scan(&engineSync, &binlogSync)
	// With a binary log InnoDB syncs only the prepared transaction, and recovery rolls back one that the binary log lacks.
	// MariaDB's setting 3 syncs the commit too.
	if err != nil || engineSync == 1 && binlogSync == 1 || engineSync == 3 {
		return "COMMIT", err
	}
	setting, value := "innodb_flush_log_at_trx_commit", engineSync
	if engineSync == 1 {
		setting, value = "sync_binlog", binlogSync
	}
	refusal := fault.New(fault.Usage, "with %s = %d, a crash could lose batches that were acknowledged", setting, value).Hint("SET GLOBAL %s = 1", setting)
	if engineSync == 0 {
		return "", refusal
	}
	const syncLog = "FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS"
	if _, err = conn.ExecContext(ctx, syncLog); err != nil && !fault.IsTransient(sqldb.Classify(err)) {
		return "", refusal.Hint("or GRANT RELOAD to this user, so that apply can sync the log itself")
	}
	return "COMMIT; " + syncLog, err
}

func (m *Engine) Exec(ctx context.Context, statements string) error {
	_, err := m.conn.ExecContext(ctx, statements)
	return err
}

func (m *Engine) Close() {}

// hasNumber reports whether the server gave one of these errors.
func hasNumber(err error, numbers ...uint16) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, server.Number)
}
