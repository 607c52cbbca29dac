package listen_test

import (
	"encoding/json" // an oracle shares no parser with the product
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// oracleType is a column type with some values. plain is what to_jsonb needs for a column (%s) to read as the rows format does.
type oracleType struct {
	name, plain string
	values      []string
}

var oracleTypes = []oracleType{
	{"int2", "", []string{"0", "-32768"}},
	{"int8", "", []string{"9007199254740993", "-9223372036854775808"}},
	{"numeric", "", []string{"1.500", "-0.000000000000000000001", "123456789012345678901234567890", "NaN"}},
	{"float8", "", []string{"0.30000000000000004", "1e300", "-Infinity"}},
	{"float4", "", []string{"1.5", "1e-10", "NaN"}},
	{"bool", "", []string{"t", "f"}},
	{"text", "", []string{"", "a\"b\\c'", "line\nbreak\t\x01", "é😀\u2028<&>", "null"}},
	{"char(4)", "", []string{"a", "abcd"}},
	{"uuid", "", []string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}},
	{"date", "", []string{"2024-02-29", "infinity", "0044-03-15 BC"}},
	{"time", "", []string{"24:00", "01:02:03.000004"}},
	{"timestamp", "", []string{"2025-03-01 08:00:00.120", "-infinity"}},
	{"timestamptz", "replace(to_jsonb(%s) #>> '{}', '+00:00', 'Z')", []string{"2025-03-01 08:00:00.000001+05:30", "infinity"}},
	{"interval", "", []string{"1 year -2 days 00:00:00.5"}},
	{"bytea", "encode(%s, 'base64')", []string{`\x`, `\x00ff10`}},
	{"json", "", []string{"{\"a\":\n[1, 2.50, null]}", `"\u00e9"`, "null"}},
	{"jsonb", "", []string{`{"k": 9007199254740993, "o": {"": []}}`, "true"}},
	{"inet", "", []string{"::1", "192.0.2.0/24"}},
	{"int4range", "", []string{"[1,5)", "empty"}},
	{"point", "", []string{"(1,2.5)"}},
	{"bit(3)", "", []string{"010"}},
	{"money", "", []string{"-1234.50"}},
	{"hue", "", []string{"red", "te al"}},
	{"lot", "", []string{"7"}},
	{"pair", "%s::text", []string{`(1,"a b")`, "(,)"}},
	{"int[]", "", []string{"{}", "{{1,NULL},{3,4}}"}},
	{"text[]", "", []string{`{"p,q",NULL,"NULL","","r\"\\","{"}`}},
	{"bool[]", "", []string{"{t,f,NULL}"}},
	{"numeric[]", "", []string{"{1.50,NaN}"}},
	{"jsonb[]", "", []string{`{"{\"a\": 1}","null",NULL}`}},
	{"timestamp[]", "", []string{`{"2025-03-01 08:00:00"}`}},
	{"hue[]", "", []string{`{red,"te al"}`}},
	{"lot[]", "", []string{"{1,2}"}},
	{"box[]", "%s::text", []string{"{(1,1),(0,0);(2,2),(1,1)}"}},
}

// randomTable makes a table of the types, and writes to it. It returns the query for its rows as to_jsonb has them.
func (s *source) randomTable(random *rand.Rand, name string, types []oracleType) (query string) {
	columns, plain := "id int PRIMARY KEY", "id"
	for i, column := range types {
		name := fmt.Sprint("c", i)
		columns += ", " + name + " " + column.name
		if plain += ", "; column.plain != "" {
			plain += fmt.Sprintf(column.plain, name) + " AS "
		}
		plain += name
	}
	value := func(column oracleType) string {
		if pick := random.IntN(len(column.values) + 1); pick < len(column.values) {
			return "'" + strings.ReplaceAll(column.values[pick], "'", "''") + "'"
		}
		return "NULL"
	}
	s.exec("CREATE TABLE "+name+" ("+columns+")", "ALTER TABLE "+name+" REPLICA IDENTITY "+[]string{"DEFAULT", "FULL"}[random.IntN(2)])
	for id := range 40 {
		row := fmt.Sprint(id)
		for _, column := range types {
			row += ", " + value(column)
		}
		changed, earlier := random.IntN(len(types)), random.IntN(id+1)
		s.exec("BEGIN", "INSERT INTO "+name+" VALUES ("+row+")", []string{
			fmt.Sprintf("UPDATE %s SET c%d = %s WHERE id >= %d", name, changed, value(types[changed]), earlier),
			fmt.Sprintf("UPDATE %s SET id = id + 1000 WHERE id = %d", name, earlier),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d", name, earlier),
		}[random.IntN(3)], []string{"COMMIT", "COMMIT", "COMMIT", "ROLLBACK"}[random.IntN(4)])
	}
	return "SELECT to_jsonb(r) FROM (SELECT " + plain + " FROM " + name + ") r"
}

func TestEventsAgreeWithWal2jsonAndRowsWithToJsonb(t *testing.T) {
	s := shared(t, "CREATE TYPE hue AS ENUM ('red', 'te al')", "CREATE DOMAIN qty AS int", "CREATE DOMAIN lot AS qty", "CREATE TYPE pair AS (x int, y text)")
	s.start()
	oracle := s.Name + "_oracle"
	missing := s.Run("SELECT pg_create_logical_replication_slot('" + oracle + "', 'wal2json')")
	if missing != nil && os.Getenv("CDC_TEST_PG_BIN") == "" {
		t.Fatalf("install Debian's wal2json package for this PostgreSQL: %v", missing)
	}
	random, queries := seeded(1), map[string]string{}
	for table := range 12 {
		types := oracleTypes
		if table > 0 {
			types = nil
			for range 1 + random.IntN(8) {
				types = append(types, oracleTypes[random.IntN(len(oracleTypes))])
			}
		}
		name := fmt.Sprint("t", table)
		queries[name] = s.randomTable(random, name, types)
	}
	if missing == nil {
		s.wantAsWal2json(s.cdc.OK(s.again("--once")...).Events(), oracle)
	} else {
		t.Logf("only to_jsonb is checked, since this server has no wal2json: %v", missing)
	}
	s.wantAsToJsonb(s.once("--format", "rows").Want(0).Rows(), queries)
	s.reset("--resync")
	s.wantAsToJsonb(s.once("--format", "rows").Want(0).Rows(), queries)
}

func (s *source) wantAsToJsonb(rows []cdctest.Row, queries map[string]string) {
	s.t.Helper()
	for table, query := range queries {
		latest := map[string]map[string]json.RawMessage{}
		for _, row := range rows {
			if row.Table != table {
				continue
			}
			delete(latest, row.OldID)
			if latest[row.ID] = row.After; row.After == nil {
				delete(latest, row.ID)
			}
		}
		text, err := json.Marshal(latest)
		dbtest.Must(s.t, err)
		ours := "SELECT value FROM jsonb_each($json$" + string(text) + "$json$)"
		if differing := s.Rows(s.t, fmt.Sprintf("(%s EXCEPT %s) UNION ALL (%[2]s EXCEPT %[1]s)", ours, query)); len(latest) == 0 || differing != nil {
			s.t.Fatalf("%s has %d rows; the first that only cdc has, and the last that only to_jsonb has: %s, %s", table, len(latest), differing[:1], differing[len(differing)-1])
		}
	}
}

type wal2jsonColumns []struct {
	Name    string
	TypeOID uint32
	Value   json.RawMessage
}

func (s *source) wantAsWal2json(events []cdctest.Event, slot string) {
	s.t.Helper()
	changes := s.Rows(s.t, "SELECT xid, data FROM pg_logical_slot_get_changes('"+slot+
		"', NULL, NULL, 'format-version', '2', 'include-transaction', 'false', 'include-type-oids', 'true')")
	equal(s.t, "events", len(events), len(changes))
	for i, event := range events {
		var change struct {
			Action, Table     string
			Columns, Identity wal2jsonColumns
		}
		dbtest.Must(s.t, json.Unmarshal([]byte(changes[i][1]), &change))
		equal(s.t, "event", fmt.Sprint(*event.TransactionID, " ", strings.ToUpper(event.Operation[:1]), event.Table), changes[i][0]+" "+change.Action+change.Table)
		before := event.Before
		if before == nil {
			before = event.KeyBefore
		}
		if !agree(event.After, change.Columns) || !agree(before, change.Identity) {
			s.t.Fatalf("cdc has %v, then %v; wal2json has %s", before, event.After, changes[i][1])
		}
	}
}

// agree allows for wal2json's spelling of booleans and bytea, and its null for a number that JSON lacks.
func agree(image cdctest.Image, columns wal2jsonColumns) bool {
	got, want := map[string]string{}, map[string]string{}
	for name, cell := range image {
		text := cell.String()
		switch cell.TypeID {
		case 16:
			text = strings.NewReplacer("t", "true", "f", "false").Replace(text)
		case 17:
			text = strings.TrimPrefix(text, `\x`)
		case 700, 701, 1700:
			text = strings.NewReplacer("NaN", dbtest.Null, "-Infinity", dbtest.Null).Replace(text)
		}
		got[name] = fmt.Sprint(cell.TypeID, " ", text)
	}
	for _, column := range columns {
		text := string(column.Value)
		if text == "null" {
			text = dbtest.Null
		}
		_ = json.Unmarshal(column.Value, &text) // what is not a string stays as it is
		want[column.Name] = fmt.Sprint(column.TypeOID, " ", text)
	}
	return reflect.DeepEqual(got, want)
}
