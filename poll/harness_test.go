package poll

import (
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/journal"
)

func TestMain(m *testing.M) {
	// Most of these tests wait for a clock, not for a processor. The command line can still say otherwise.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // attempts in this process would bury a failure in their warnings
	cdctest.Main(m)
}

// bench is a database with a table t, and a capture of it through a role that has SELECT alone.
type bench struct {
	*testing.T
	db    *dbtest.Database
	cdc   *cdctest.CDC
	dsn   string
	flags []string // for every run; later ones override earlier ones
}

func newBench(t *testing.T, db *dbtest.Database) *bench {
	return &bench{T: t, db: db, cdc: cdctest.New(t), dsn: db.Reader(t), flags: []string{"--table", "t", "--cursor", "u", "--page-size", "1"}}
}

func on(t *testing.T, engines []dbtest.Engine, test func(*bench)) {
	t.Parallel()
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(newBench(t, engine.Database(t)))
		})
	}
}

var (
	everyEngine  = dbtest.Engines()
	mysqlEngines = dbtest.MySQLEngines()
	onlyPostgres = []dbtest.Engine{dbtest.PostgreSQL}
	onlySQLite   = []dbtest.Engine{dbtest.SQLite}
	servers      = slices.Concat(onlyPostgres, mysqlEngines)
)

func (b *bench) isMySQL() bool { return slices.Contains(mysqlEngines, b.db.Engine) }

// pick chooses by engine.
func (b *bench) pick(postgres, mysql, sqlite string) string {
	switch {
	case b.isMySQL():
		return mysql
	case b.db.Engine == dbtest.SQLite:
		return sqlite
	}
	return postgres
}

func (b *bench) timeType() string { return b.pick("timestamp", "datetime(6)", "datetime") }

func (b *bench) now() string {
	return b.pick("(now() AT TIME ZONE 'UTC')", "UTC_TIMESTAMP(6)", "strftime('%Y-%m-%d %H:%M:%f')")
}

// numbers is a table g of the numbers n from 1 to count, which is at most a million.
func (b *bench) numbers(count int) string {
	return fmt.Sprintf(`(WITH RECURSIVE d(n) AS (SELECT 0 UNION ALL SELECT n+1 FROM d WHERE n < 999)
		SELECT a.n*1000+b.n+1 AS n FROM d a, d b WHERE a.n <= %d AND a.n*1000+b.n < %d) g`, count/1000, count)
}

func (b *bench) sql(statements ...string) {
	b.Helper()
	b.db.Exec(b, statements...)
}

func (b *bench) with(flags ...string) { b.flags = overridden(b.flags, flags) }

func (b *bench) args(flags ...string) []string {
	args := []string{"poll"}
	for _, later := range [][]string{{"--dsn", b.dsn, "--auto-ack"}, b.flags, flags} {
		args = overridden(args, later)
	}
	return args
}

// overridden adds flags to others, and leaves out those of the others that they give anew.
func overridden(flags, later []string) (all []string) {
	nameOf := func(word string) string {
		name, _, _ := strings.Cut(word, "=")
		return name
	}
	dropping := false
	for _, word := range flags {
		if strings.HasPrefix(word, "-") {
			dropping = slices.ContainsFunc(later, func(other string) bool { return nameOf(other) == nameOf(word) })
		}
		if !dropping {
			all = append(all, word)
		}
	}
	return append(all, later...)
}

func (b *bench) run(flags ...string) cdctest.Result {
	b.Helper()
	return b.cdc.Run(b.args(append(flags, "--once")...)...)
}

func (b *bench) poll(flags ...string) []cdctest.Event {
	b.Helper()
	return b.run(flags...).Want(0).Events()
}

func (b *bench) follow(flags ...string) *cdctest.Process {
	return b.cdc.Start(b.args(append(flags, "--interval", "50ms")...)...)
}

// shown sums events up by the columns named, such as "1/a 2/b". A delete is its key after a minus.
func shown(events []cdctest.Event, columns string) string {
	var all []string
	for _, event := range events {
		var values []string
		for column := range strings.SplitSeq(columns, "/") {
			if cell, ok := event.After[column]; ok {
				values = append(values, cell.String())
			} else if cell, ok := event.KeyBefore[column]; ok {
				values = append(values, "-"+cell.String())
			}
		}
		all = append(all, strings.Join(values, "/"))
	}
	return strings.Join(all, " ")
}

func (b *bench) equal(got, want string) {
	b.Helper()
	if got != want {
		b.Fatalf("got  %.2000s\nwant %.2000s", got, want)
	}
}

// expect polls once and compares the events, and then finds that another run has nothing to say.
func (b *bench) expect(columns, want string, flags ...string) []cdctest.Event {
	b.Helper()
	events := b.poll(flags...)
	b.equal(shown(events, columns), want)
	again := b.run(flags...).Want(0)
	b.equal(again.Stdout+again.Stderr, "")
	return events
}

// letOverlapPass moves the stored times of the open spans back by the shortest overlap.
func (b *bench) letOverlapPass() {
	b.editState(func(s *state) {
		for _, span := range s.Spans {
			for _, at := range []*time.Time{&span.OpenedAt, &span.SeenAt, &span.ListedAt} {
				if !at.IsZero() {
					*at = at.Add(-time.Second)
				}
			}
		}
	})
}

// settle lets the open spans settle, polls, and returns what that delivers.
func (b *bench) settle() (events []cdctest.Event) {
	b.Helper()
	cdctest.Eventually(b, "the first span settles", func() bool {
		b.letOverlapPass()
		events = append(events, b.poll("--overlap", "0s")...)
		open := b.report().OpenRange
		return open == nil || b.db.Engine == dbtest.SQLite // there the highest cursor stays open
	})
	return events
}

// copiedAndStreamed runs a case twice: with the first run after its rows are written, and with one before.
func copiedAndStreamed(t *testing.T, engines []dbtest.Engine, create string, inserts []string, check func(*bench)) {
	t.Parallel()
	for _, mode := range []string{"copy", "stream"} {
		t.Run(mode, func(t *testing.T) {
			on(t, engines, func(b *bench) {
				b.sql(create)
				if mode == "stream" {
					b.expect("", "")
				}
				b.sql(inserts...)
				check(b)
			})
		})
	}
}

func (b *bench) rebuilt(events []cdctest.Event, columns ...string) {
	b.Helper()
	var replica cdctest.Replica
	replica.Apply(events...)
	dbtest.Must(b, replica.Compare(b.db, "t", columns...))
}

func (b *bench) contains(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Fatalf("%q is not in %s", part, text)
		}
	}
}

func (b *bench) fullReport() capture.Report {
	b.Helper()
	c, err := capture.Open(b.cdc.Dir, "t")
	if err != nil {
		return capture.Report{}
	}
	report, err := c.Report()
	dbtest.Must(b, err)
	return report
}

func (b *bench) report() capture.PollReport {
	if report := b.fullReport().Poll; report != nil {
		return *report
	}
	return capture.PollReport{}
}

func (b *bench) awaitState(state capture.State) {
	b.Helper()
	cdctest.Eventually(b, "the capture is "+string(state), func() bool { return b.fullReport().State == state })
}

// raiseFloor settles all that has been delivered. The write brings the higher cursor that SQLite needs for that.
func (b *bench) raiseFloor(write string, events *[]cdctest.Event) {
	b.Helper()
	*events = append(*events, b.settle()...)
	b.sql(write)
	*events = append(*events, b.poll()...)
	*events = append(*events, b.settle()...)
	if open := b.report().OpenRange; open != nil && open.From == "" {
		b.Fatal("the floor has not risen")
	}
}

func (b *bench) journal() *journal.Journal { return must(capture.Open(b.cdc.Dir, "t")).Journal }

func (b *bench) editState(change func(*state)) { editState(b, b.journal(), change) }

// editState changes what the last run stored.
func editState(t testing.TB, stored *journal.Journal, change func(*state)) {
	last, changes, err := decodeStored(must(stored.State(must(stored.Head()))))
	dbtest.Must(t, err)
	change(last.only)
	writeState(t, stored, append(must(last.encode()), changes...))
}

func writeState(t testing.TB, stored *journal.Journal, blob []byte) {
	writer := must(stored.NewWriter())
	dbtest.Must(t, writer.Commit(writer.Head().Position, nil, blob))
	dbtest.Must(t, writer.Close())
}
