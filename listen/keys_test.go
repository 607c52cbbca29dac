package listen_test

import (
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const keyedByRegion = `CREATE TABLE t (id int, region text, v text) PARTITION BY LIST (region);
	CREATE TABLE eu PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN ('eu'); CREATE TABLE us PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN ('us');
	CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)`

func TestAKeyIsNotUsedOnChangesThatAreOlderThanIt(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"a later run", "the first run", "peek"} {
		t.Run(when, func(t *testing.T) {
			s := shared(t, "CREATE TABLE t (id int, v text)", "ALTER TABLE t REPLICA IDENTITY FULL")
			s.publish()
			if when == "a later run" {
				s.cdc.OK(s.first("--once")...)
			}
			s.exec("INSERT INTO t VALUES (1, 'keep'), (1, 'dup')", "DELETE FROM t WHERE v = 'dup'", "ALTER TABLE t ADD PRIMARY KEY (id)", "INSERT INTO t VALUES (2, 'new')")
			var keyed []bool
			if when == "peek" {
				for _, row := range s.peek().Want(0).Rows() {
					keyed = append(keyed, row.Key != nil)
				}
			} else {
				for _, event := range s.cdc.OK(s.first("--once", "--allow", "all")...).Events() {
					keyed = append(keyed, event.KeyBefore != nil || event.KeyAfter != nil)
				}
			}
			equal(t, "which events have a key", [4]bool(keyed), [4]bool{false, false, false, true})
		})
	}
}

func TestAKeyThatOnlyThePartitionsHaveIsTheRootsKey(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"DEFAULT", "FULL"} {
		t.Run(identity, func(t *testing.T) {
			s := shared(t, keyedByRegion, "ALTER TABLE t REPLICA IDENTITY "+identity, "INSERT INTO t VALUES (1, 'eu', 'a'), (2, 'us', 'b'), (3, 'us', 'c')")
			events := s.start("--snapshot").Want(0, "a key only in each partition").Events()
			s.exec("UPDATE t SET v = 'x' WHERE id = 1", "UPDATE t SET id = 4 WHERE id = 3", "DELETE FROM t WHERE id = 2")
			events = append(events, s.once().Want(0).Events()...)
			s.wantRebuilt(events, "t", "id", "region", "v")
			equal(t, "the deleted row", events[5].BeforeImageKind+" "+events[5].Before.String(), "key-only id=2")
		})
	}
}

func TestNoNullIsInventedWherePartitionsHaveDifferentKeys(t *testing.T) {
	s := shared(t, keyedByRegion, "ALTER TABLE us DROP CONSTRAINT us_pkey, ADD PRIMARY KEY (v)", "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 'eu', 'a')")
	s.start()
	s.exec("DELETE FROM t")
	events := s.once().Want(0, "log only a part of each old row").Events()
	equal(t, "the deleted row", events[0].Before.String(), "id=1 region=<Unchanged> v=<Unchanged>")
}

func TestACopyResumesByTheOperatorsOfItsKeysIndex(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ltree", "citext"} {
		t.Run(kind, func(t *testing.T) {
			s := shared(t, "CREATE SCHEMA aside", "CREATE EXTENSION "+kind+" SCHEMA aside", "CREATE TABLE t (id aside."+kind+" PRIMARY KEY, doc text)", external,
				"INSERT INTO t SELECT (chr(65 + g % 26 + g % 2 * 32) || g)::aside."+kind+", repeat(md5(g::text), 70) FROM generate_series(1, 100) g")
			s.pauseCopy()
			events := s.once().Want(0).Events()
			s.wantRebuilt(events, "t", "id", "doc")
			equal(t, "rows", len(events), 100)
		})
	}
}

func TestMoneyIsItsAmountUnderAnyLocale(t *testing.T) {
	t.Parallel()
	s := on(t, dbtest.NewMoneyPostgres(t))
	s.exec("ALTER DATABASE "+s.Name+" SET lc_monetary = '"+dbtest.Yen+"'", "SET lc_monetary = '"+dbtest.Yen+"'",
		"CREATE TABLE t (id money PRIMARY KEY, list money[], doc text)", external,
		"INSERT INTO t SELECT g * 1000, ARRAY[-g]::money[], repeat('x', 2500) FROM generate_series(1, 60) g")
	s.pauseCopy()
	s.exec("SET lc_monetary = '"+dbtest.Yen+"'", "UPDATE t SET id = 5 WHERE id = 60000::money")
	events := s.once().Want(0).Events()
	equal(t, "the first row", events[0].After["id"].String()+" "+events[0].After["list"].String(), "$1,000.00 {-$1.00}")
	var replica cdctest.Replica
	replica.Apply(events...)
	rows := replica.Rows("t", "id", "doc")
	equal(t, "rows", len(rows), 60)
	for _, row := range rows {
		equal(t, "the document of "+row[0], row[1], strings.Repeat("x", 2500))
	}
	s.exec("SET lc_monetary = '"+dbtest.Yen+"'", "DELETE FROM t WHERE id = 5::money")
	wantText(t, s.peek().Want(0).Stdout, `"$5.00"`)
	s.want(s.once(), "delete t id=$5.00")
}
