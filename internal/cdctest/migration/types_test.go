package migration_test

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// typedValues gives, by driver, a type and a value that would show if its column were too narrow or of another kind.
var typedValues = map[string]string{
	"pgx": `smallint = -32768 | bigint = 9223372036854775807 | numeric = 12345678901234567890.000000000000000000000000000001 | numeric(65,30) = 1e-30 |
		numeric(80,0) = 1e79 | real = 0.1 | float8 = 0.1234567890123456 | money = 1234.5 | boolean = true | char(3) = 'a' | varchar(3) = '😀é ' |
		bytea = '\x00ff' | date = '9999-12-31' | time = '23:59:59.999999' | timetz = '01:02:03+05:30' | timestamp(3) = '2026-03-29 02:30:00.123' |
		timestamptz = '2040-01-01 00:00:00.000001+05' | interval = '1 year -2 days 3 seconds' | uuid = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' |
		json = '{"b": 1,  "b": 1.0}' | jsonb = '[1.50, "é"]' | inet = '::1/64' | bit(3) = '010' | varbit = '0010' | int[] = '{{1,NULL},{3,4}}' |
		int4range = '[1,5)' | point = '(1,2)' | tsvector = 'a:1 b' | xml = '<a>é</a>' | oid = 4294967295`,
	"mysql": `tinyint(1) = 5 | tinyint unsigned = 255 | mediumint = -8388608 | int unsigned = 4294967295 | bigint unsigned = 18446744073709551615 |
		int(5) zerofill = 42 | decimal(65,30) = 1e-30 | decimal(5,2) unsigned = 1.5 | float = 0.1 | double = 0.1234567890123456 | bit(1) = 1 | bit(64) = 18446744073709551615 |
		char(3) = 'a' | varchar(3) = '😀é ' | varchar(3) character set latin1 = '€' | tinytext = 'é' | longtext = '' | binary(4) = x'0102' | varbinary(4) = x'00ff' |
		blob = x'00' | date = '1000-01-01' | time(3) = '-838:59:58.001' | datetime = '9999-12-31 23:59:59' | datetime(6) = '2026-03-29 02:30:00.000001' |
		timestamp(6) NULL = '2026-01-31 23:59:59.999999' | year = 2155 | enum('1', 'f') = 'f' | set('a', 'b') = 'a,b' | json = '{"k": [1.5, "é"]}' | point = point(1, 2)`,
	"sqlite": `integer = -9223372036854775807 | real = 0.1234567890123456 | numeric = 9.99 | decimal(10,2) = 1.5 | boolean = 1 | text = '00501' |
		varchar(3) = 'longer than three' | blob = x'00ff' | date = '2026-01-31' | datetime = '2026-01-31T23:59:59.5Z' | json = '{"b":  1}' | any = 'text'`,
}

// Each value comes once in the first copy and once as a change, and then in a fresh copy.
func TestEveryTypeReachesEveryDestination(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			m := newMirror(t, engine, dbtest.Engines()...)
			var columns, values []string
			for i, typed := range strings.Split(typedValues[engine.Driver()], "|") {
				sqlType, value, _ := strings.Cut(strings.TrimSpace(typed), " = ")
				name, _, _ := strings.Cut(strings.NewReplacer("(", " ", "[", " ").Replace(sqlType), " ")
				columns, values = append(columns, fmt.Sprintf("%s_%d %s", name, i, sqlType)), append(values, value)
			}
			row := func(id int) string {
				return fmt.Sprintf("INSERT INTO t VALUES (%d, %s)", id, strings.Join(values, ", "))
			}
			m.source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, "+strings.Join(columns, ", ")+")", row(1), "INSERT INTO t (id) VALUES (2)")
			m.makeCopies()
			m.source.Exec(t, row(3))
			m.catchUp()
			for capture := range m.copies {
				m.cdc.OK("snapshot", "-c", capture, "--table", "t")
			}
			m.catchUp()

			for capture, copied := range m.copies {
				if result := m.cdc.Run("verify", "-c", capture); result.Status != 0 {
					t.Errorf("into %s: %v", copied.Engine, result)
				}
				// Only the same engine prints all of these alike.
				if copied.Engine == engine {
					if err := migration.CompareAll(m.source, copied, "t"); err != nil {
						t.Errorf("%v\n%q\n%q", err, m.source.Rows(t, "SELECT * FROM t WHERE id = 1"), copied.Rows(t, "SELECT * FROM t WHERE id = 1"))
					}
				}
			}
		})
	}
}
