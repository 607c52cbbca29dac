package poll

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func TestMicrosecondsAreKept(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u "+b.timeType()+")", "INSERT INTO t VALUES (2,'2025-03-01 08:00:00.700601')")
		b.equal(string(b.expect("id", "2")[0].Position.Cursor), `"2025-03-01T08:00:00.700601"`)
		b.sql("INSERT INTO t VALUES (1,'2025-03-01 08:00:00.700602')")
		event := b.expect("id", "1")[0]
		b.equal(string(event.Position.Cursor)+string(event.Position.PK), `"2025-03-01T08:00:00.700602"[1]`)
	})
}

func TestServerTimeZones(t *testing.T) {
	t.Parallel()
	for _, engine := range mysqlEngines {
		server := dbtest.NewMySQL(t, engine)
		for name, test := range map[string]func(*testing.T, *dbtest.MySQLServer){
			"a change": zoneChanges, "daylight saving": daylightSaving, "local stamps": localStamps,
		} {
			t.Run(string(engine)+"/"+name, func(t *testing.T) { test(t, server) })
		}
	}
}

func zoneChanges(t *testing.T, server *dbtest.MySQLServer) {
	for kind, zone := range map[string][2]string{"datetime(6)": {"", ""}, "timestamp(6)": {"+00", "Z"}} {
		b := newBench(t, server.Database(t))
		b.sql("SET GLOBAL time_zone='+02:00'", "SET time_zone='+00:00'", "CREATE TABLE t (id int PRIMARY KEY, u "+kind+")", "INSERT INTO t VALUES (1,'2025-03-01 08:00:00')")
		b.cdc.Env = append(b.cdc.Env, "TZ=Asia/Tokyo")
		b.expect("id", "1")
		b.sql("SET GLOBAL time_zone='-07:00'", "SET time_zone='+00:00'", "INSERT INTO t VALUES (2,'2025-03-01 08:10:00')")
		b.cdc.Env = append(b.cdc.Env, "TZ=America/Denver")
		b.contains(b.run("--format", "rows", "--auto-ack=false").Want(0).Stdout, `"u":"2025-03-01T08:10:00`+zone[1]+`"`)
		b.expect("id/u", "2/2025-03-01 08:10:00"+zone[0])
	}
}

func daylightSaving(t *testing.T, server *dbtest.MySQLServer) {
	server.Admin.Exec(t, "INSERT INTO time_zone VALUES (1,'N')", "INSERT INTO time_zone_name VALUES ('Europe/Berlin',1)",
		"INSERT INTO time_zone_transition_type VALUES (1,0,3600,0,'CET'),(1,1,7200,1,'CEST')",
		"INSERT INTO time_zone_transition VALUES (1,1743296400,1),(1,1761440400,0)", "SET GLOBAL time_zone='Europe/Berlin'")
	for _, streamed := range []bool{false, true} {
		b := newBench(t, server.Database(t))
		b.equal(b.db.Value(t, "SELECT CONVERT_TZ('2025-10-26 01:15:00', '+00:00', @@global.time_zone)"), "2025-10-26 02:15:00")
		if b.sql("CREATE TABLE t (id int PRIMARY KEY, u timestamp(6) NULL, wall datetime)"); streamed {
			b.expect("", "")
		}
		b.sql("SET time_zone='+00:00'", "INSERT INTO t VALUES (1,'2025-10-26 00:45:00','2025-03-30 02:30:00'),(2,'2025-10-26 01:15:00','2025-10-26 02:30:00')")
		b.expect("id/u/wall", "1/2025-10-26 00:45:00+00/2025-03-30 02:30:00 2/2025-10-26 01:15:00+00/2025-10-26 02:30:00")
	}
}

// localStamps finds the present in the server's zone: the head takes a row of now, and not one of an hour ahead.
func localStamps(t *testing.T, server *dbtest.MySQLServer) {
	for _, zone := range []string{"'+09:00'", "'-07:00'"} {
		b := newBench(t, server.Database(t))
		b.sql("SET GLOBAL time_zone="+zone, "SET time_zone="+zone, "CREATE TABLE t (id int PRIMARY KEY, u datetime(6) ON UPDATE current_timestamp(6))",
			"INSERT INTO t VALUES (1,now(6)),(2,now(6) + INTERVAL 1 HOUR)")
		b.expect("id", "1 2")
		b.contains(string(b.report().Position), `"pk":[1]`)
	}
}

func TestLocalStampsOnPostgres(t *testing.T) {
	t.Parallel()
	server := dbtest.NewPostgres(t, "timezone=America/New_York")
	for _, zone := range []string{"America/New_York", "Asia/Tokyo", "America/Denver"} {
		b := newBench(t, server.Database(t))
		if zone != "America/New_York" {
			b.sql("ALTER DATABASE " + b.db.Name + " SET timezone='" + zone + "'")
		}
		b.cdc.Env = append(b.cdc.Env, "PGTZ=Pacific/Auckland")
		b.sql("SET timezone='"+zone+"'", "CREATE TABLE t (id int PRIMARY KEY, u timestamp DEFAULT now(), z timestamptz DEFAULT '2025-03-01 08:00Z')",
			"INSERT INTO t VALUES (1,now()),(2,now() + interval '1 hour')")
		b.expect("id/z", "1/2025-03-01 08:00:00+00 2/2025-03-01 08:00:00+00")
		b.contains(string(b.report().Position), `"pk":[1]`)
	}
}

// TestKeys pages by each kind of key in a copy, in the stream, with a run after each row, and from each row's position.
func TestKeys(t *testing.T) {
	t.Parallel()
	wide := "9007199254740992 9007199254740993 9223372036854775808 18446744073709551614 18446744073709551615"
	uuids := "00000000-0000-0000-0000-000000000000 80000000-0000-0000-0000-000000000000 ffffffff-0000-0000-0000-000000000000"
	for _, c := range []struct {
		engines              []dbtest.Engine
		kind, literals, want string
	}{
		{mysqlEngines, "bigint unsigned", wide, wide},
		{servers, "decimal(30,0)", wide, wide},
		{mysqlEngines, "binary(2)", "X'0000' X'8080' X'FFFF'", `\x0000 \x8080 \xffff`},
		{mysqlEngines, "enum('small','medium','it''s')", "'small' 'medium' 'it''s'", "small medium it's"},
		{mysqlEngines, "set('z','a')", "'z' 'a' 'z,a'", "z a z,a"},
		{mysqlEngines, "bit(9)", "1 2 256", "000000001 000000010 100000000"},
		{mysqlEngines, "float", "0.1 0.2 1e10", "0.1 0.2 1e+10"},
		{mysqlEngines, "varchar(9) CHARACTER SET latin1", "'a' 'B' 'é'", "a B é"},
		{mysqlEngines, "varchar(9) CHARACTER SET sjis", "'' 'a' 'あ'", " a あ"},
		{onlyPostgres, "bytea", `'' '\x00' '\xff'`, `\x \x00 \xff`},
		{onlyPostgres, "uuid", "'" + strings.ReplaceAll(uuids, " ", "' '") + "'", uuids},
		{onlySQLite, "blob", "X'' X'00' X'ff'", `\x \x00 \xff`},
		{onlySQLite, "", "1 2.5 10 '1x'", "1 2.5 10 1x"},
		{everyEngine, "varchar(9)", "'' 'a''b' 'c%' 'd?'", " a'b c% d?"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			on(t, c.engines, func(b *bench) {
				b.sql("CREATE TABLE t (id " + c.kind + " PRIMARY KEY, u int NOT NULL)")
				b.expect("", "", "-c", "streamed")
				wants := strings.Split(c.want, " ")
				for i, literal := range strings.Fields(c.literals) {
					b.sql("INSERT INTO t VALUES (" + literal + ",1)")
					b.equal(shown(b.poll(), "id/u"), wants[i]+"/1")
				}
				b.expect("id", c.want, "-c", "streamed")
				for i, event := range b.expect("id", c.want, "-c", "copied") {
					from := fmt.Sprintf(`{"cursor":%s,"pk":%s}`, event.Position.Cursor, event.Position.PK)
					b.equal(shown(b.poll("-c", fmt.Sprint("from", i), "--from", from), "id"), strings.Join(wants[i+1:], " "))
				}
				if c.want == wide {
					b.equal(string(b.expect("id", wide, "-c", "byid", "--cursor", "id")[4].Position.Cursor), "18446744073709551615")
					b.contains(b.run("-c", "rows", "--format", "rows").Stdout, `"Key":{"id":18446744073709551615}`)
				}
			})
		})
	}
}

// Some characters of cp932 have two codes, and come back from UTF-8 as the other one.
func TestKeysThatDoNotSurviveUTF8(t *testing.T) {
	on(t, mysqlEngines, func(b *bench) {
		b.with("--reconcile", "0s")
		b.sql("CREATE TABLE t (id varchar(9) CHARACTER SET cp932 PRIMARY KEY, n int, u int NOT NULL)")
		b.expect("", "", "-c", "streamed")
		b.sql("INSERT INTO t VALUES ('a',1,1),(X'ED40',2,1),(X'EE40',3,1),(X'EEEF',4,1),(X'F040',5,1)")
		b.expect("n", "1 2 3 4 5")
		b.expect("n", "1 2 3 4 5", "-c", "streamed")
	})
}

func TestKeysOfPostgresTypes(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.sql("CREATE TYPE size AS ENUM ('small','large')", "CREATE TYPE pair AS (a int, b text)", "CREATE DOMAIN past AS timestamptz CHECK (VALUE < '2026-01-01')",
			"CREATE TABLE t (s size, p pair, c char(3), a int[], u past, PRIMARY KEY (s, p, c, a))")
		b.expect("", "", "-c", "streamed")
		b.sql("INSERT INTO t VALUES ('large','(1,x)','a','{1}','2025-01-01'),('small','(2,x)','a','{1}','2025-01-01'),('small','(2,x)','a','{2}','2025-01-01')")
		b.expect("s/a", "small/{1} small/{2} large/{1}")
		b.expect("s/a", "small/{1} small/{2} large/{1}", "-c", "streamed")
	})
}

func TestAKeyWhoseOperatorsAreOffTheSearchPath(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{`"Add ons".citext`, "email"} {
		t.Run(kind, func(t *testing.T) {
			on(t, onlyPostgres, func(b *bench) {
				b.sql(`CREATE SCHEMA "Add ons"`, `CREATE EXTENSION citext SCHEMA "Add ons"`, `CREATE DOMAIN email AS "Add ons".citext`,
					`REVOKE USAGE ON SCHEMA "Add ons" FROM `+must(url.Parse(b.dsn)).User.Username(),
					"CREATE TABLE t (id "+kind+" PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES ('a',1),('B',1),('c',1),('D',1),('e',1)")
				b.with("--page-size", "2")
				_, hint, _ := strings.Cut(b.run().Want(2, "may not use schema Add ons").Stderr, "cdc: hint: ")
				b.sql(hint)
				b.expect("id", "a B c D e")
				b.sql("UPDATE t SET u=2")
				b.expect("id", "a B c D e")
			})
		})
	}
}

func TestZeroDates(t *testing.T) {
	copiedAndStreamed(t, mysqlEngines, "CREATE TABLE t (id int PRIMARY KEY, d date, u datetime NOT NULL)",
		[]string{"SET sql_mode=''", "INSERT INTO t VALUES (1,'0000-00-00',0),(2,'2019-00-07',0),(3,NULL,'2025-03-01 08:00:00')"},
		func(b *bench) {
			b.expect("d", `0000-00-00 2019-00-07 \N`)
			b.expect("d", `0000-00-00 2019-00-07 \N`, "-c", "parsed", "--dsn", b.dsn+"?parseTime=true&loc=Asia/Tokyo")
		})
}

func TestTinyIntAndBit(t *testing.T) {
	copiedAndStreamed(t, mysqlEngines, "CREATE TABLE t (id int PRIMARY KEY, u int, n tinyint(1), b bit(1))",
		[]string{"INSERT INTO t VALUES (1,1,7,b'0'),(2,2,-3,b'1')"},
		func(b *bench) { b.expect("n/b", "7/0 -3/1") })
}

func TestNaNAndBigNumbers(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.with("--cursor", "id")
		b.sql("CREATE TABLE t (id bigint PRIMARY KEY, f float8, n numeric, j jsonb)")
		b.expect("", "")
		b.sql(`INSERT INTO t VALUES (9007199254740993,'NaN','NaN','{"k":9007199254740993}'),(2,'-Infinity',1.500,'null')`)
		b.contains(b.run("--format", "rows", "--auto-ack=false").Want(0).Stdout,
			`{"id":9007199254740993,"f":"NaN","n":"NaN","j":{"k":9007199254740993}}`, `{"id":2,"f":"-Infinity","n":1.500,"j":null}`)
		b.expect("j", `null {"k": 9007199254740993}`)
	})
}

func TestValuesAreSpeltAlike(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.sql("CREATE TABLE t (id bigint PRIMARY KEY, u "+b.timeType()+", z "+b.pick("timestamptz", "timestamp(6) NULL", "timestamptz")+
			", d date, f double precision, g double precision, n decimal(9,2), s text, e text, j json, x "+b.pick("bytea", "blob", "blob")+", o int)",
			b.pick("SET timezone='UTC'", "SET time_zone='+00:00'", "SELECT 1"),
			"INSERT INTO t VALUES (1,'2025-03-01T08:00:00.120','"+b.pick("2025-03-01 08:00:00", "2025-03-01 08:00:00", "2025-03-01T10:00:00+02:00")+
				`','2025-03-01',0.1,1e15,19.95,'é "😀"','','{"a": [1]}',`+b.pick(`'\x00ff'`, "X'00ff'", "X'00ff'")+",NULL)")
		b.contains(b.run("--format", "rows", "--auto-ack=false").Want(0).Stdout,
			`"After":{"id":1,"u":"2025-03-01T08:00:00.12","z":"2025-03-01T08:00:00Z","d":"2025-03-01","f":0.1,"g":1e+15,"n":19.95,"s":"é \"😀\"","e":"","j":{"a":[1]},"x":"AP8=","o":null}`)
		event := b.expect("u/z/x", `2025-03-01 08:00:00.12/2025-03-01 08:00:00+00/\x00ff`)[0]
		var types []uint32
		for _, column := range strings.Fields("id u z d f n s x") {
			types = append(types, event.After[column].TypeID)
		}
		b.equal(fmt.Sprint(event.SourceType, " ", event.Snapshot, types), b.pick("postgresql", "mysql", "sqlite")+" true [20 1114 1184 1082 701 1700 25 17]")
	})
}

func TestBytesOfAnASCIIDatabase(t *testing.T) {
	t.Parallel()
	server := dbtest.SharedPostgres(t)
	name := server.Database(t).Name + "_ascii"
	server.Admin.Exec(t, "CREATE DATABASE "+name+" ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
	db, err := server.Open(name)
	dbtest.Must(t, err)
	defer db.Close()
	b := newBench(t, db)
	b.sql("CREATE TABLE t (id text PRIMARY KEY, u int)", `INSERT INTO t VALUES (E'a\xff',1),(E'b\xff',2)`)
	b.expect("u", "1 2")
}

func TestMixedTimeSpellings(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, u DATETIME)", "INSERT INTO t VALUES (1,'2025-03-01 08:00:00')")
		b.expect("id", "1")
		b.sql("INSERT INTO t VALUES (2,'2025-03-01 09:00:00'),(3,'2025-03-01T10:00:00Z')")
		b.expect("id", "2 3")
		b.equal(shown(b.settle(), "id"), "")
		b.sql("INSERT INTO t VALUES (4,'2025-03-01 11:00:00')", "UPDATE t SET u='2025-03-01 11:00:01' WHERE id=1")
		b.expect("id", "4 1")
	})
}

func TestALowerSpellingAfterTheFloorHasPassed(t *testing.T) {
	t.Parallel()
	for _, lower := range []string{"'2025-03-01 11:00:00'", "1740826800"} {
		t.Run(lower, func(t *testing.T) {
			on(t, onlySQLite, func(b *bench) {
				b.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, u DATETIME)", "INSERT INTO t VALUES (1,'2025-03-01T07:00:00Z'),(2,'2025-03-01T08:00:00Z')")
				events := b.expect("id", "1 2")
				b.raiseFloor("INSERT INTO t VALUES (3,'2025-03-01T09:00:00Z')", &events)
				b.sql("UPDATE t SET u=" + lower + " WHERE id=1")
				b.rebuilt(append(events, b.run().Want(0, "sorts lower").Events()...), "id")
				b.sql("UPDATE t SET u=" + strings.Replace(strings.Replace(lower, "11:", "12:", 1), "800", "801", 1) + " WHERE id=2")
				b.expect("id", "2")
			})
		})
	}
}

func TestValuesUnlikeTheirDeclaredType(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, u INTEGER, at DATETIME)", "INSERT INTO t VALUES (1,1,0),(2,2,1740816000123),(3,3,'soon'),(4,4,2460735.5)")
		b.expect("at", "0 1740816000123 soon 2460735.5")
		b.sql("INSERT INTO t VALUES (5,'',NULL)")
		b.expect("id", "5")
		b.equal(shown(b.settle(), "id"), "")
		b.sql("INSERT INTO t VALUES (6,5,NULL)")
		b.expect("id", "6")
	})
}
