package apply

import (
	"cmp"
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/apply/internal/mysql"
	"cdc/internal/apply/internal/postgres"
	"cdc/internal/apply/internal/sqlite"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

var engines = map[sqldb.Driver]func(*sqldb.DB, *sql.Conn) (engine.Engine, error){
	sqldb.Postgres: postgres.New,
	sqldb.MySQL:    mysql.New,
	sqldb.SQLite:   sqlite.New,
}

// database is one connection to the destination. It knows where a source's table goes, and reads the catalog.
type database struct {
	conn    *sql.Conn
	catalog *sqldb.DB // reads on conn, and so sees what the open transaction has altered
	engine  engine.Engine
	driver  sqldb.Driver

	identity      codec.Source
	defaultSchema string
	naming        engine.Naming
	names         mapping
}

func openDatabase(ctx context.Context, pool *sqldb.DB, names mapping) (_ *database, err error) {
	db := &database{driver: pool.Driver, names: names}
	if db.conn, err = pool.Conn(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = db.conn.Close()
		}
	}()
	db.catalog = pool.On(db.conn)
	if db.identity, err = db.catalog.Identity(ctx); err != nil {
		return nil, err
	}
	if db.engine, err = engines[pool.Driver](db.catalog, db.conn); err != nil {
		return nil, err
	}
	db.defaultSchema, err = db.engine.DefaultSchema(ctx)
	db.naming = db.engine.Naming()
	return db, err
}

func (db *database) close() {
	db.engine.Close()
	_ = db.conn.Close()
}

// isSameDatabase also knows a file under two paths.
func isSameDatabase(a, b codec.Source) bool {
	return a == b || a.Type == b.Type && filepath.IsAbs(a.ID) && sqlite.SameFile(a.ID, b.ID)
}

func remapHint(source *destination.Table) string {
	return "write it under another name: --map " + console.ShellWord(source.String()+"=OTHER")
}

// target names the table that source is written to, as the catalog spells it or will, and reports whether --map chose it.
func (db *database) target(ctx context.Context, source *destination.Table) (target name, mapped, exists bool, err error) {
	target, mapped, err = db.names.target(source, db.naming.KeepsSchemas && source.Source.Type == db.identity.Type)
	target.Schema = cmp.Or(target.Schema, db.defaultSchema)
	switch {
	case err != nil:
		return name{}, false, false, err
	case target.Schema == "":
		return name{}, false, false, fault.New(fault.Usage, "the DSN chooses no database or schema for it").Hint("name one in --to, or %s.TABLE", remapHint(source))
	case db.naming.OneSchema && target.Schema != db.defaultSchema:
		return name{}, false, false, fault.New(fault.Usage, "--map puts it in the schema %s, but SQLite has no schemas", target.Schema).Hint("%s", remapHint(source))
	}
	target = name{Schema: db.shorten(target.Schema), Name: db.shorten(target.Name)}
	if db.naming.LowersCase {
		target = db.fold(target)
	}
	found, err := db.catalog.Table(ctx, target.Schema, target.Name)
	if found != nil {
		target = name{Schema: found.Schema, Name: found.Name}
	}
	return target, mapped, found != nil, err
}

// fold is equal for names of the same table.
func (db *database) fold(n name) name {
	if db.naming.IgnoresCase {
		return name{Schema: strings.ToLower(n.Schema), Name: strings.ToLower(n.Name)}
	}
	return n
}

// shorten cuts a name as the server would.
func (db *database) shorten(name string) string {
	return cutToBytes(name, cmp.Or(db.naming.MaxBytes, len(name)))
}

func cutToBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

func (db *database) quote(n name) string { return db.driver.Quote(n.Schema, n.Name) }

// describe reads a table from the catalog.
func (db *database) describe(ctx context.Context, n name) (t *engine.Table, err error) {
	t = &engine.Table{Name: n, Quoted: db.quote(n), Alone: db.quote(n)}
	if t.Catalog, err = db.catalog.Table(ctx, n.Schema, n.Name); err != nil || !t.Exists() {
		return t, err
	}
	if t.Catalog.View {
		return nil, fault.New(fault.Destination, "%s is a view", n).Hint("name the table behind it with --map")
	}
	return t, db.engine.Inspect(ctx, t)
}

// columnFor matches a column of the source in any letter case, unless another of the source's has the better claim.
func (db *database) columnFor(t *engine.Table, wanted string, sourceHas func(column string) bool) *engine.Column {
	found := t.Catalog.Column(db.shorten(wanted))
	if found == nil || found.Name != wanted && sourceHas(found.Name) {
		return nil
	}
	return t.Column(found.Name)
}

func (db *database) isEmpty(ctx context.Context, t *engine.Table) (empty bool, err error) {
	err = db.conn.QueryRowContext(ctx, "SELECT NOT EXISTS (SELECT 1 FROM "+t.Alone+")").Scan(&empty)
	return empty, err
}

// ensureSchema looks first, because IF NOT EXISTS still needs the privilege to create one.
func (db *database) ensureSchema(ctx context.Context, schema string) error {
	if db.naming.OneSchema {
		return nil
	}
	var found bool
	err := db.conn.QueryRowContext(ctx, "SELECT count(*) > 0 FROM information_schema.schemata WHERE schema_name = "+db.driver.Placeholder(1), schema).Scan(&found)
	if err != nil || found {
		return err
	}
	return db.engine.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+db.driver.Quote(schema))
}
