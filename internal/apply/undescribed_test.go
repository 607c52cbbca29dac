package apply_test

import (
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestNumbersThatBecomeTextAreNamedAndAMirrorMendsThem(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		s := newSource(t, dbtest.PostgreSQL, true, "CREATE DOMAIN count AS int", "CREATE TABLE t (id int PRIMARY KEY, note text, price numeric(10,2), n count)")
		s.Exec(t, "INSERT INTO t VALUES (1, '', 9.99, 9), (2, '', 11.99, 11)")
		asText := "holds price, n as text"
		if d.Engine == dbtest.PostgreSQL {
			asText = "holds n as text"
		}
		batches := d.cdc.OK(append(s.capture, "--once")...).Stdout
		d.pipe(batches, "--create").Want(0, asText, "add --mirror")
		cdctest.WantNone(t, d.pipe(batches, "--create").Want(0).Stderr, "as text")

		s.drain(d, "--mirror")
		d.want("SELECT max(price), max(n) FROM t", "11.99|11")
	})
}

func TestAnAddedNumberThatBecomesTextIsNamed(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		cdctest.WantNone(t, d.apply(d.Commit("insert", "t", "*id=1|note=a")).Stderr, "as text")
		d.apply(d.Commit("insert", "t", "*id=2|note=b|n:16400=9")).Want(0, "holds n as text")
	})
}

func TestTheHintAtAMissingRowBringsIt(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.SQLite.Database(t))
	s := newSource(t, dbtest.PostgreSQL, true, "CREATE TABLE t (id int, v text)", "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 'old'), (2, 'old')")
	s.Exec(t, "INSERT INTO t VALUES (3, 'new')", "DELETE FROM t WHERE id = 1")
	d.pipe(d.cdc.OK(append(s.capture, "--once")...).Stdout, "--create").Want(0, "found no row", "cdc snapshot -c NAME --table public.t")

	d.cdc.OK("snapshot", "-c", "c", "--table", "public.t")
	s.drain(d)
	d.want("SELECT id, v FROM t", "2|old", "3|new")
}
