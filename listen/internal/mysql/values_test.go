package mysql_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// kind is a type of column, and a maker of SQL for its values.
type kind struct {
	declared string
	value    func() string
}

// dice makes random columns. Sessions are lenient, so the server cuts whatever does not fit, which brings out the extremes.
type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) digits(n int) string {
	var text strings.Builder
	for range n {
		text.WriteString(d.pick("0", "0", "0", "1", "5", "7", "9", "9"))
	}
	return text.String()
}

func (d dice) number(whole, fraction int) string {
	return d.pick("", "-") + "0" + d.digits(d.IntN(whole+1)) + "." + d.digits(d.IntN(fraction+1)) + "0"
}

func (d dice) float() string {
	return d.pick(fmt.Sprintf("%e", math.Float64frombits(d.Uint64()&^(1<<52))), fmt.Sprintf("%.*fe%d", d.IntN(17), d.Float64()*20-10, d.IntN(44)-22), "0e0", "-0e0", "1e15", "1e14")
}

func (d dice) bytes(most int) string {
	var hex strings.Builder
	for range d.IntN(most + 1) {
		hex.WriteString(d.pick("00", "00", "20", "ff", fmt.Sprintf("%02x", d.IntN(256)), fmt.Sprintf("%02x", d.IntN(256))))
	}
	return "x'" + hex.String() + "'"
}

func (d dice) text(most int) string {
	var text strings.Builder
	for range d.IntN(most + 1) {
		text.WriteString(d.pick("a", "b", " ", `"`, `\\`, "''", `\n`, `\0`, "\x01", "\x7f", "<", "/", "~", "[", "é", "€", "ß", "Ж", "测", "试", "ｱ", "丂", "한", "😀", "\u0081", "\u2028"))
	}
	return "'" + text.String() + "'"
}

func (d dice) date() string {
	return d.pick("0000-00-00", "2026-00-15", "9999-12-31", "1970-01-01", "2038-01-19", fmt.Sprintf("%04d-%02d-%02d", 1900+d.IntN(200), 1+d.IntN(12), 1+d.IntN(28)))
}

func (d dice) clock(hours int) string {
	return d.pick("00:00:00", fmt.Sprintf("%02d:%02d:%02d", d.IntN(hours), d.IntN(60), d.IntN(60))) + "." + d.digits(6)
}

func (d dice) document(depth int, binary bool) string {
	var parts []string
	switch roll := d.IntN(4); {
	case depth > 0 && roll == 0:
		for range d.IntN(5) {
			parts = append(parts, d.document(depth-1, binary))
		}
		return "JSON_ARRAY(" + strings.Join(parts, ", ") + ")"
	case depth > 0 && roll <= 2:
		for range d.IntN(5) {
			parts = append(parts, d.text(3), d.document(depth-1, binary))
		}
		return "JSON_OBJECT(" + strings.Join(parts, ", ") + ")"
	case binary && roll == 3:
		return d.pick("CAST('"+d.date()+"' AS DATE)", "CAST('2026-01-02 "+d.clock(24)+"' AS DATETIME(6))", "CAST('-"+d.clock(839)+"' AS TIME(6))", d.bytes(130), "b'101'",
			"CAST(18446744073709551615 AS UNSIGNED)", "CAST(40000 AS UNSIGNED)", "REPEAT('x', 70000)")
	}
	return d.pick("NULL", "TRUE", "FALSE", d.text(8), d.float(), d.float(), d.number(20, 10), d.pick("", "-")+"1"+d.digits(d.IntN(18)))
}

// kinds has every type once, with random modifiers.
func (d dice) kinds(mariaDB bool) (kinds []kind) {
	add := func(value func() string, format string, args ...any) {
		kinds = append(kinds, kind{fmt.Sprintf(format, args...), value})
	}
	for _, name := range []string{"tinyint", "smallint", "mediumint", "int", "bigint"} {
		for _, sign := range []string{"", " unsigned", "(9) zerofill"} {
			add(func() string { return d.number(21, 0) }, "%s%s", name, sign)
		}
	}
	for range 4 {
		precision := 1 + d.IntN(65)
		scale := d.IntN(min(precision, 30) + 1)
		add(func() string { return d.number(precision-scale, scale) }, "decimal(%d,%d)%s", precision, scale, d.pick("", "", " zerofill"))
		add(func() string { return d.bytes(8) }, "bit(%s)", d.pick("1", "64", fmt.Sprint(1+d.IntN(64))))
	}
	for _, name := range []string{"float", "double", "float(7,3)", "double unsigned"} {
		add(d.float, "%s", name)
	}
	add(func() string { return d.pick("0", "1901", "2155", "2026") }, "year")
	add(func() string { return "'" + d.date() + "'" }, "date")
	for digits := range 7 {
		add(func() string { return "'" + d.pick("", "-") + d.clock(840) + "'" }, "time(%d)", digits)
		add(func() string { return "'" + d.date() + " " + d.clock(24) + "'" }, "%s(%d)", "datetime", digits)
		add(func() string { return "'" + d.date() + " " + d.clock(24) + "'" }, "%s(%d)", "timestamp", digits)
	}
	for _, name := range []string{"binary(4)", "binary(16)", "varbinary(9)", "varbinary(300)", "tinyblob", "blob", "mediumblob", "longblob"} {
		add(func() string { return d.bytes(17) }, "%s", name)
	}
	charsets := []string{"utf8mb4", "utf8mb3", "latin1", "ascii", "ucs2", "utf16", "utf16le", "utf32", "cp1251", "swe7", "sjis", "cp932", "ujis", "gbk", "big5", "euckr"}
	if !mariaDB {
		charsets = append(charsets, "gb18030")
	}
	for _, charset := range charsets {
		add(func() string { return d.text(12) }, "%s CHARACTER SET %s", d.pick("char(5)", "char(100)", "varchar(10)", "varchar(130)", "tinytext", "text", "mediumtext", "longtext"), charset)
	}
	add(func() string { return d.pick("'a'", "'é'", "'it''s'", "'zz'", "''") }, "enum('a', 'é', 'it''s') CHARACTER SET %s", d.pick("utf8mb4", "latin1", "ucs2"))
	add(func() string { return fmt.Sprint(d.IntN(16)) }, "set('', 'a', 'é', 'c') CHARACTER SET %s", d.pick("utf8mb4", "latin1"))
	var labels []string
	for i := range 300 {
		labels = append(labels, fmt.Sprintf("'l%d'", i))
	}
	add(func() string { return fmt.Sprint(d.IntN(301)) }, "enum(%s)", strings.Join(labels, ","))
	add(func() string { return fmt.Sprint(d.Uint64()) }, "set(%s)", strings.Join(labels[:64], ","))
	add(func() string { return "ST_GeomFromText('" + d.pick("POINT(1 2)", "LINESTRING(0 0,1 1.5)") + "')" }, "geometry")
	add(func() string { return "POINT(1, " + d.number(3, 3) + ")" }, "point")
	for range 3 {
		add(func() string { return "JSON_EXTRACT(JSON_ARRAY(" + d.document(3, !mariaDB) + "), '$[0]')" }, "json")
	}
	if mariaDB {
		group := func() string { return d.pick("0", "0", "0", "ffff", "1", "a0b") }
		add(func() string {
			return d.pick("UUID()", "'123e4567-e89b-42d3-a456-426600000000'", "'00000000-0000-0000-0000-000000000000'", "'018f0000-0001-7002-8003-000400000000'")
		}, "uuid")
		add(func() string { return d.pick("'10.0.0.0'", "'0.0.0.0'", "'1.2.3.255'") }, "inet4")
		add(func() string {
			return d.pick("'::1.2.3.4'", "'::ffff:1.2.3.4'", "'"+group()+":"+group()+":"+group()+":"+group()+":"+group()+":"+group()+":"+group()+":"+group()+"'")
		}, "inet6")
		for _, name := range []string{"varchar(200) COMPRESSED", "varchar(255) COMPRESSED CHARACTER SET latin1", "text COMPRESSED", "blob COMPRESSED", "varbinary(254) COMPRESSED"} {
			add(func() string { return "REPEAT(" + d.text(2) + ", " + d.pick("0", "1", "150") + ")" }, "%s", name)
		}
	}
	d.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	return kinds
}

func TestTheStreamASnapshotAndAPollAgreeOnEveryType(t *testing.T) {
	seeds := uint64(3)
	if dbtest.All() {
		seeds = 25
	}
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkEveryType(t, engine, dice{rand.New(rand.NewPCG(seed, 0))}) })
		}
	})
}

func checkEveryType(t *testing.T, engine dbtest.Engine, d dice) {
	const rows = 40
	kinds := d.kinds(engine == dbtest.MariaDB)
	var columns []string
	for i, k := range kinds {
		columns = append(columns, fmt.Sprintf("c%d %s NULL", i, k.declared))
	}
	f := newFixture(t, dbtest.SharedBinlog(t, engine), "CREATE TABLE t (id int PRIMARY KEY, "+strings.Join(columns, ", ")+")")
	f.expect()
	statements := []string{"SET sql_mode = '', time_zone = '+05:30'"}
	for id := range rows {
		values := []string{fmt.Sprint(id)}
		for _, k := range kinds {
			values = append(values, d.pick("NULL", k.value(), k.value(), k.value(), k.value(), k.value()))
		}
		statements = append(statements, "INSERT IGNORE INTO t VALUES ("+strings.Join(values, ", ")+")")
	}
	f.alone(statements...)

	streamed := f.once()
	copied := f.cdc.OK("listen", "--dsn", f.dsn, "-c", "copy", "--snapshot", "--once", "--auto-ack").Events()
	polled := f.cdc.OK("poll", "--dsn", f.dsn, "-c", "poll", "--table", "t", "--cursor", "id", "--once", "--auto-ack").Events()
	f.exec("UPDATE t SET id = id + 1000", "DELETE FROM t")
	later := f.once()
	if len(streamed) < rows/2 || len(copied) != len(streamed) || len(polled) != len(streamed) || len(later) != 2*len(streamed) {
		t.Fatalf("%d rows streamed, %d copied, %d polled, and %d later changes", len(streamed), len(copied), len(polled), len(later))
	}
	for row, want := range polled {
		for route, got := range map[string]cdctest.Image{
			"insert": streamed[row].After, "snapshot": copied[row].After, "update": later[row].Before, "update's new row": later[row].After, "delete": later[len(polled)+row].Before,
		} {
			for i, k := range kinds {
				if name := fmt.Sprint("c", i); !reflect.DeepEqual(got[name], want.After[name]) {
					t.Errorf("%.60s: the %s has %.200q of type %d, and the poll %.200q of type %d", k.declared, route, got[name], got[name].TypeID, want.After[name], want.After[name].TypeID)
				}
			}
		}
		if t.Failed() {
			return
		}
	}
	// A mirror delivers rows only if the catalog's description of each type is the log's.
	f.cdc.OK("listen", "--dsn", f.dsn, "-c", "mirror", "--mirror", "--once", "--auto-ack")
	f.exec("INSERT INTO t (id) VALUES (1)")
	if events := f.cdc.OK("listen", "-c", "mirror", "--once", "--auto-ack").Events(); len(events) != 1 || events[0].Operation != "insert" {
		t.Errorf("the mirror has sent %.300s", cdctest.Summaries(events))
	}
}

func TestValuesThatTheLogHoldsInAnotherForm(t *testing.T) {
	const table = "CREATE TABLE t (id binary(4) PRIMARY KEY, l varchar(5) CHARSET latin1, u varchar(5) CHARSET ucs2, e enum('a','b'), v int AS (LENGTH(l)), i int INVISIBLE DEFAULT 7)"
	onSharedServers(t, table+"; INSERT INTO t (id, l, u, e) VALUES (x'01020000', 'é€', '测试', 'b')", func(t *testing.T, f *fixture) {
		same(t, f.once("--snapshot"), `upsert t e=b i=7 id=\x01020000 l=é€ u=测试 v=2`)
		f.alone("SET sql_mode = ''", "UPDATE t SET e = 'zz'")
		f.expect(`update t e= i=7 id=\x01020000 l=é€ u=测试 v=2`)
		f.exec("INSERT INTO t (id, l) VALUES ('', 'abc')", "UPDATE t SET i = 8 WHERE l = 'abc'", "DELETE FROM t WHERE i = 8")
		if events := f.once(); len(events) != 3 || events[0].After["v"].String()+events[1].Before["v"].String()+events[2].Before["v"].String() != "333" {
			t.Errorf("the virtual column: %#v", events)
		}
	})
}

func TestColumnsThatTheServerAddsAreLeftOut(t *testing.T) {
	onSharedServers(t, "CREATE TABLE plain (id int PRIMARY KEY)", func(t *testing.T, f *fixture) {
		f.exec(f.either("CREATE TABLE t (id int PRIMARY KEY, v text, UNIQUE (v))", "CREATE TABLE t (id int PRIMARY KEY, v text, INDEX ((LENGTH(v))))"))
		f.expect()
		f.exec("INSERT INTO t VALUES (1, 'a')", "UPDATE t SET v = 'b'")
		f.expect("insert t id=1 v=a", "update t id=1 v=b")
		if !f.onMariaDB() {
			return
		}
		f.exec("CREATE SEQUENCE s", "SELECT NEXTVAL(s)", "CREATE TABLE h (id int PRIMARY KEY, v int) WITH SYSTEM VERSIONING",
			"INSERT INTO h VALUES (1, 1)", "UPDATE h SET v = 2", "DELETE FROM h", "DELETE HISTORY FROM h")
		f.expect("insert h id=1 v=1", "update h id=1 v=2", "delete h id=1")
	})
}

func TestATypeThatOnlyTheCatalogShowsOutlivesItsTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.SharedBinlog(t, dbtest.MariaDB), "CREATE TABLE plain (id int)")
	f.once("--allow", "all")
	f.exec("CREATE TABLE t (a inet4)", "ALTER TABLE t ADD b inet6", "INSERT INTO t VALUES ('10.0.0.0', '::1')", "DROP TABLE t")
	f.expect("insert t a=10.0.0.0 b=::1")
}

func TestAValueLongerThanAPacket(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		f := newFixture(t, dbtest.SharedBinlog(t, engine), "CREATE TABLE t (id int PRIMARY KEY, v longtext)")
		f.once("--allow", "all")
		f.exec("INSERT INTO t VALUES (1, REPEAT('ab', 4500000))", "UPDATE t SET id = 2", "INSERT INTO t VALUES (3, 'c')")
		events, want := f.once(), strings.Repeat("ab", 4_500_000)
		if len(events) != 3 || events[1].Before["v"].String() != want || events[1].After["v"].String() != want {
			t.Errorf("%d events: %.100s", len(events), cdctest.Summaries(events))
		}
	})
}
