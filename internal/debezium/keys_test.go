package debezium_test

import (
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// Debezium 3.7.1.Final gives the same for the first three tables.
func TestAKeyIsWhatTellsRowsApart(t *testing.T) {
	t.Parallel()
	tables := []struct{ name, columns, identity, change, want string }{
		{"uniq", "a int NOT NULL UNIQUE, b int", "FULL", "b = 3", `c{"a":1} u{"a":1}`},
		{"reversed", "a int NOT NULL, b int NOT NULL, CONSTRAINT ba UNIQUE (b, a)", "USING INDEX ba", "a = 3", `c{"b":2,"a":1} d{"b":2,"a":1} -{"b":2,"a":1} c{"b":2,"a":3}`},
		{"respelt", "a numeric PRIMARY KEY, b int", "DEFAULT", "a = 1.00", `c{"a":{"scale":0,"value":"AQ=="}} u{"a":{"scale":0,"value":"AQ=="}}`},
		{"second", "a int NOT NULL UNIQUE, b int NOT NULL CONSTRAINT z UNIQUE", "USING INDEX z", "a = 3", `c{"b":2} u{"b":2}`},
		{"nullable", "a int UNIQUE, b int", "FULL", "a = NULL", "c u"},
		{"masked", "a int NOT NULL UNIQUE, b int", "FULL", "a = 3", "c u"},
		{"excluded", "a int NOT NULL, b int NOT NULL, UNIQUE (a, b)", "FULL", "a = 3", "c u"},
	}
	var work scenario
	for _, table := range tables {
		work.add(scenario{
			[]string{"CREATE TABLE " + table.name + " (" + table.columns + ")", "ALTER TABLE " + table.name + " REPLICA IDENTITY " + table.identity},
			[]string{"INSERT INTO " + table.name + " VALUES (1, 2)", "UPDATE " + table.name + " SET " + table.change},
		})
	}
	s := newSource(t, dbtest.PostgreSQL, work.setup...).capture("--mask", "masked.a=const:x", "--exclude-column", "excluded.b")
	s.write(work.changes...)
	got := map[string][]string{}
	for _, m := range s.publish(s.listen().Want(0).Stdout, variant{name: "p", settings: map[string]string{"key.converter.schemas.enable": "false"}}) {
		record := "-"
		if m.Value != nil {
			record = decode(t, *m.Value).at("payload", "op").(string)
		}
		if m.Key != nil {
			record += *m.Key
		}
		got[m.Topic] = append(got[m.Topic], record)
	}
	for _, table := range tables {
		if got := strings.Join(got["p.public."+table.name], " "); got != table.want {
			t.Errorf("%s gave %s, want %s", table.name, got, table.want)
		}
	}
}

func TestADefaultLosesTheZerosThatFillIt(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		s := newSource(t, engine, "CREATE TABLE t (id int PRIMARY KEY, n int(5) zerofill DEFAULT 7, d decimal(6,2) zerofill DEFAULT 0.5)").capture()
		s.write("INSERT INTO t VALUES (1, NULL, NULL)")
		cdctest.WantAll(t, s.listen(withOptions("decimal.handling.mode=string")...).Want(0).Stdout, `"after":{"id":1,"n":7,"d":"0.50"}`)
	}
}
