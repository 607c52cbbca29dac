package sqldb

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/dbtest"
	"cdc/internal/fault"
)

func TestATypedNameTakesTheFirstReadingThatFits(t *testing.T) {
	known := []Name{{"public", "orders"}, {"public", "Orders"}, {"sales", "orders"}, {"public", "Items"}, {"public", "a.b"}, {"public", `q"t`}}
	for typed, want := range map[string]string{
		"orders": "[public.orders sales.orders]", "Orders": "[public.Orders]", "ORDERS": "[public.orders sales.orders]", ` "Orders" `: "[public.Orders]",
		"Sales . ORDERS": "[sales.orders]", "`public`.`Orders`": "[public.Orders]", "items": "[public.Items]",
		"a.b": "[public.a.b]", `public."a.b"`: "[public.a.b]", "A.B": "[public.a.b]", `"q""t"`: `[public.q"t]`, `q"t`: `[public.q"t]`,
		"": "[]", "public": "[]", "b": "[]", "sales.items": "[]",
	} {
		if got := fmt.Sprint(MatchTables(typed, known)); got != want {
			t.Errorf("%q means %s, want %s", typed, got, want)
		}
	}
	columns := []ColumnName{{"public", "t", "ssn"}, {"old", "t", "ssn"}}
	if got := fmt.Sprint(MatchColumns("T.SSN", columns), MatchColumns(`old."t".ssn`, columns), MatchColumns("ssn", columns)); got != "[{public t ssn} {old t ssn}] [{old t ssn}] []" {
		t.Error(got)
	}
}

func TestTablesAreFoundAsTyped(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, admin *dbtest.Database, db *DB) {
		for _, name := range []string{"Orders", "items", "a,b"} {
			admin.Exec(t, "CREATE TABLE "+db.Driver.Quote(name)+" (id int PRIMARY KEY)")
		}
		items, err := db.Table(t.Context(), "", "items")
		dbtest.Must(t, err)
		tables, err := db.FindTables(t.Context(), "", []string{"orders, ITEMS", "a,b", strings.ToUpper(items.Schema) + ".`Orders`"})
		dbtest.Must(t, err)
		var names []string
		for _, table := range tables {
			names = append(names, table.Name)
		}
		if got := fmt.Sprint(names); got != "[Orders items a,b]" || items.FindColumn(`Items."ID"`) == nil {
			t.Errorf("found %s", got)
		}
		_, err = db.FindTables(t.Context(), "", []string{"nope,items,gone", ","})
		if len(fault.Split(err)) != 3 || fault.StatusOf(err) != fault.Usage {
			t.Errorf("missing tables give %v", err)
		}
	})
}

func TestATableOutsideTheSearchPathIsOnlySuggested(t *testing.T) {
	admin := dbtest.PostgreSQL.Database(t)
	admin.Exec(t, "CREATE SCHEMA sales", "CREATE TABLE sales.orders (id int)")
	db, err := openSource(t, admin.DSN())
	dbtest.Must(t, err)
	_, err = db.FindTables(t.Context(), "", []string{"Orders"})
	if hints := fault.HintsOf(err); len(hints) == 0 || hints[0] != "did you mean --schema sales --table orders" {
		t.Errorf("got %v, %q", err, hints)
	}
	_, err = db.FindTables(t.Context(), "Sales", []string{"Orders"})
	dbtest.Must(t, err)
}

func FuzzTypedName(f *testing.F) {
	for _, seed := range []string{"a", `a"b`, "a.b", "`", " a,\n", "\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, schema, table string) {
		exactReadings("", table)
		SplitNames(table)
		name := Name{schema, table}
		for _, typed := range []string{table, name.String(), enclose(schema, `"`) + "." + enclose(table, "`")} {
			if len(MatchTables(typed, []Name{name})) != 1 {
				t.Fatalf("%q does not find %q", typed, name)
			}
		}
	})
}
