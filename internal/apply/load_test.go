package apply_test

import (
	"fmt"
	"io"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/dbtest"
)

// longRun is enough rows to be streamed.
const longRun = 600

// inserts gives one transaction of rows from a key on.
func (d *destination) inserts(table string, first int, row func(id int) string) []string {
	events := []string{d.Commit("insert", table, fmt.Sprintf("*id=%d|%s", first, row(first)))}
	for id := first + 1; id < first+longRun; id++ {
		events = append(events, d.Also("insert", table, fmt.Sprintf("*id=%d|%s", id, row(id))))
	}
	return events
}

func TestALongRunKeepsItsValuesWhereOnlyTheServerCanReadOne(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE DOMAIN small AS numeric(5,2) CHECK (VALUE < 900)", "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, amount small, note text)")
	d.apply(d.inserts("t", 0, func(id int) string {
		at := map[bool]string{true: "infinity", false: "2026-02-03 04:05:06.7+00"}[id == 300]
		return fmt.Sprintf("at:1184=%s|amount:1700=%d.5|note=a\t\\N\n%[2]d", at, id)
	})...)
	d.want(`SELECT at = '2026-02-03 04:05:06.7+00', count(*) FROM t WHERE amount = id + 0.5 AND note = E'a\t\\N\n' || id GROUP BY at`, "t|599", "f|1")
	d.want("SELECT count(DISTINCT cmin::text) FROM t", "2")

	d.refuse(7, d.inserts("t", 600, func(id int) string { return fmt.Sprintf("amount:1700=%d", id) }), "key id=900", "small")
	d.refuse(7, d.inserts("t", 600, func(id int) string { return "amount:1700=1" + map[int]string{700: ".234"}[id] }), "key id=700", "rounded")
	d.want("SELECT count(*) FROM t", "600")
}

func TestALongRunReplacesRowsThatAreThere(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (599, 'old')")
		events := d.inserts("t", 0, func(int) string { return "v=first" })
		d.apply(append(events, d.inserts("t", 500, func(int) string { return "v=second" })...)...)
		d.want("SELECT v, count(*) FROM t GROUP BY v", "first|500", "second|600")
	})
}

func TestALongRunFollowsATypeThatTheUserHasJustAltered(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, n int, doc jsonb)")
	row := func(int) string { return "n:23=7|doc:3802=[1]" }
	cmd := d.cdc.Command("apply", "--to", d.dsn)
	input, err := cmd.StdinPipe()
	dbtest.Must(t, err)
	apply := d.cdc.StartCommand(cmd)
	send := func(first int) {
		_, err := io.WriteString(input, batchtest.Line("r", d.inserts("t", first, row)...))
		dbtest.Must(t, err)
		apply.Line()
	}
	send(0)
	d.Exec(t, "ALTER TABLE t ALTER n TYPE real, ALTER doc TYPE text")
	send(longRun)
	d.want("SELECT n, doc, count(*) FROM t GROUP BY n, doc", "7|[1]|1200")
}

func TestBatchesThatPileUpShareATransactionAndAFailureKeepsItsOwn(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n >= 0))")
		var input, receipts string
		for id := range 40 {
			n := map[bool]int{true: -1, false: id}[id == 30]
			input += batchtest.Line(fmt.Sprint("r", id), d.Commit("insert", "t", fmt.Sprintf("*id=%d|n:23=%d", id, n)))
			if id < 30 {
				receipts += fmt.Sprintln(fmt.Sprint("r", id))
			}
		}
		if result := d.pipe(input).Want(7, "key id=30"); result.Stdout != receipts {
			t.Fatalf("want the receipts before the failed batch, got %s", result)
		}
		d.want("SELECT count(*), max(id) FROM t", "30|29")

		d.Exec(t, "CREATE TABLE u (id int PRIMARY KEY)")
		input = ""
		for id := range 100 {
			input += batchtest.Line("r", d.Commit("insert", "u", fmt.Sprint("*id=", id)))
		}
		d.pipe(input).Want(0)
		d.want("SELECT count(*) FROM u", "100")
		if d.Engine == dbtest.PostgreSQL {
			d.want("SELECT count(DISTINCT xmin::text) < 100 FROM u", "t")
		}
	})
}
