package apply

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// maxKeyBytes is the longest key of an InnoDB index.
const maxKeyBytes = 3072

// mysqlEngine queues statements with their values written out, and sends many in one round trip.
type mysqlEngine struct {
	conn      *sql.Conn
	maxPacket int

	queue  []byte
	queued []*change // for each statement in the queue, the change that wants its count of rows, or nil
}

func openMySQL(ctx context.Context, conn *sql.Conn) (*mysqlEngine, traits, error) {
	m := &mysqlEngine{conn: conn}
	facts := traits{
		begin: "BEGIN", forUpdate: " FOR UPDATE", unlessPresent: " ON DUPLICATE KEY UPDATE target = target",
		progressColumns: "target VARCHAR(64) PRIMARY KEY, applied LONGTEXT NOT NULL",
	}
	// The source has checked its foreign keys, and sends what they cascade to as events.
	if _, err := conn.ExecContext(ctx, "SET foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, completion_type = 0"); err != nil {
		return nil, facts, err
	}
	var collation string
	err := conn.QueryRowContext(ctx, `SELECT COALESCE(DATABASE(), ''), @@max_allowed_packet,
		IF(VERSION() LIKE '%MariaDB%', 'utf8mb4_nopad_bin', 'utf8mb4_0900_bin')`).Scan(&facts.defaultSchema, &m.maxPacket, &collation)
	if err != nil {
		return nil, facts, err
	}
	// Under any other collation, keys that differ in case or trailing spaces would be one.
	facts.tableOptions = " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = " + collation

	facts.end, err = durableCommit(ctx, conn)
	return m, facts, err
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

func (m *mysqlEngine) inspect(ctx context.Context, t *table) error {
	var storage string
	err := m.conn.QueryRowContext(ctx, "SELECT engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", t.name.schema, t.name.table).Scan(&storage)
	if err != nil {
		return err
	}
	if storage != "InnoDB" {
		return fault.New(fault.Usage, "%s is a %s table, which cannot commit or roll back together with its progress", t.name, storage).Hint("ALTER TABLE %s ENGINE = InnoDB", t.quoted)
	}
	for _, c := range t.columns {
		c.setLimits(c.declared)
	}
	return nil
}

// mysqlTypes leaves numeric to text: an event does not give its scale, and no DECIMAL holds them all.
var mysqlTypes = map[uint32]string{
	pgtype.BoolOID: "BOOLEAN", pgtype.Int2OID: "SMALLINT", pgtype.Int4OID: "INT", pgtype.Int8OID: "BIGINT",
	pgtype.Float4OID: "DOUBLE", pgtype.Float8OID: "DOUBLE", pgtype.UUIDOID: "CHAR(36)",
	pgtype.DateOID: "DATE", pgtype.TimeOID: "TIME(6)", pgtype.TimestampOID: "DATETIME(6)", pgtype.TimestamptzOID: "DATETIME(6)",
}

func (m *mysqlEngine) columnType(_ context.Context, source codec.Source, typeID uint32, keyColumns int) (string, error) {
	if name := mysqlTypes[typeID]; name != "" && (source.Type != sqldb.SQLite.SourceType() || sqliteChecks(typeID)) {
		return name, nil
	}
	const bytesPerCharacter = 4
	switch isBytes := typeID == pgtype.ByteaOID; {
	case keyColumns == 0 && isBytes:
		return "LONGBLOB", nil
	case keyColumns == 0:
		return "LONGTEXT", nil
	case isBytes:
		return fmt.Sprintf("VARBINARY(%d)", maxKeyBytes/keyColumns), nil
	}
	return fmt.Sprintf("VARCHAR(%d)", maxKeyBytes/keyColumns/bytesPerCharacter), nil
}
