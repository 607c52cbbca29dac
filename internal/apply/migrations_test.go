package apply_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestColumnsFollowTheirSource(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*id integer", "a text", "b character varying(3)", "c numeric(6,2)")
		d.apply(m.copy("1|a|b|1.25")...)
		d.Exec(t, "ALTER TABLE t ADD own int DEFAULT 5", "CREATE INDEX by_c ON t (c)")

		d.apply(m.add("flag boolean", "t").add("n integer", "7").add("note text", "").schema(), m.change("insert", `2|x|y|2.25|f|\N|hello`))
		d.want("SELECT id, n, note FROM t", `1|7|\N`, `2|\N|hello`)
		d.want("SELECT id FROM t WHERE flag", "1")

		d.apply(m.rename("a", "b", "b", "a", "id", "pk").retype("a character varying(9)").schema(), m.change("update", `2|x|wide now|2.25|f|\N|hello`))
		d.want("SELECT pk, a, b FROM t", "1|b|a", "2|wide now|x")

		d.apply(m.drop("c").drop("flag").drop("n").add("n text", "again").schema())
		d.want("SELECT * FROM t", `1|a|b|5|\N|again`, "2|x|wide now|5|hello|again")
	})
}

func TestAWiderDecimalStillFindsItsRow(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("log", "v numeric(6,2)")
		d.apply(m.copy("9.90", "1.00", "2.25")...)
		d.apply(m.retype("v numeric(30,2)").schema(), m.change("delete", "9.90"), m.change("update", "1234567890123456789012345678.10", "1.00"))
		d.want("SELECT v FROM log", "1234567890123456789012345678.10", "2.25")
		d.apply(m.change("insert", "9.90"), m.retype("v numeric").schema(), m.change("delete", "9.90"), m.change("delete", "1234567890123456789012345678.10"))
		d.want("SELECT count(*) FROM log", "1")
	})
}

func TestTablesSwapTheirNamesInAnyOrderAndAReplayChangesNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		for _, identified := range []bool{true, false} {
			d := newDestination(t, d.Engine.Database(t))
			a, b, fresh := d.newModel("a", "v text"), d.newModel("b", "v text"), d.newModel("a_new", "v text", "n integer")
			if !identified {
				a, b, fresh = a.anonymous(), b.anonymous(), fresh.anonymous()
			}
			events := slices.Concat(a.copy("a"), b.copy("b"), fresh.copy("new|1"), []string{
				a.change("insert", "a2"), a.moveTo("b").schema(), b.moveTo("a").schema(), a.change("insert", "a3"), b.change("insert", "b2"),
				fresh.moveTo("a").schema(), b.moveTo("a_old").schema(), fresh.change("insert", "new|2"),
			})
			var singly strings.Builder
			for _, event := range events {
				singly.WriteString(batchtest.Line("r", event))
			}
			d.pipe(singly.String(), "--create").Want(0)
			d.apply(events...)
			d.wantTables("a", "a_old", "b")
			d.want("SELECT * FROM a", "new|1", "new|2")
			d.want("SELECT * FROM b", "a", "a2", "a3")
			d.want("SELECT * FROM a_old", "b", "b2")
		}
	})
}

func TestANewTableUnderAnOldNameShowsTheOldRowsUntilItsCopyEnds(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		for _, renameFirst := range []bool{true, false} {
			d := newDestination(t, d.Engine.Database(t))
			old, fresh := d.newModel("t", "*id integer", "v text"), d.newModel("t", "*id bigint", "v text", "n integer")
			d.apply(old.copy("1|old", "2|old")...)
			if renameFirst {
				d.apply(append([]string{old.moveTo("t_old").schema()}, fresh.beginCopy("1|new|1")...)...)
			} else {
				d.apply(append(fresh.beginCopy("1|new|1"), old.moveTo("t_old").schema())...)
			}
			d.want("SELECT * FROM t_old", "1|old", "2|old")
			d.want("SELECT id, v FROM t", "1|old", "2|old")
			d.apply(fresh.notice("copy-end"))
			d.want("SELECT * FROM t", "1|new|1")
			d.wantTables("t", "t_old")
		}
	})
}

func TestATableThatIsGoneIsKept(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		old, fresh := d.newModel("t", "*id integer"), d.newModel("t_new", "*id integer")
		d.apply(slices.Concat(old.copy("1"), fresh.copy("2"))...)
		d.apply(old.gone()).Want(0, "public.t is gone", "keeps the rows")
		d.apply(fresh.moveTo("t").schema()).Want(0, "t_cdc_old")
		d.want("SELECT 't', id FROM t UNION ALL SELECT 'old', id FROM t_cdc_old", "t|2", "old|1")
	})
}

func TestATableMovesToAnotherSchema(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*id integer")
		d.apply(m.copy("1")...)
		d.apply(m.moveTo("archive.t").schema(), m.change("insert", "2"))
		if d.Engine == dbtest.PostgreSQL {
			d.want("TABLE archive.t", "1", "2")
			d.wantTables()
		} else {
			d.want("SELECT * FROM t", "1", "2")
		}
	})
}

func TestAFreshCopyKeepsTheOldRowsInSightAndWhatIsTheUsersOwn(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*id integer", "v character varying(9)", "gone text")
		d.apply(m.copy("1|one|x", "2|two|x", "3|three|x")...)
		d.Exec(t, "ALTER TABLE t ADD own int DEFAULT 5", "UPDATE t SET own = id * 10", "CREATE INDEX by_v ON t (v, own)", "CREATE VIEW mine AS SELECT own FROM t")

		// The first attempt is given up, and a column is added in the middle of the second.
		d.apply(m.retype("v integer").drop("gone").beginCopy("9|9")...)
		d.apply(append(m.beginCopy("1|100"), m.change("insert", "4|400"), m.add("late integer", "7").schema())...)
		d.want("SELECT * FROM t", "1|one|x|10", "2|two|x|20", "3|three|x|30")
		d.apply(append(m.copied("2|200|8", "4|400|7"), m.notice("copy-end"), m.change("update", "2|20|8"))...)

		d.want("SELECT * FROM t", "1|100|10|7", "2|20|20|8", "4|400|5|7")
		d.want("SELECT max(v) FROM t WHERE id < 3", "100")
		d.want("SELECT count(*) FROM mine", "3")
		d.wantTables("t")
		if d.isMySQL() {
			d.Exec(t, "DROP INDEX by_v ON t")
		} else {
			d.Exec(t, "DROP INDEX by_v")
		}
	})
}

func TestAFreshCopyKeepsGrants(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	m := d.newModel("t", "*id integer")
	d.apply(m.copy("1")...)
	role := d.writer("t")
	d.apply(m.retype("id bigint").copy("2")...)
	d.want("SELECT id, has_table_privilege('"+role+"', 't', 'SELECT') FROM t", "2|t")
}

func TestAKeyChanges(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		const first, second = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
		m := d.newModel("t", "id integer", "v text")
		d.apply(m.copy("1|a", "1|dup", `\N|none`)...)
		d.apply(m.key("id").copy("1|a", "2|b")...)
		d.Exec(t, "ALTER TABLE t ADD own int", "UPDATE t SET own = id * 10")

		d.apply(m.add("uid uuid", "").key("uid").copy("1|a|"+first, "2|b|"+second)...)
		d.apply(m.change("update", `\N|a|`+first), m.drop("id").schema())
		d.want("SELECT * FROM t", "a|10|"+first, "b|20|"+second)

		d.apply(m.retype("uid integer").copy("a|1", "c|2")...).Want(0, "own columns")
		d.apply(m.change("update", "d|2"))
		d.want("SELECT v, uid FROM t", "a|1", "d|2")

		d.apply(m.key().copy("a|1", "a|1", `b|\N`)...)
		d.want("SELECT v, uid FROM t", "a|1", "a|1", `b|\N`)
	})
}

func TestATextColumnLeavesTheKeyAndAnotherJoinsIt(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*a text", "b text")
		d.apply(m.copy("a|b")...)
		d.Exec(t, "ALTER TABLE t ADD own int", "UPDATE t SET own = 1")
		d.apply(m.key("a", "b").copy("a|b")...)
		long := strings.Repeat("x", 1000)
		d.apply(m.key("b").beginCopy("a|b", long+"|c")...).Want(0, "shows its old rows")
		d.apply(m.notice("copy-end"))
		d.want("SELECT * FROM t", "a|b|1", long+`|c|\N`)
	})
}

func TestARowThatAFirstCopyBringsTwiceHasItsLaterValue(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*id integer", "v text")
		var rows []string
		for _, value := range []string{strings.Repeat("long", 400), "early", "late"} {
			for id := range 60 {
				rows = append(rows, fmt.Sprint(id, "|", value))
			}
		}
		d.apply(m.beginCopy(rows[:60]...)...)
		d.apply(append(m.copied(rows[60:]...), m.change("update", "0|live"), m.notice("copy-end"))...)
		d.want("SELECT v, count(*) FROM t GROUP BY v", "late|59", "live|1")
	})
}

func TestLabelsComeAndChangeAndKeepTheirOrder(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m, other := d.newModel("t", "*id integer", "v public.mood").labels("sad", "f", "7"), d.newModel("u", "*id integer", "v public.mood").labels("sad", "f", "7")
		d.apply(slices.Concat(m.copy("1|7", "2|sad", "3|f"), other.copy("1|sad"))...)
		inOrder := func(want string) {
			t.Helper()
			var got []string
			for _, row := range d.Rows(t, "SELECT v FROM t ORDER BY v") {
				got = append(got, row[0])
			}
			if d.Engine == dbtest.SQLite {
				want = strings.Join(slices.Sorted(strings.FieldsSeq(want)), " ")
			}
			if strings.Join(got, " ") != want {
				t.Fatalf("got %q, want %s", got, want)
			}
		}
		inOrder("sad f 7")

		// A row may bring a label before any description does.
		d.apply(m.change("insert", "4|it's"), other.change("insert", "2|it's"))
		d.apply(m.labels("it's", "sad", "f", "7").schema(), other.change("insert", "3|f"), other.labels("it's", "sad", "f", "7").schema())
		inOrder("it's sad f 7")

		d.apply(m.labels("it's", "sad", "ok", "f", "7").schema(), m.change("insert", "5|ok"))
		d.apply(slices.Concat(m.labels("it's", "blue", "ok", "f", "7").copy("2|blue", "3|f", "5|ok"), other.labels("it's", "blue", "ok", "f", "7").copy("1|blue"))...)
		inOrder("blue ok f")
		d.want("SELECT v FROM u", "blue")
		if d.Engine == dbtest.PostgreSQL {
			d.want("SELECT enumtypid::regtype, count(*) FROM pg_enum GROUP BY 1", "mood|5")
		}
	})
}

func TestWhatCDCDidNotMakeIsNeverDroppedOrRetyped(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v decimal(9,2), gone varchar(9), again varchar(9), mine int)", "INSERT INTO t (id) VALUES (9)", "CREATE TABLE taken (n int)")
		m := d.newModel("t", "*id integer", "v numeric(9,2)", "gone text", "again text")
		d.apply(m.copy("1|1.25|kept|old")...)
		d.apply(m.drop("gone").drop("again").add("again text", "").schema()).Want(0, "no longer has the column gone", "DROP COLUMN")
		d.want("SELECT * FROM t", `1|1.25|kept|\N|\N`)

		renamed := m.rename("v", "mine").schema()
		d.followHint(d.pipe(batchtest.Line("r", renamed), "--create").Want(7, "a column of your own"), "ALTER TABLE")
		moved := m.moveTo("taken").schema()
		d.followHint(d.pipe(batchtest.Line("r", renamed, moved), "--create").Want(7, "a table of your own"), "ALTER TABLE")
		d.apply(renamed, moved)
		d.wantTables("taken", "taken_own")
		d.want("SELECT mine FROM taken", "1.25")
	})
}

func TestAValueThatAFreshCopyCannotStoreIsRefusedWithItsKeyAndTheCure(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		if d.Engine == dbtest.SQLite {
			return // its columns have no limits
		}
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v decimal(9,2))", "INSERT INTO t VALUES (1, 1)")
		m := d.newModel("t", "*id integer", "v numeric(9,3)")
		d.apply(m.beginCopy("1|1.250")...)
		rest := append(m.copied("2|1.255"), m.notice("copy-end"))
		d.followHint(d.pipe(batchtest.Line("r", rest...), "--create").Want(7, "table public.t, key id=2", "column v", "rounded"), "ALTER TABLE")
		d.apply(rest...)
		d.want("SELECT * FROM t WHERE id = 2", "2|1.255")
		d.want("SELECT count(*) FROM t", "2")
	})
}

func TestWithoutCreateEachChangeIsLeftToTheUserOrRefused(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, a text, b text)", "INSERT INTO t VALUES (9, 'stale', '')")
		m := d.newModel("t", "*id integer", "a text", "b text")
		d.withoutCreate(m.copy("1|a|b")...).Want(0)
		d.want("SELECT * FROM t", "1|a|b")

		events := []string{m.change("insert", "2|a|b"), m.add("n integer", "7").schema(), m.rename("a", "c").schema(), m.moveTo("u").schema(), m.change("insert", "3|c|b|8")}
		for _, refusal := range []string{"has no column n", "is now c", "has not been renamed"} {
			d.followHint(d.withoutCreate(events...).Want(7, refusal), "ALTER TABLE")
		}
		d.withoutCreate(events...).Want(0)
		d.want("SELECT id, c, n FROM u", "1|a|7", "2|a|7", "3|c|8")

		swap := m.rename("b", "c", "c", "b").schema()
		d.withoutCreate(swap).Want(7, "add --create")
		d.apply(swap)
		d.want("SELECT b, c FROM u WHERE id = 1", "a|b")
	})
}

func TestAFreshCopyNeverRemovesTheRowsOfAnotherTable(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	merge := func(events ...string) cdctest.Result {
		return d.pipe(batchtest.Line("r", events...), "--create", "--map", "east=t,west=t")
	}
	east, west := d.newModel("east", "*id integer"), d.newModel("west", "*id integer", "v text")
	merge(slices.Concat(east.copy("1"), west.copy("2|w"))...).Want(0)
	merge(east.change("insert", "3")).Want(0)
	again := east.copy("1")
	result := merge(again...).Want(7, "rows of several tables")
	d.want("TABLE t", `1|\N`, "2|w", `3|\N`)
	d.followHint(result, "DELETE FROM")
	merge(slices.Concat(again, west.copy("2|w"))...).Want(0)
	d.want("TABLE t", `1|\N`, "2|w")

	d.apply(d.newModel("u", "*id integer").copy("1")...)
	d.Capture = "second"
	shard := strings.ReplaceAll(batchtest.Line("r", d.newModel("u", "*id integer").copy("2")...), `"SourceId":"1"`, `"SourceId":"2"`)
	d.pipe(shard, "--create").Want(7, "which a copy would remove", "--map public.u=u")
	d.pipe(shard, "--create", "--map", "public.u=u").Want(0)
	d.want("TABLE u", "1", "2")
}

func TestATableMadeFromRowsGetsItsRealTypesWithItsFirstDescription(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("t", "*id integer", "v numeric(10,2)")
		d.apply(m.change("insert", "1|9.99"))
		d.apply(m.copy("1|9.99", "2|11.99")...)
		d.want("SELECT max(v) FROM t", "11.99")
	})
}

func TestADescriptionIsNeverRunAsSQL(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		for i, source := range []string{"postgresql", "mysql", "sqlite"} {
			m := d.newModel(fmt.Sprint("t", i), "*id integer", "v text")
			c := m.described.Column("v")
			c.Type, c.Collation = "text, extra int", "x, more int"
			d.pipe(strings.ReplaceAll(batchtest.Line("r", m.copy("1|a")...), `"postgresql"`, `"`+source+`"`), "--create").Want(0)
			d.want("SELECT * FROM "+m.name, "1|a")
		}
	})
}
