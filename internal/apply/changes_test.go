package apply_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/dbtest"
)

func TestUnchangedValuesAreKeptAndMoveWithTheirKey(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		result := d.apply(
			d.Commit("insert", "t", "*id=1|v=a|doc=one"), d.Also("insert", "t", "*id=2|v=b|doc=two"), d.Also("insert", "t", "*id=4|v=stale|doc=stale"),
			d.Commit("update", "t", "*id=1|v=a|doc=~"), d.Also("update", "t", `*id=1|v=\N|doc=~`),
			d.Commit("update", "t", "*id=4|v=c|doc=~", "*id=2"), d.Also("insert", "t", "*id=2|v=|doc=new"),
			d.Commit("update", "t", "*id=6|v=d|doc=whole", "*id=5"),
		)
		d.want("SELECT * FROM t", `1|\N|one`, "2||new", "4|c|two", "6|d|whole")
		if result.Stderr != "" {
			t.Fatal(result)
		}
		d.apply(d.Commit("update", "t", "*id=9|v=e|doc=~")).Want(0, "found no row", "id=9", "--snapshot")
		d.apply(d.Commit("insert", "t", "*id=9|v=e|doc=~")).Want(0, "without its Unchanged values")
		d.want("SELECT * FROM t WHERE id = 9", `9|e|\N`)
	})
}

func TestChangesMayRunAheadOfASnapshot(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.LSN = 10
		result := d.apply(d.Copy("upsert", "t", "*id=1|doc=one"), d.Commit("update", "t", "*id=0|doc=~", "*id=7"), d.Commit("delete", "t", "*id=8"))
		d.want("SELECT id FROM t", "1")
		d.apply(d.Copy("upsert", "t", "*id=0|doc=seven"))
		d.want("SELECT * FROM t", "0|seven", "1|one")
		if result.Stderr != "" {
			t.Fatal(result)
		}
	})
}

func TestLongRunsWorkOverRowsThatAreThere(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		const awkward = "\t\\N\r\n'\"\\ é😀 ?;"
		for table, key := range map[string]string{"single": "*id=%d", "composite": "*id=%d|*part:25=p"} {
			run := func(operation string, from, to int, rest string) (events []string) {
				for id := from; id < to; id++ {
					events = append(events, d.Commit(operation, table, fmt.Sprintf(key, id)+rest))
				}
				return events
			}
			d.apply(run("insert", 0, 200, "|v="+awkward+`|n=\N`)...)
			d.apply(run("insert", 100, 300, "|v=b|n=")...)
			d.apply(append(run("update", 250, 300, "|v=c"+awkward+`|n=\N`), run("delete", 50, 120, "")...)...)
			d.want("SELECT v, n, count(*) FROM "+table+" GROUP BY v, n", awkward+`|\N|50`, "b||130", "c"+awkward+`|\N|50`)
		}
	})
}

func TestWithoutAKeyExactlyOneEqualRowChanges(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE log (v varchar(9), f float(24), j json, n int)")
		row := func(v string) string { return "v=" + v + `|f:700=1.1|j:114={"a": 1}|n:23=\N` }
		d.apply(d.Commit("insert", "log", row("A")), d.Also("insert", "log", row("a ")), d.Also("insert", "log", row("a")), d.Also("insert", "log", row("a")), d.Also("insert", "log", row("a")))
		d.apply(d.Commit("update", "log", row("b"), row("a")), d.Commit("delete", "log", row("a")))
		d.want("SELECT v FROM log", "A", "a ", "a", "b")
		d.apply(d.Commit("delete", "log", row("z"))).Want(0, "found no row")
	})
}

func TestKeysThatDifferOnlyInCaseOrSpacesStayApart(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.apply(d.Commit("insert", "t", "*k:25=a"), d.Also("insert", "t", "*k:25=A"), d.Also("insert", "t", "*k:25=a "), d.Also("insert", "t", "*k:25="))
		d.want("SELECT k FROM t", "a", "A", "a ", "")
		if d.isMySQL() {
			d.Exec(t, "CREATE TABLE loose (k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, doc text)")
			d.apply(d.Commit("insert", "loose", "*k:25=a|doc=kept"), d.Also("update", "loose", "*k:25=A|doc=~", "*k:25=a"))
			d.refuse(7, []string{d.Commit("insert", "loose", "*k:25=a|doc=other")}, "collation")
			d.want("SELECT * FROM loose", "A|kept")
		}
	})
}

func TestTheDestinationsOwnColumnsAndKeysDoNotGetInTheWay(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		id := map[dbtest.Engine]string{dbtest.PostgreSQL: "bigint GENERATED ALWAYS AS IDENTITY", dbtest.SQLite: "INTEGER"}[d.Engine]
		if d.isMySQL() {
			id = "bigint AUTO_INCREMENT"
		}
		d.Exec(t, "CREATE TABLE parent (id "+id+" PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED, own varchar(9) DEFAULT 'new')",
			"CREATE TABLE child (id bigint PRIMARY KEY, parent bigint, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE)")
		d.apply(d.Copy("upsert", "child", "*id=1|parent=0"))
		d.apply(d.Copy("upsert", "parent", "*id=0|N=3|twice=6"))
		d.Exec(t, "UPDATE parent SET own = 'kept'")
		d.apply(d.Commit("update", "parent", "*id=0|N=4|twice=~"), d.Also("update", "parent", "*id=5|N=~|twice=8", "*id=0"), d.Also("update", "child", "*id=1|parent=5"))
		d.want("SELECT * FROM parent JOIN child ON child.parent = parent.id", "5|4|8|kept|1|5")
		d.apply(d.Commit("truncate", "parent"), d.Also("truncate", "child"))
		d.want("SELECT id FROM parent UNION ALL SELECT id FROM child")
	})
}

func TestAnIdentityOutsideTheKeyFollowsTheSource(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, serial int GENERATED ALWAYS AS IDENTITY, v text)", "CREATE TABLE log (serial int GENERATED ALWAYS AS IDENTITY, v text)")
	d.apply(d.Commit("insert", "t", "*id=1|serial=7|v=a"), d.Also("update", "t", "*id=1|serial=8|v=b"), d.Also("insert", "log", "serial=1|v=a"),
		d.Also("update", "log", "serial=1|v=b", "serial=1|v=a"), d.Also("update", "log", "serial=2|v=c", "serial=1|v=b"))
	d.want("SELECT serial, v FROM t UNION ALL SELECT serial, v FROM log", "8|b", "2|c")
}

func TestAnOrdinaryRoleKeepsForeignKeysInTheSourcesOrder(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TABLE parent (id int PRIMARY KEY)", "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent)")
	d.dsn = d.DSNFor(d.writer("parent, child"), "")
	d.apply(d.Commit("insert", "parent", "*id=1"), d.Also("insert", "child", "*id=1|parent=1"))

	orphan := d.Copy("upsert", "child", "*id=2|parent=2")
	result := d.pipe(batchtest.Line("r", orphan)).Want(7, "table public.child, key id=2", "foreign key")
	d.followHint(result, "ALTER ROLE")
	d.apply(orphan)
	d.want("SELECT id FROM child", "1", "2")
}

func TestAFailedConstraintNamesItsEventAndRollsItsBatchBack(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id bigint PRIMARY KEY, email varchar(9) NOT NULL UNIQUE)")
		good := batchtest.Line("good", d.Commit("insert", "t", "*id=1|email=a"))
		bad := batchtest.Line("bad", d.Commit("insert", "t", "*id=2|email=b"), d.Also("insert", "t", "*id=3|email=a"), d.Also("insert", "t", "*id=4|email=c"))
		if result := d.pipe(good+bad).Want(7, "event 2-0000000a00000002-1", "table public.t, key id=3"); result.Stdout != "good\n" {
			t.Fatal(result)
		}
		d.want("SELECT * FROM t", "1|a")
		d.Exec(t, "DELETE FROM t")
		d.pipe(good + bad).Want(0)
		d.want("SELECT id FROM t", "2", "3", "4")
	})
}

func TestNothingIsRoundedOrCutSilently(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		type value struct {
			column, typeID, fits, refused string
		}
		values := []value{
			{"decimal(30,2)", "1700", "1.500", "1234567890123456789.005"},
			{"double precision", "20", "9007199254740992", "9007199254740993"},
			{"double precision", "20", "1152921504606846976", "1234567890123456800"},
			{"int", "25", "501", "00501"},
			{"int", "1043", "-49", "+49"},
			{"double precision", "25", "1.1", "1.10"},
		}
		if d.Engine != dbtest.SQLite {
			values = append(values, []value{
				{"int", "701", "7", "1.5"},
				{"smallint", "20", "7", "70000"},
				{"float(24)", "701", "0.1", "0.123456789"},
				{"varchar(3)", "25", "ééé", "abc "},
				{"date", "1114", "2026-01-01 00:00:00", "2026-01-01 10:00:00"},
				{"time(0)", "1083", "10:00:00", "10:00:00.5"},
				{"timestamp(3)", "1184", "2026-01-01 10:00:00.123+00", "2026-01-01 10:00:00.1234+00"},
				{"timestamp(3)", "25", "2026-01-01T10:00:00Z", "2026-01-01T10:00:00+02:00"},
				{"timestamp(3)", "25", "2026-01-01 10:00:00 +0000 UTC", "2026-01-01 10:00:00 CT"},
				{"timestamp(3)", "1083", "2026-01-01", "10:11:12"},
				{"date", "25", "2026-01-01T00:00:00.000Z", "20260101T103000"},
				{"date", "25", "2026-01-01", "01/02/03"},
				{"char(2)", "1042", "ab  ", "abc "},
				{"char(2)", "25", "a", "ab "},
			}...)
		}
		if d.Engine == dbtest.PostgreSQL {
			d.Exec(t, "CREATE DOMAIN short AS varchar(3)", "CREATE DOMAIN price AS numeric(9,2)")
			values = append(values, []value{
				{"text", "25", "a", "a\x00b"},
				{"date", "1082", "infinity", "0000-00-00"},
				{"short", "25", "abc", "abcd"},
				{"char(3)", "25", "abc", "abcd"},
				{"price", "1700", "NaN", "1e-3"},
				{"numeric(9,2)[]", "1231", "{{1.25},{NULL}}", "{1,1.255}"},
				{"price[]", "1231", "{1.25}", "{1.255}"},
				{"int[]", "1009", "{7}", "{007}"},
				{"bit(3)", "1560", "101", "1011"},
				{"name", "25", strings.Repeat("x", 63), strings.Repeat("é", 32)},
				{`"char"`, "25", "a", "ab"},
				{"timetz", "25", "10:00:00+02", "2026-01-01 10:00:00+00"},
				{"timestamptz", "25", "0044-03-15 10:00:00.5+02 BC", "now"},
				{"date[]", "1115", `{"2026-01-01 00:00:00",NULL,-infinity}`, `{"2026-01-01 10:00:00"}`},
				{"money[]", "1231", "{1.25}", "{1.255}"},
				{"interval(1)", "1186", "-1 days +00:00:00.5", "00:00:00.25"},
				{"interval year", "1186", "00:00:00", "1 year 2 mons"},
				{"interval day", "1186", "1 mon 10 days", "1 day 10:00:00"},
				{"interval hour to minute", "1186", "1 day 02:30:00", "02:00:30"},
			}...)
		}
		if d.isMySQL() {
			values = append(values, []value{
				{"double", "701", "1e+300", "NaN"},
				{"date", "1082", "0000-00-00", "0044-03-15 BC"},
				{"datetime", "1184", "2026-01-01 10:00:00+00", "0044-03-15 10:00:00+00 BC"},
				{"datetime", "1114", "2026-01-01 10:00:00", "infinity"},
				{"text CHARACTER SET latin1", "25", "é", "😀"},
				{"char(5)", "25", " a", "a "},
				{"tinytext", "25", "a ", "a" + strings.Repeat(" ", 255)},
				{"binary(2)", "17", `\x6100`, `\x61`},
				{"year", "21", "1999", "26"},
				{"timestamp NOT NULL DEFAULT current_timestamp", "1114", "2026-01-01 10:00:00", `\N`},
				{"enum('a','7')", "25", "7", "2"},
				{"enum('a','b')", "25", "a", "A"},
				{"set('a','b')", "25", "a,b", "3"},
				{"set('a','b')", "25", "", "a,B"},
				{"time", "1186", "-100:00:00", "1 day 02:00:00"},
			}...)
		}
		for i, v := range values {
			table := fmt.Sprint("t", i)
			d.Exec(t, "CREATE TABLE "+table+" (id bigint PRIMARY KEY, v "+v.column+")")
			input := batchtest.Line("fits", d.Commit("insert", table, "*id=1|v:"+v.typeID+"="+v.fits)) +
				batchtest.Line("refused", d.Commit("insert", table, "*id=2|v:"+v.typeID+"="+v.refused))
			if result := d.pipe(input); result.Status != 7 || result.Stdout != "fits\n" || !strings.Contains(result.Stderr, table+", key id=2") {
				t.Errorf("%v: %s", v, result)
			}
		}
	})
}

func TestAValueIsNotTakenForAnother(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		switch d.Engine {
		case dbtest.PostgreSQL:
			d.apply(d.Commit("insert", "log", "v:1186=1 day"), d.Also("insert", "log", "v:1186=24:00:00"), d.Also("delete", "log", "v:1186=24:00:00"))
			d.want("SELECT v::text FROM log", "1 day")
		case dbtest.SQLite:
			d.Exec(t, "CREATE TABLE log (v ANY, n ANY) STRICT")
			d.apply(d.Commit("insert", "log", "v=007|n:20=7"))
			d.want("SELECT quote(v), quote(n) FROM log", "'007'|7")
		default:
			d.Exec(t, "CREATE TABLE log (y year, b bit(8))")
			d.apply(d.Commit("insert", "log", "y:21=0|b:1700=10"))
			d.want("SELECT y + 0, b + 0 FROM log", "0|10")
		}
	})
}

func TestADeferrableKeyIsRefusedBeforeItCanRepeatRows(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)", "INSERT INTO t VALUES (1)")
	var copied []string
	for id := range 60 {
		copied = append(copied, d.Copy("upsert", "t", fmt.Sprint("*id=", id)))
	}
	d.followHint(d.pipe(batchtest.Line("r", copied...)).Want(7, "is deferrable"), "ALTER TABLE")
	d.apply(copied...)
	d.want("SELECT count(*) FROM t", "60")
}

func TestADeferredConstraintFailsTheCommit(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, rank int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	d.dsn = d.DSNFor(d.writer("t"), "")
	d.apply(d.Commit("insert", "t", "*id=1|rank=1"), d.Also("insert", "t", "*id=2|rank=1"), d.Also("update", "t", "*id=1|rank=2"))
	d.refuse(7, []string{d.Commit("insert", "t", "*id=3|rank=1")}, "cannot commit", "(rank)=(1)")
}

// writer makes a role that may write to the tables, and no more.
func (d *destination) writer(tables string) (role string) {
	role = d.Name + "_writer"
	d.Exec(d.t, "CREATE ROLE "+role+" LOGIN", "GRANT ALL ON "+tables+" TO "+role, "GRANT CREATE ON SCHEMA public TO "+role)
	return role
}

func TestAValueMayBeLargerThanAStatementUsuallyIs(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.apply(d.Commit("insert", "t", "*id=1|v=a"), d.Also("insert", "t", "*id=2|v="+strings.Repeat("x", 3<<20)), d.Also("insert", "t", "*id=3|v=b"))
		d.want("SELECT length(v) FROM t", "1", "1", "3145728")
		if d.Engine == dbtest.MariaDB {
			d.refuse(7, []string{d.Commit("insert", "t", "*id=4|v="+strings.Repeat("x", 16<<20))}, "key id=4", "max_allowed_packet")
		}
	})
}

func TestInterleavedChangesEndAsTheyWouldOneByOne(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		random, rows := rand.New(rand.NewPCG(1, 2)), map[int]string{}
		for batch := range 3 {
			var events []string
			for i := range 400 {
				id, operation := random.IntN(150), "insert"
				if _, there := rows[id]; there {
					operation = []string{"update", "delete"}[random.IntN(2)]
				}
				rows[id] = fmt.Sprintf("%d|%d.%d", id, batch, i)
				events = append(events, d.Commit(operation, "t", fmt.Sprintf("*id=%d|v=%d.%d", id, batch, i)))
				if operation == "delete" {
					delete(rows, id)
				}
			}
			d.apply(events...)
			d.want("SELECT * FROM t", slices.Collect(maps.Values(rows))...)
		}
	})
}

func TestARowInTheWayOfAMovedKeyIsStaleUnlessTheSourceCanDeferItsKey(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.apply(d.Commit("insert", "t", "*id=1|v=a"), d.Also("insert", "t", "*id=2|v=stale"))
		move := d.Commit("update", "t", "*id=2|v=a", "*id=1|v=a")
		d.refuse(7, []string{move}, "key id=2")
		d.apply(strings.Replace(move, `"postgresql"`, `"mysql"`, 1))
		d.want("SELECT * FROM t", "2|a")
	})
}
