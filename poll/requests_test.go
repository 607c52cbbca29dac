package poll

import (
	"fmt"
	"testing"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func (b *bench) capture() *capture.Capture { return must(capture.Open(b.cdc.Dir, "t")) }

func (b *bench) schema() string { return b.pick("public", b.db.Name, "main") }

func keysOf(texts ...string) (keys [][]codec.Value) {
	for _, text := range texts {
		keys = append(keys, []codec.Value{{State: codec.Present, Text: []byte(text)}})
	}
	return keys
}

func (b *bench) requestKeys(column string, texts ...string) {
	must(b.capture().RequestResend(capture.Resend{Schema: b.schema(), Table: "t", KeyColumns: []string{column}, Keys: keysOf(texts...)}))
}

func TestAMigrationMakesATableStaleUntilItIsCopied(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createTables("t")
		b.delivers("t:1")
		b.sql("ALTER TABLE t ADD empty_one int")
		b.equal(b.delivers(""), "")
		b.sql("ALTER TABLE t ADD c int DEFAULT 7")
		stderr := b.run().Want(0).Stderr
		b.contains(stderr, "rows of t may have changed unseen", "column c was added")
		b.equal(b.delivers(""), "")
		b.equal(b.fullReport().Stale[0].Table, "t")

		b.cdc.Shell(b.from(stderr, "cdc snapshot")).Want(0)
		copied := b.run().Want(0, "rows that were deleted from it remain").Events()
		b.equal(fmt.Sprint(shown(copied, "id/c"), copied[0].Snapshot, len(b.fullReport().Stale), b.capture().Config.Version), "1/7true 0 1")
		b.equal(b.delivers(""), "")
	})
}

func TestKeysAreSentAgainWhateverTheLedgerSays(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.with("--reconcile", "1h")
		b.sql("CREATE TABLE t (id "+b.pick("numeric", "varchar(9)", "text COLLATE NOCASE")+" PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES ('1',1),('2',2),('"+b.pick("3.0", "ada", "ada")+"',3)")
		b.poll()
		b.requestKeys("id", "2", "9")
		b.delivers("t:-9 t:2")
		b.delivers("")

		process := b.cdc.Start(b.args("--interval", "1h")...)
		b.awaitState(capture.Polling)
		b.requestKeys("id", b.pick("3.00", "Ada", "Ada"))
		b.equal(summed(process.Events(2)), b.pick("t:-3.00 t:3.0", "t:-Ada t:ada", "t:-Ada t:ada"))
		b.requestKeys("u", "1")
		b.equal(fmt.Sprint(len(process.Events(3))), "3")
		if b.db.Engine == dbtest.PostgreSQL {
			b.requestKeys("id", "no number")
			b.equal(fmt.Sprint(len(process.Events(3))), "3")
		}
		must(b.capture().RequestResend(capture.Resend{Schema: b.schema(), Table: "other"}))
		cdctest.Eventually(b, "all requests are taken", func() bool { return len(must(b.capture().Resends())) == 0 })
		process.Stop().Want(0, "table other was to be sent again")
	})
}

func TestMoreKeysThanTheBacklogHoldsAreAllSent(t *testing.T) {
	on(t, onlySQLite, func(b *bench) {
		b.createTables("t")
		b.poll()
		var texts []string
		for n := range 2*stepRows + 1 {
			texts = append(texts, fmt.Sprint(n))
		}
		b.requestKeys("id", texts...)
		b.equal(fmt.Sprint(len(b.poll("--max-backlog", "1"))), fmt.Sprint(len(texts)))
	})
}

func TestAQuestionIsAnsweredWhenItsTableHasCaughtUp(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		b.createTables("t")
		b.sql("INSERT INTO t VALUES (2,2),(3,3)")
		process := b.cdc.Start(b.args("--interval", "1h", "--reconcile", "1h")...)
		process.Events(3)
		b.awaitState(capture.Polling)
		ask := func(keys ...string) (stored uint64) {
			c := b.capture()
			id := must(c.AskCatchUp(capture.CatchUp{Schema: b.schema(), Table: "t", KeyColumns: []string{"id"}, Keys: keysOf(keys...)}))
			cdctest.Eventually(b, "the answer", func() bool { return must(c.CatchUpPhase(id)) == capture.CatchUpAnswered })
			return must(c.Journal.Head()).End.Event
		}
		before := ask()
		b.sql("DELETE FROM t WHERE id < 3", "INSERT INTO t VALUES (4,4)")
		b.equal(fmt.Sprint(ask("1", "3", "9")-before), "2")
		b.equal(summed(process.Events(2)), "t:4 t:-1")
		b.equal(fmt.Sprint(ask()-before), "3")
		b.equal(summed(process.Events(1)), "t:-2")
	})
}
