package debezium_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// sqlType is a line of testdata/*.types.
type sqlType struct {
	name   string
	values map[string][]string // under "", "far" and "nan"
}

func family(engine dbtest.Engine) string {
	if engine == dbtest.PostgreSQL {
		return "postgresql"
	}
	return "mysql"
}

// brokenArrays are those that Debezium fails on.
var brokenArrays = regexp.MustCompile(`^(bit|line|box|lseg|path|polygon|circle|code|numbers|feeling)`)

// readTypes returns the engine's types, and on PostgreSQL arrays of them.
func readTypes(t *testing.T, engine dbtest.Engine) (scalars, arrays []sqlType) {
	text, err := os.ReadFile("testdata/" + family(engine) + ".types")
	dbtest.Must(t, err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		words := strings.Split(strings.TrimSpace(line), " | ")
		scalar := sqlType{words[0], map[string][]string{}}
		for _, value := range words[1:] {
			class := ""
			if strings.HasPrefix(value, "far:") || strings.HasPrefix(value, "nan:") {
				class, value, _ = strings.Cut(value, ":")
			}
			scalar.values[class] = append(scalar.values[class], value)
		}
		scalars = append(scalars, scalar)
		if engine == dbtest.PostgreSQL && !brokenArrays.MatchString(scalar.name) {
			elements := slices.Clone(scalar.values[""])
			if !slices.Contains([]string{"mood", "tsvector", "isbn", "pair", "price", "moment"}, scalar.name) {
				elements = append(elements, "NULL")
			}
			arrays = append(arrays, sqlType{scalar.name + "[]", map[string][]string{"": {"'{}'", arrayOf(scalar.name, elements)}}})
		}
	}
	return scalars, arrays
}

func arrayOf(typeName string, elements []string) string {
	return "ARRAY[" + join(elements, ", ", func(_ int, value string) string { return "(" + value + ")::" + typeName }) + "]"
}

// mayBeNull is false for the domain that is NOT NULL itself.
func (c sqlType) mayBeNull() bool { return c.name != "code" }

var takesNoConstant = regexp.MustCompile(`^(text|longtext|blob|json|geometry|point|polygon)$`)

// withDefault is the type as a column's definition.
func (c sqlType) withDefault(engine dbtest.Engine) string {
	if engine != dbtest.PostgreSQL && takesNoConstant.MatchString(c.name) {
		return c.name
	}
	return c.name + " DEFAULT " + c.values[""][0]
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (c sqlType) column() string {
	return "c_" + notInName.ReplaceAllString(strings.NewReplacer("[]", " array", `"char"`, "one char").Replace(c.name), "_")
}

// scenario is what happens before a connector's snapshot, and after it. Its first and last changes are to the table "done".
type scenario struct{ setup, changes []string }

func (s *scenario) add(more scenario) {
	s.setup, s.changes = append(s.setup, more.setup...), append(s.changes, more.changes...)
}

func (s scenario) finished() scenario {
	s.changes = append([]string{"UPDATE done SET what = 'first'"}, s.changes...)
	s.add(scenario{
		[]string{"CREATE TABLE done (id int PRIMARY KEY, what text)", "INSERT INTO done VALUES (1, 'all copied')"},
		[]string{"UPDATE done SET what = 'all updated'", "INSERT INTO done VALUES (2, 'all streamed')"},
	})
	return s
}

// edges has every listed value of every type, copied and streamed, and every kind of key and change.
func edges(t *testing.T, engine dbtest.Engine) (s scenario) {
	if engine == dbtest.PostgreSQL {
		s.setup = slices.Clone(postgresTypes)
	}
	scalars, arrays := readTypes(t, engine)
	table := func(name, class string, types []sqlType, define func(sqlType) string) {
		types = slices.DeleteFunc(slices.Clone(types), func(c sqlType) bool { return c.values[class] == nil })
		if len(types) == 0 {
			return
		}
		s.setup = append(s.setup, fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, %s)", name, join(types, ", ", func(_ int, c sqlType) string { return c.column() + " " + define(c) })))
		for row := 0; slices.ContainsFunc(types, func(c sqlType) bool { return row < len(c.values[class]) }); row++ {
			values := join(types, ", ", func(_ int, c sqlType) string { return c.values[class][min(row, len(c.values[class])-1)] })
			s.setup = append(s.setup, fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", name, row, values))
			s.changes = append(s.changes, fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", name, 100+row, values))
		}
		s.changes = append(s.changes, "DELETE FROM "+name+" WHERE id = 0")
	}
	plain := func(c sqlType) string { return c.name }
	table("nullable", "", scalars, func(c sqlType) string { return c.withDefault(engine) })
	s.changes = append(s.changes, "INSERT INTO nullable VALUES (200, "+join(scalars, ", ", func(_ int, c sqlType) string {
		if c.mayBeNull() {
			return "NULL"
		}
		return c.values[""][0]
	})+")")
	table("required", "", scalars, func(c sqlType) string { return c.name + " NOT NULL" })
	table("arrays", "", arrays, plain)
	table("far", "far", scalars, plain)
	table("nan", "nan", scalars, plain)

	if engine == dbtest.PostgreSQL {
		s.add(keys(`"`, "ALTER TABLE whole REPLICA IDENTITY FULL", `ALTER TABLE "no key-é" REPLICA IDENTITY FULL`, "ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_u_key"))
		s.add(postgresOwn)
	} else {
		s.add(keys("`"))
		s.add(mysqlOwn)
	}
	return s
}

var postgresTypes = []string{
	"CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext; CREATE EXTENSION isn",
	"CREATE TYPE mood AS ENUM ('ok', 'very sad'); CREATE TYPE pair AS (a int, b text)",
	"CREATE DOMAIN price AS numeric(8,3); CREATE DOMAIN code AS varchar(5) NOT NULL; CREATE DOMAIN moment AS timestamp(3)",
	"CREATE DOMAIN numbers AS int[]; CREATE DOMAIN feeling AS mood",
}

func keys(quote string, identities ...string) scenario {
	keyless, spaced := quote+"no key-é"+quote, quote+"a b"+quote
	return scenario{
		append([]string{
			"CREATE TABLE whole (" + spaced + " text, k2 varchar(9), k1 int, PRIMARY KEY (k1, k2))",
			"CREATE TABLE " + keyless + " (a int, b text)",
			"CREATE TABLE indexed (u int NOT NULL UNIQUE, x text)",
		}, identities...),
		[]string{
			`INSERT INTO whole VALUES ('x', 'k"', 2)`, "UPDATE whole SET k1 = 3",
			"BEGIN", "UPDATE whole SET " + spaced + " = 'y'", "INSERT INTO whole VALUES ('x', 'a', 6), ('x', 'b', 6)", "COMMIT",
			"DELETE FROM whole WHERE k1 = 3", "TRUNCATE whole",
			"INSERT INTO " + keyless + " VALUES (1, 'a')", "UPDATE " + keyless + " SET a = 2", "DELETE FROM " + keyless,
			"INSERT INTO indexed VALUES (1, 'a')", "UPDATE indexed SET x = 'b'", "UPDATE indexed SET u = 2", "DELETE FROM indexed",
		},
	}
}

var postgresOwn = scenario{
	[]string{
		`CREATE TABLE computed (a serial PRIMARY KEY, b bigint GENERATED ALWAYS AS IDENTITY, c timestamptz NOT NULL DEFAULT now(), d timestamp DEFAULT CURRENT_TIMESTAMP,
			e date DEFAULT CURRENT_DATE, f uuid DEFAULT gen_random_uuid(), g text DEFAULT md5('x'), h int DEFAULT 1 + 2, i numeric(5,2) DEFAULT random(),
			j varchar(3) DEFAULT NULL, k jsonb DEFAULT jsonb_build_object(), l time DEFAULT LOCALTIME, m timestamp DEFAULT (now() AT TIME ZONE 'utc'),
			n timestamptz DEFAULT now() + interval '1 day', o numeric(5,2) NOT NULL DEFAULT 0, p text NOT NULL DEFAULT '', q float8 DEFAULT -1)`,
		"CREATE TABLE large (id int PRIMARY KEY, n int, a text, c text[], d int[], e jsonb, f hstore, g uuid[])",
		"ALTER TABLE large " + join(strings.Split("acdefg", ""), ", ", func(_ int, name string) string { return "ALTER " + name + " SET STORAGE EXTERNAL" }),
		`INSERT INTO large SELECT 1, 1, x, ARRAY[x], array_fill(1, '{600}'), to_jsonb(x), hstore('a', x), array_fill(md5('')::uuid, '{150}')
			FROM repeat('x', 2100) x`,
		"CREATE TABLE blob (id int PRIMARY KEY, n int, v bytea)", "ALTER TABLE blob ALTER v SET STORAGE EXTERNAL",
		"INSERT INTO blob VALUES (1, 1, repeat('x', 2100)::bytea)",
		"CREATE TABLE blobs (id int PRIMARY KEY, n int, v bytea[])", "ALTER TABLE blobs ALTER v SET STORAGE EXTERNAL",
		"INSERT INTO blobs VALUES (1, 1, ARRAY[repeat('x', 2100)::bytea])",
	},
	[]string{
		"INSERT INTO computed VALUES (1, DEFAULT, '2026-01-01Z', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)", "DELETE FROM computed",
		"UPDATE large SET n = 2", "UPDATE large SET id = 2", "UPDATE blob SET n = 2", "UPDATE blobs SET n = 2",
		"SELECT pg_logical_emit_message(true, 'billing', 'hi')",
	},
}

var mysqlOwn = scenario{
	[]string{`CREATE TABLE computed (a serial PRIMARY KEY, b timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, c timestamp NULL DEFAULT CURRENT_TIMESTAMP,
		d datetime(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), e date DEFAULT (curdate()), f int DEFAULT (1 + 2), g int AS (f * 2) STORED,
		h datetime NOT NULL DEFAULT '0000-00-00', i date DEFAULT '0000-00-00', j decimal(5,2) NOT NULL DEFAULT 0)`},
	[]string{"INSERT INTO computed (b, c, d, e) VALUES ('2026-01-01', NULL, NULL, NULL)"},
}

// variants have each choice of each option at least once.
func variants(engine dbtest.Engine) []variant {
	set := func(text string) map[string]string {
		settings := map[string]string{}
		for pair := range strings.FieldsSeq(text) {
			name, value, _ := strings.Cut(pair, "=")
			settings[name] = value
		}
		return settings
	}
	all := []variant{
		{"defaults", nil, "nan"},
		{"strings", set(`decimal.handling.mode=string time.precision.mode=adaptive_time_microseconds interval.handling.mode=string binary.handling.mode=hex
			value.converter.replace.null.with.default=false skipped.operations=none bigint.unsigned.handling.mode=precise`), ""},
		{"doubles", set("decimal.handling.mode=double time.precision.mode=connect binary.handling.mode=base64 tombstones.on.delete=false extended.headers.enabled=false"), "far"},
		{"iso", set("time.precision.mode=isostring binary.handling.mode=base64-url-safe skipped.operations=u unavailable.value.placeholder=gone"), "nan|far"},
		{"micros", set("time.precision.mode=microseconds skipped.operations=d,t include.unknown.datatypes=true"), "nan|arrays|random.*"},
		{"nanos", set("time.precision.mode=nanoseconds skipped.operations=c"), "nan|far|required|random.*"},
	}
	if engine == dbtest.PostgreSQL {
		all[1].without, all[2].without, all[3].without = "blobs", "blobs?", "nan|blobs?"
	}
	return all
}
