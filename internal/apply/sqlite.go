package apply

import (
	"cmp"
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/sqldb"
)

// valuesPerInsert bounds a statement's arguments, since the driver's time to bind them grows with their square.
const valuesPerInsert = 128

// sqliteEngine has no round trips to save, so it runs each statement at once.
type sqliteEngine struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	args     []any // of the statement being spelt
}

func openSQLite(ctx context.Context, conn *sql.Conn) (*sqliteEngine, traits, error) {
	facts := traits{defaultSchema: "main", begin: "BEGIN IMMEDIATE", end: "COMMIT", progressColumns: "target TEXT PRIMARY KEY COLLATE NOCASE, applied TEXT NOT NULL"}
	// Only EXTRA syncs the removal of a rollback journal, which is the commit; only fullfsync reaches the disk on macOS.
	settings := "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -16384"
	var pages int
	if err := conn.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return nil, facts, err
	}
	if pages == 0 {
		settings += "; PRAGMA journal_mode = WAL" // so that a new copy can be read while it is written
	}
	_, err := conn.ExecContext(ctx, settings)
	return &sqliteEngine{conn: conn, prepared: map[string]*sql.Stmt{}}, facts, err
}

// close ends the prepared statements, any of which would keep the connection and its lock alive.
func (s *sqliteEngine) close() {
	for _, statement := range s.prepared {
		_ = statement.Close()
	}
}

// inspect finds each column's affinity by SQLite's own rules.
func (s *sqliteEngine) inspect(ctx context.Context, t *table) error {
	var strict bool
	if err := s.conn.QueryRowContext(ctx, "SELECT strict FROM pragma_table_list(?)", t.name.table).Scan(&strict); err != nil {
		return err
	}
	for _, c := range t.columns {
		switch has := func(word string) bool { return strings.Contains(strings.ToUpper(c.declared), word) }; {
		case has("INT"):
			c.kind = numericAffinity
		case has("CHAR"), has("CLOB"), has("TEXT"):
			c.kind = textKind
		case has("BLOB"), c.declared == "", strict && has("ANY"):
			c.kind = noAffinity
		case has("REAL"), has("FLOA"), has("DOUB"): //nolint:misspell // SQLite looks for just these letters
			c.kind = realAffinity
		default:
			c.kind = numericAffinity
		}
	}
	return nil
}

// sqliteTypes leaves numeric to text, since SQLite would make a float of it.
var sqliteTypes = map[uint32]string{
	pgtype.BoolOID: "BOOLEAN", pgtype.Int2OID: "INTEGER", pgtype.Int4OID: "INTEGER", pgtype.Int8OID: "INTEGER",
	pgtype.Float4OID: "REAL", pgtype.Float8OID: "REAL", pgtype.ByteaOID: "BLOB",
}

// sqliteOwnTypes give a column from SQLite the affinity that it had.
var sqliteOwnTypes = map[uint32]string{pgtype.NumericOID: "NUMERIC", pgtype.DateOID: "DATE", pgtype.TimestampOID: "DATETIME"}

// sqliteChecks reports whether SQLite gives a declared type any meaning. Its times, JSON and UUIDs may hold anything.
func sqliteChecks(typeID uint32) bool {
	return sqliteTypes[typeID] != "" || typeID == pgtype.NumericOID
}

func (s *sqliteEngine) columnType(_ context.Context, source codec.Source, typeID uint32, _ int) (string, error) {
	if source.Type == sqldb.SQLite.SourceType() && sqliteOwnTypes[typeID] != "" {
		return sqliteOwnTypes[typeID], nil
	}
	return cmp.Or(sqliteTypes[typeID], "TEXT"), nil
}

func sqliteValue(value cell) any {
	switch value.form {
	case asNull:
		return nil
	case asBytes:
		return value.text
	case asNumber:
		if integer, err := strconv.ParseInt(string(value.text), 10, 64); err == nil {
			return integer
		}
		if float, err := strconv.ParseFloat(string(value.text), 64); err == nil {
			return float
		}
	}
	return string(value.text)
}

func (s *sqliteEngine) operand(value cell) string {
	s.args = append(s.args, sqliteValue(value))
	return "?"
}

func (s *sqliteEngine) identical(value cell) string {
	return value.column.quoted + " IS " + s.operand(value) + " COLLATE BINARY"
}

func (s *sqliteEngine) oneRow(t *table, condition string) string {
	return "_rowid_ = (SELECT _rowid_ FROM " + t.quoted + " WHERE " + condition + " LIMIT 1)"
}

// run executes a statement with the arguments that spelling it has gathered.
func (s *sqliteEngine) run(ctx context.Context, statement string) (rows int64, err error) {
	prepared := s.prepared[statement]
	if prepared == nil {
		if prepared, err = s.conn.PrepareContext(ctx, statement); err != nil {
			return 0, err
		}
		s.prepared[statement] = prepared
	}
	// The driver would start a goroutine for each statement that can be canceled.
	result, err := prepared.ExecContext(context.WithoutCancel(ctx), s.args...)
	if s.args = s.args[:0]; err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *sqliteEngine) write(ctx context.Context, c *change) error {
	// A table's own ON CONFLICT clause could drop or replace rows silently.
	statement := statementFor(s, c)
	if c.action == update {
		statement = "UPDATE OR ABORT" + strings.TrimPrefix(statement, "UPDATE")
	}
	rows, err := s.run(ctx, statement)
	c.found(rows)
	return err
}

func (s *sqliteEngine) insert(ctx context.Context, run []change, _ bool) error {
	first := &run[0]
	row := "(" + joined(first.set, ",", func(cell) string { return "?" }) + ")"
	for _, size := range [...]int{max(1, valuesPerInsert/len(first.set)), 1} {
		if len(run) < size {
			continue
		}
		statement := "INSERT OR ABORT INTO " + first.table.quoted + " (" + columnList(first.set) + ") VALUES " + row + strings.Repeat(","+row, size-1) + onConflict(first)
		for ; len(run) >= size; run = run[size:] {
			for i := range size {
				for _, value := range run[i].set {
					s.operand(value)
				}
			}
			if _, err := s.run(ctx, statement); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sqliteEngine) remove(ctx context.Context, run []change) error {
	for i := range run {
		if err := s.write(ctx, &run[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *sqliteEngine) flush(context.Context) error { return nil }
