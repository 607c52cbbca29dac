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
		begin: "BEGIN", end: "COMMIT", forUpdate: " FOR UPDATE", unlessPresent: " ON DUPLICATE KEY UPDATE target = target",
		progressColumns: "target VARCHAR(64) PRIMARY KEY, applied LONGTEXT NOT NULL",
	}
	// The source has checked its foreign keys, and sends what they cascade to as events.
	if _, err := conn.ExecContext(ctx, "SET foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, completion_type = 0"); err != nil {
		return nil, facts, err
	}
	var collation string
	var syncMode int
	err := conn.QueryRowContext(ctx, `SELECT COALESCE(DATABASE(), ''), @@max_allowed_packet, @@innodb_flush_log_at_trx_commit,
		IF(VERSION() LIKE '%MariaDB%', 'utf8mb4_nopad_bin', 'utf8mb4_0900_bin')`).Scan(&facts.defaultSchema, &m.maxPacket, &syncMode, &collation)
	if err != nil {
		return nil, facts, err
	}
	// Under any other collation, keys that differ in case or trailing spaces would be one.
	facts.tableOptions = " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = " + collation

	const never, onRequest = 0, 2
	const syncLog = "FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS"
	if syncMode == onRequest {
		facts.end += "; " + syncLog
		if _, err = conn.ExecContext(ctx, syncLog); fault.IsTransient(sqldb.Classify(err)) {
			return nil, facts, err
		}
	}
	if syncMode == never || err != nil {
		return nil, facts, fault.New(fault.Usage, "with innodb_flush_log_at_trx_commit = %d, a crash could lose batches that were acknowledged", syncMode).
			Hint("SET GLOBAL innodb_flush_log_at_trx_commit = 1").Hint("or set it to 2 and GRANT RELOAD to this user, so that apply can sync the log itself")
	}
	return m, facts, nil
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
