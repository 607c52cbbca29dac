// Package migration alters and writes to a source as applications do, and compares a copy with it.
//
// It shares no code with the product, whose own idea of "equal" is among the things under test.
package migration

import (
	"fmt"
	"strings"

	"cdc/internal/dbtest"
)

// Table is a table that holds rows of its own, or the root of partitions.
type Table struct {
	// Schema is empty outside PostgreSQL.
	Schema, Name string
	// HasChildren is set where a query must say ONLY to leave out the tables that inherit from it.
	HasChildren bool
	// Followable is false while PostgreSQL could not send the table's updates, for lack of a replica identity.
	Followable bool
}

// column is one that a capture sends. Its type is the engine's name in lower case, without modifiers.
type column struct {
	name, sqlType string
	generated     bool
}

// dialect is what differs among the engines.
type dialect struct {
	quoteMark string
	// tables selects schema, name, "has children" and "followable", the last two as t or f.
	tables string
	// columns selects name, type and "generated" for the schema %[1]s and the table %[2]s.
	columns string

	renameTables func(pairs ...[2]string) string
	// These take a table, and then a column where they name one. Some are empty where an engine has no such statement.
	createLike, retype, doubleInPlace, rebuild, truncate, addVolatile string
}

func dialectOf(db *dbtest.Database) dialect {
	switch db.Engine {
	case dbtest.PostgreSQL:
		return postgresDialect
	case dbtest.SQLite:
		return sqliteDialect
	default:
		return mysqlDialect
	}
}

var postgresDialect = dialect{
	quoteMark: `"`,
	tables: `SELECT nspname, relname, relkind = 'r' AND relhassubclass, relpersistence = 'p' AND (relreplident = 'f' OR EXISTS (
			SELECT FROM pg_index WHERE indrelid = c.oid AND (indisprimary AND relreplident = 'd' OR indisreplident)))
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema)' ORDER BY 2`,
	columns: `SELECT attname, CASE WHEN b.typtype = 'e' THEN 'enum' ELSE b.typname END, attgenerated <> ''
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
		WHERE attrelid = to_regclass('"%s"."%s"') AND attnum > 0 AND NOT attisdropped ORDER BY attnum`,
	renameTables:  renameOneByOne,
	createLike:    "CREATE TABLE %[2]s (LIKE %[1]s INCLUDING ALL)",
	retype:        "ALTER TABLE %s ALTER %s TYPE %s",
	doubleInPlace: "ALTER TABLE %s ALTER %s TYPE bigint USING %[2]s %% 1000000 * 2",
	rebuild:       "VACUUM FULL %s",
	truncate:      "TRUNCATE %s",
	addVolatile:   "ALTER TABLE %s ADD %s int DEFAULT random() * 1000",
}

var mysqlDialect = dialect{
	quoteMark: "`",
	tables:    "SELECT '', table_name, 'f', 't' FROM information_schema.tables WHERE table_schema = database() AND table_type = 'BASE TABLE' ORDER BY 2",
	columns: `SELECT column_name, lower(data_type), if(generation_expression <> '', 't', 'f') FROM information_schema.columns
		WHERE table_schema = database() AND table_name = '%[2]s' ORDER BY ordinal_position`,
	renameTables: func(pairs ...[2]string) string {
		var renames []string
		for _, pair := range pairs {
			renames = append(renames, pair[0]+" TO "+pair[1])
		}
		return "RENAME TABLE " + strings.Join(renames, ", ")
	},
	createLike: "CREATE TABLE %[2]s LIKE %[1]s",
	retype:     "ALTER TABLE %s MODIFY %s %s",
	rebuild:    "ALTER TABLE %s FORCE",
	truncate:   "TRUNCATE %s",
}

var sqliteDialect = dialect{
	quoteMark:    `"`,
	tables:       "SELECT '', name, 'f', 't' FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY 2",
	columns:      "SELECT name, lower(type), iif(hidden > 1, 't', 'f') FROM pragma_table_xinfo('%[2]s') ORDER BY cid",
	renameTables: renameOneByOne,
	truncate:     "DELETE FROM %s",
}

func renameOneByOne(pairs ...[2]string) string {
	var renames []string
	for _, pair := range pairs {
		renames = append(renames, fmt.Sprintf("ALTER TABLE %s RENAME TO %s", pair[0], pair[1]))
	}
	return strings.Join(renames, "; ")
}

func (d dialect) quote(name string) string { return d.quoteMark + name + d.quoteMark }

// Tables lists the tables of a database whose names start with prefix.
func Tables(db *dbtest.Database, prefix string) (tables []Table, err error) {
	rows, err := db.Query(dialectOf(db).tables)
	for _, row := range rows {
		if strings.HasPrefix(row[1], prefix) {
			tables = append(tables, Table{Schema: row[0], Name: row[1], HasChildren: row[2] == "t", Followable: row[3] == "t"})
		}
	}
	return tables, err
}

// in names the table, or its copy, in a database. Only PostgreSQL keeps the schema.
func (t Table) in(db *dbtest.Database) string {
	if db.Engine == dbtest.PostgreSQL && t.Schema != "" {
		return fmt.Sprintf(`"%s"."%s"`, t.Schema, t.Name)
	}
	return dialectOf(db).quote(t.Name)
}

// own names the table in its source, without the rows of its children.
func (t Table) own(source *dbtest.Database) string {
	if t.HasChildren {
		return "ONLY " + t.in(source)
	}
	return t.in(source)
}

// columns returns none for a table that is not there.
func (t Table) columns(db *dbtest.Database) (columns []column, err error) {
	schema := t.Schema
	if schema == "" {
		schema = "public"
	}
	rows, err := db.Query(fmt.Sprintf(dialectOf(db).columns, schema, t.Name))
	for _, row := range rows {
		sqlType, _, _ := strings.Cut(row[1], "(")
		columns = append(columns, column{name: row[0], sqlType: sqlType, generated: row[2] == "t"})
	}
	return columns, err
}
