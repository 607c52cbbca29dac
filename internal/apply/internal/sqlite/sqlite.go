// Package sqlite writes a copy to a SQLite file.
package sqlite

import (
	"context"
	"database/sql"
	"os"
	"strings"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

var quote = sqldb.SQLite.Quote

// Engine has no round trips to save, so it runs each statement at once.
type Engine struct {
	db       *sqldb.DB
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	args     []any // of the statement being spelt
}

// New returns the engine for a connection. db must read the catalog on that connection.
func New(db *sqldb.DB, conn *sql.Conn) (engine.Engine, error) {
	return &Engine{db: db, conn: conn, prepared: map[string]*sql.Stmt{}}, nil
}

func (s *Engine) Begin(ctx context.Context) (engine.Traits, error) {
	traits := engine.Traits{Begin: "BEGIN IMMEDIATE", Commit: "COMMIT", UnlessPresent: " ON CONFLICT DO NOTHING", ProgressColumns: "target TEXT PRIMARY KEY COLLATE NOCASE, applied TEXT NOT NULL"}
	// Only EXTRA syncs the removal of a rollback journal, which is the commit; only fullfsync reaches the disk on macOS.
	settings := "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -16384"
	var pages int
	if err := s.conn.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return traits, err
	}
	if pages == 0 {
		settings += "; PRAGMA journal_mode = WAL" // so that a new copy can be read while it is written
	}
	return traits, s.Exec(ctx, settings)
}

func (s *Engine) Exec(ctx context.Context, statements string) error {
	_, err := s.conn.ExecContext(ctx, statements)
	return err
}

// Close ends the prepared statements, any of which would keep the connection and its lock alive.
func (s *Engine) Close() {
	for _, statement := range s.prepared {
		_ = statement.Close()
	}
}

func (s *Engine) DefaultSchema(context.Context) (string, error) { return "main", nil }

func (s *Engine) Naming() engine.Naming { return engine.Naming{OneSchema: true, IgnoresCase: true} }

func (s *Engine) IsSource(self codec.Source, target schema.Name, source *destination.Table) bool {
	return source.Source.Type == self.Type && strings.EqualFold(target.Name, source.Name) && SameFile(source.Source.ID, self.ID)
}

// SameFile reports whether two paths lead to one file.
func SameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (s *Engine) Inspect(ctx context.Context, t *engine.Table) error {
	var strict bool
	if err := s.conn.QueryRowContext(ctx, "SELECT strict FROM pragma_table_list(?)", t.Name.Name).Scan(&strict); err != nil {
		return err
	}
	for _, described := range t.Catalog.Columns {
		c := s.NewColumn(described.Name, described.Type)
		c.Generated, c.FillsNull = described.Generated, described.Serial
		if strict && strings.EqualFold(c.Declared, "ANY") {
			c.Kind, c.Twin = engine.NoAffinity, "BLOB"
		}
		t.Columns = append(t.Columns, c)
	}
	return nil
}

var rules engine.Rules

// NewColumn finds a column's affinity by SQLite's own rules.
func (s *Engine) NewColumn(name, declared string) *engine.Column {
	c := engine.NewColumn(sqldb.SQLite, &rules, name, declared)
	has := func(word string) bool { return strings.Contains(strings.ToUpper(declared), word) }
	switch {
	case has("INT"):
		c.Kind, c.Numeric = engine.NumericAffinity, true
	case has("CHAR"), has("CLOB"), has("TEXT"):
		c.Kind = engine.TextAffinity
	case has("BLOB"), declared == "":
		c.Kind, c.Mixed = engine.NoAffinity, declared == mixedType
	case has("REAL"), has("FLOA"), has("DOUB"): //nolint:misspell // SQLite looks for just these letters
		c.Kind, c.Numeric = engine.RealAffinity, true
	default:
		c.Kind, c.Numeric, c.Flag = engine.NumericAffinity, has("NUM") || has("DEC"), has("BOOL")
	}
	return c
}
