package apply_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// typed is a value of the source, and its text in each destination. An empty text is the same as PostgreSQL's.
type typed struct{ column, literal, postgres, mysql, sqlite string }

var postgresValues = []typed{
	{"boolean", "true", "true", "1", "1"},
	{"smallint", "-32768", "-32768", "", ""},
	{"bigint", "9223372036854775807", "9223372036854775807", "", ""},
	{"numeric", "12345678901234567890123456789.500", "12345678901234567890123456789.500", "", ""},
	{"numeric", "'NaN'", "NaN", "", ""},
	{"real", "1.1", "1.1", "", ""},
	{"float8", "0.30000000000000004", "0.30000000000000004", "", ""},
	{"money", "1234.5", "$1,234.50", "", ""},
	{"text", `E'007 é😀\\\n''"'`, "007 é😀\\\n'\"", "", ""},
	{"varchar(9)", "'1e3'", "1e3", "", ""},
	{"bytea", `'\x00ff5c27'`, "00FF5C27", "", ""},
	{"bytea", `''`, "", "", ""},
	{"date", "'2026-02-28'", "2026-02-28", "", ""},
	{"time", "'23:59:59.999999'", "23:59:59.999999", "", ""},
	{"timetz", "'10:00+02'", "10:00:00+02", "", ""},
	{"timestamp", "'2026-02-28 10:00:00.123456'", "2026-02-28 10:00:00.123456", "", ""},
	{"timestamptz", "'2026-02-28 12:00:00.123456+02'", "2026-02-28 10:00:00.123456+00", "2026-02-28 10:00:00.123456", "2026-02-28 10:00:00.123456+00:00"},
	{"interval", "'1 year -2 days 0.5 s'", "1 year -2 days +00:00:00.5", "", ""},
	{"uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "", ""},
	{"json", `'{"b":1,  "b":2}'`, `{"b":1,  "b":2}`, "", ""},
	{"jsonb", `'{"k":9007199254740993.10}'`, `{"k": 9007199254740993.10}`, "", ""},
	{"xml", "'<a/>'", "<a/>", "", ""},
	{"cidr", "'10.0.0.0/8'", "10.0.0.0/8", "", ""},
	{"bit(4)", "B'0101'", "0101", "", ""},
	{"int[]", "'[0:1]={8,NULL}'", "[0:1]={8,NULL}", "", ""},
	{"text[]", `ARRAY['p,q', '']`, `{"p,q",""}`, "", ""},
	{"int4range", "'[1,5)'", "[1,5)", "", ""},
	{"point", "'(1,2)'", "(1,2)", "", ""},
	{"tsvector", "'a:1'", "'a':1", "", ""},
	{"mood", "'t'", "t", "", ""},
	{"amount", "1.50", "1.50", "", ""},
	{"regclass", "'t'", "t", "", ""},
}

var mysqlValues = []typed{
	{"tinyint(1)", "7", "7", "", ""},
	{"bigint unsigned", "18446744073709551615", "18446744073709551615", "", ""},
	{"decimal(30,3)", "123456789012345678901234567.500", "123456789012345678901234567.500", "", ""},
	{"float", "1.1", "1.1", "", ""},
	{"double", "0.30000000000000004e0", "0.30000000000000004", "", ""},
	{"varchar(9)", "'é😀 '", "é😀 ", "", ""},
	{"blob", "X'00FF5C27'", "00FF5C27", "", ""},
	{"bit(4)", "b'0101'", "0101", "", ""},
	{"enum('a','b')", "'b'", "b", "", ""},
	{"set('a','b')", "'a,b'", "a,b", "", ""},
	{"year", "2026", "2026", "", ""},
	{"date", "'2026-02-28'", "2026-02-28", "", ""},
	{"time(6)", "'-100:00:00.000001'", "-100:00:00.000001", "", ""},
	{"datetime(6)", "'2026-02-28 10:00:00.123456'", "2026-02-28 10:00:00.123456", "", ""},
	{"json", `'{"k": 1}'`, `{"k": 1}`, "", ""},
}

var sqliteValues = []typed{
	{"INTEGER", "-9223372036854775808", "-9223372036854775808", "", ""},
	{"REAL", "0.30000000000000004", "0.30000000000000004", "", ""},
	{"NUMERIC", "1.5", "1.5", "", ""},
	{"BOOLEAN", "1", "true", "1", "1"},
	{"TEXT", "'007'", "007", "", ""},
	{"BLOB", "X'00FF5C27'", "00FF5C27", "", ""},
	{"DATETIME", "'soon'", "soon", "", ""},
	{"DATETIME", "1740816000123", "1740816000123", "", ""},
	{"JSON", "'{not'", "{not", "", ""},
}

// commonValues returns an engine's values, and the statements that make their types.
func commonValues(engine dbtest.Engine) ([]typed, []string) {
	switch engine {
	case dbtest.PostgreSQL:
		return postgresValues, []string{"CREATE TYPE mood AS ENUM ('t')", "CREATE DOMAIN amount AS numeric(9,2)"}
	case dbtest.SQLite:
		return sqliteValues, nil
	}
	return mysqlValues, nil
}

func TestCreatedColumnsHoldEveryCommonTypeExactly(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		for _, engine := range dbtest.Engines() {
			t.Run("from "+string(engine), func(t *testing.T) {
				values, tables := commonValues(engine)
				create := "CREATE TABLE t (id int PRIMARY KEY, version int NOT NULL"
				var literals string
				for i, v := range values {
					create, literals = create+fmt.Sprintf(", c%d %s", i, v.column), literals+", "+v.literal
				}
				s := newSource(t, engine, engine == dbtest.PostgreSQL, append(tables, create+")")...)

				// Enough rows for the bulk path, and then an update for the other.
				const rows = 60
				insert := "INSERT INTO t VALUES (0, 0" + literals + ")"
				for id := 1; id < rows; id++ {
					insert += fmt.Sprintf(", (%d, 0%s)", id, literals)
				}
				s.Exec(t, insert)
				s.setBatchEvents("1000")
				d := newDestination(t, d.Engine.Database(t))
				s.drain(d)
				s.Exec(t, "UPDATE t SET version = 1 WHERE id < 2", "UPDATE t SET id = 100, version = 2 WHERE id = 2")
				s.drain(d)

				for i, v := range values {
					shown, want := d.show(fmt.Sprint("c", i), v)
					d.want("SELECT "+shown+", count(*) FROM t GROUP BY 1", fmt.Sprint(want, "|", rows))
				}
			})
		}
	})
}

// show returns an expression for a column's text, and what that should be.
func (d *destination) show(column string, v typed) (expression, want string) {
	isBytes := v.column == "bytea" || strings.EqualFold(v.column, "blob")
	switch {
	case d.Engine == dbtest.PostgreSQL && isBytes:
		return "upper(encode(" + column + ", 'hex'))", v.postgres
	case d.Engine == dbtest.PostgreSQL:
		return column + "::text", v.postgres
	case isBytes:
		return "hex(" + column + ")", v.postgres
	case d.Engine == dbtest.SQLite:
		return "+" + column, cmp.Or(v.sqlite, v.postgres)
	}
	return column, cmp.Or(v.mysql, v.postgres)
}
