package poll

import (
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func TestMoneyIsItsAmount(t *testing.T) {
	t.Parallel()
	b := newBench(t, dbtest.NewMoneyPostgres(t).Database(t))
	b.sql("ALTER DATABASE " + b.db.Name + " SET lc_monetary = '" + dbtest.Yen + "'")
	b.db.Session(b)("SET lc_monetary = '"+dbtest.Yen+"'", "CREATE TABLE t (id money PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1000::money, 1), (1001::money, 1)")
	b.expect("id", "$1,000.00 $1,001.00")
	b.requestKeys("id", "$1,001.00")
	b.expect("id", "$1,001.00")
}

func TestTheDriverIsNotLeftToTurnNumbersIntoBooleans(t *testing.T) {
	on(t, mysqlEngines, func(b *bench) {
		b.dsn += "?tinyInt1IsBool=true"
		b.sql("CREATE TABLE t (id int PRIMARY KEY, flag tinyint(1), u int NOT NULL)", "INSERT INTO t VALUES (1,1,7),(2,0,8),(3,5,9)")
		b.expect("id/flag/u", "1/1/7 2/0/8 3/5/9", "--page-size", "9")
	})
}

func TestAKeyIsComparedByItsOwnOperators(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.sql("CREATE SCHEMA ext", "CREATE EXTENSION ltree SCHEMA ext", "CREATE TYPE mood AS ENUM ('sad','ok')", "CREATE DOMAIN feeling AS mood",
			"CREATE TABLE t (id ext.ltree, f feeling, u int NOT NULL, PRIMARY KEY (id, f))", "INSERT INTO t VALUES ('a.b','ok',1),('a','ok',1),('a','sad',1)")
		b.expect("id/f", "a/sad a/ok a.b/ok")
		b.sql("UPDATE t SET u=2")
		b.expect("id/f", "a/sad a/ok a.b/ok")
	})
}

func TestADSNThatAsksForTheWritableServerConnects(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.dsn += "?target_session_attrs=read-write"
		b.createTables("t")
		b.expect("id", "1")
	})
}

func TestAnotherDatabasesTransactionHoldsNothing(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		dbtest.PostgreSQL.Database(b).Session(b)("BEGIN", "CREATE TABLE other ()")
		b.createTables("t")
		b.expect("id", "1")
		b.equal(shown(b.settle(), "id"), "")
	})
}

func TestACursorThatHoldsNullsAgainstItsConstraint(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int)", "INSERT INTO t VALUES (1,NULL),(2,2)")
		constraint := "CHECK (u IS NOT NULL)"
		if dbtest.SharedPostgres(b).Version() >= 18 {
			constraint = "NOT NULL u"
		}
		b.sql("ALTER TABLE t ADD CONSTRAINT filled " + constraint + " NOT VALID")
		b.contains(b.delivers("t:1 t:2"), "is nullable")
		b.sql("INSERT INTO t VALUES (3,3)")
		b.expect("id", "3")
	})
}

func TestRowsWithLargeJSONAreSorted(t *testing.T) {
	on(t, mysqlEngines, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL, doc json)")
		b.poll("--page-size", "1000")
		b.sql("INSERT INTO t SELECT n, 9-n, JSON_OBJECT('a', '" + strings.Repeat("x", 500000) + "') FROM " + b.numbers(3))
		b.expect("id", "3 2 1", "--page-size", "1000")
	})
}
