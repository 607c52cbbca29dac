package apply_test

import (
	"strings"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestTablesAndColumnsAreMadeOnlyOnRequest(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		gone := d.Commit("delete", "t", "*id:23=0")
		first, wider := d.Commit("insert", "t", "*id=1|old=a"), d.Commit("insert", "t", "*id=2|added=b")
		d.pipe(batchtest.Line("r", first)).Want(7, "has no table", "--create")
		d.apply(gone, first)
		d.pipe(batchtest.Line("r", wider)).Want(7, "has no column added", "ALTER TABLE")
		d.apply(wider)
		d.want("SELECT * FROM t", `1|a|\N`, `2|\N|b`)
	})
}

func TestNamesStayText(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		const odd = "a \"b\" `c` 'd'; -- ?$1%s\\"
		row := func(id, value string) string { return "*" + odd + "=" + id + "|select=" + value }
		d.apply(d.Commit("insert", odd, row("1", "a")), d.Also("insert", odd, row("2", "b")), d.Also("update", odd, row("3", "~"), "*"+odd+"=1"), d.Also("delete", odd, "*"+odd+"=2"))
		mark := `"`
		if d.isMySQL() {
			mark = "`"
		}
		d.want("SELECT * FROM "+mark+strings.ReplaceAll(odd, mark, mark+mark)+mark, "3|a")
	})
}

func TestMapRenamesTablesAndSchemas(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	input := batchtest.Line("r", d.Commit("insert", "a", "*id=1"), d.Also("insert", "b", "*id=2"), d.Also("insert", "c", "*id=3"), d.Also("insert", "sales.c", "*id=4"))
	d.pipe(input, "--create", "--map", "public=archive, A = renamed", "--map", `public.b=public."x.y"`).Want(0)
	d.want(`TABLE archive.renamed UNION ALL TABLE public."x.y" UNION ALL TABLE archive.c UNION ALL TABLE sales.c`, "1", "2", "3", "4")
	d.pipe(input, "--map", "a:b").Want(2, "FROM=TO")
	d.pipe(input, "--map", "a=b,a=c").Want(2, "two names")
	d.pipe(batchtest.Line("r", d.Commit("insert", "app.app", "*id=1")), "--map", "app=b").Want(2, "the schema or the table")
}

func TestTablesOfTwoSchemasMergeOnlyOnRequest(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.SQLite.Database(t))
	events := []string{d.Commit("insert", "east.t", "*id=1"), d.Also("insert", "west.T", "*id=2")}
	d.refuse(2, events, "already holds the rows of east.t", "--map")
	d.pipe(batchtest.Line("r", events...), "--map", "west.T=t").Want(0)
	d.want("SELECT id FROM t", "1", "2")
}

func TestATruncateSparesTheTablesThatItsOwnIsMergedWith(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.SQLite.Database(t))
	merge := func(events ...string) cdctest.Result {
		return d.pipe(batchtest.Line("r", events...), "--create", "--map", "january=t,february=t")
	}
	merge(d.Commit("insert", "january", "*id=1"), d.Also("insert", "february", "*id=2")).Want(0)
	merge(d.Commit("truncate", "january"), d.Also("truncate", "february"), d.Also("insert", "february", "*id=3")).Want(0)

	truncate := d.Commit("truncate", "january")
	result := merge(truncate).Want(7, "also remove the rows of public.february")
	d.want("SELECT id FROM t", "3")
	d.followHint(result, "DELETE FROM")
	merge(truncate).Want(0)
	d.want("SELECT id FROM t")
}

func TestATableThatCannotKeepThePromisesIsRefused(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id bigint)")
		insert := d.Commit("insert", "t", "*id=1")
		result := d.pipe(batchtest.Line("r", insert)).Want(7, "no primary key or unique index")
		d.followHint(result, "CREATE UNIQUE")
		d.apply(insert)

		d.refuse(2, []string{d.Commit("insert", "cdc_progress", "*id=1")}, "its own records")
		d.refuse(7, []string{d.Commit("insert", "t", `*id=\N`)}, "is null")
		switch {
		case d.Engine == dbtest.PostgreSQL:
			d.Exec(t, "CREATE UNLOGGED TABLE frail (id bigint PRIMARY KEY)")
		case d.isMySQL():
			d.Exec(t, "CREATE TABLE frail (id bigint PRIMARY KEY) ENGINE = MyISAM")
		default:
			return
		}
		d.refuse(2, []string{d.Commit("insert", "frail", "*id=1")}, "ALTER TABLE")
	})
}

func TestABadLineStopsTheRunAfterTheBatchesBeforeIt(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.SQLite.Database(t))
	good, next := batchtest.Line("good", d.Commit("insert", "t", "*id=1")), batchtest.Line("next", d.Commit("insert", "t", "*id=2"))
	if result := d.pipe(good+next[:len(next)/2], "--create").Want(5, "line 2", "cut short"); result.Stdout != "good\n" {
		t.Fatal(result)
	}
	d.pipe(strings.Replace(next, `"EventId":"2-`, `"EventId":"`, 1)).Want(5, "EventId")
	d.want("SELECT id FROM t", "1")
}

func TestAWrongDestinationIsReportedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.MariaDB.Database(t)
	cdc.Run("apply").Want(2, "--to is required")
	if result := cdc.Run("apply", "--to", db.DSNFor("nobody", "hunter2")).Want(2, "nobody"); strings.Contains(result.Stderr, "hunter2") {
		t.Fatal(result)
	}
}

func TestAChangeReachesPartitionsButNotTablesThatInherit(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text, doc text)", "CREATE TABLE heir () INHERITS (t)", "INSERT INTO heir VALUES (1, 'a'), (2, 'b'), (3, 'c')",
		"CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id)", "CREATE UNLOGGED TABLE part PARTITION OF split DEFAULT")
	d.apply(d.Commit("insert", "t", "*id=1|v=a|doc=d"), d.Also("update", "t", "*id=1|v=x|doc=~"), d.Also("update", "t", "*id=2|v=x|doc=~", "*id=1"),
		d.Also("delete", "t", "*id=2"), d.Also("delete", "t", "*id=3"), d.Also("delete", "t", `id=1|v=a|doc=\N`), d.Also("truncate", "t"))
	d.want("SELECT id, v FROM t", "1|a", "2|b", "3|c")

	events := []string{d.Commit("insert", "split", "*id=1"), d.Also("insert", "split", "*id=2"), d.Also("delete", "split", "*id=1")}
	d.followHint(d.pipe(batchtest.Line("r", events...)).Want(2, "part is unlogged"), "ALTER TABLE")
	d.apply(events...)
	d.want("TABLE split", "2")
}
