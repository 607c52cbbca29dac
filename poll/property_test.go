package poll

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/vfs"
	"cdc/internal/vfs/crashfs"
	"cdc/journal"
)

// rig runs attempts in this process, with the journal in memory, so that a test can stop them anywhere.
type rig struct {
	*bench
	fs       *crashfs.FS
	dir      string
	settings capture.Settings
	ledger   []byte // the ledger's file as it was when the last commit began
}

func (b *bench) newRig(pageSize int, reconcile bool) *rig {
	r := &rig{bench: b, fs: crashfs.New(), dir: b.TempDir()}
	r.settings = capture.Settings{Table: "t", Cursor: "u", PageSize: pageSize, Interval: 1, Overlap: new(capture.Duration(time.Hour)), MaxBacklog: 1 << 30}
	if reconcile {
		r.settings.Reconcile = new(capture.Duration(0))
	}
	dbtest.Must(b, errors.Join(vfs.MkdirAll(r.fs, r.path()), journal.Create(r.fs, r.path())))
	return r
}

func (r *rig) path(names ...string) string { return filepath.Join(r.dir, "t", filepath.Join(names...)) }

type watchedFS struct {
	*crashfs.FS
	rig *rig
}

func (w watchedFS) OpenFile(path string, flag int) (vfs.File, error) {
	if strings.HasPrefix(filepath.Base(path), "state.") && flag != os.O_RDONLY {
		w.rig.ledger, _ = os.ReadFile(w.rig.path("delivered.db"))
	}
	return w.FS.OpenFile(path, flag)
}

// attempt pauses when the journal has grown by about that many bytes.
func (r *rig) attempt(room int64) error {
	r.settings.MaxBacklog = must(journal.Open(r.fs, r.path()).Head()).End.Offset + room
	return r.attemptAsSet()
}

func (r *rig) attemptAsSet() error {
	runner := must(capture.Acquire(context.Background(), capture.Request{
		Dir: r.dir, Name: "t", Command: capture.Poll, DSN: r.dsn, Settings: r.settings, Given: func(flag string) bool { return flag != "key" && flag != "schema" },
	}))
	defer func() { _ = runner.Close() }()
	r.ledger = nil
	runner.Journal = journal.Open(watchedFS{r.fs, r}, r.path())
	recorder := runner.NewRecorder(true, func() {})
	defer func() { _ = recorder.Close() }()
	return New().Attempt(context.Background(), recorder)
}

// letTimePass makes every open span due.
func (r *rig) letTimePass() {
	editState(r, journal.Open(r.fs, r.path()), func(s *state) {
		for _, span := range s.Spans {
			span.OpenedAt, span.SeenAt = time.Time{}, time.Time{}
		}
	})
}

// check wants the journal to rebuild the table, and to hold no version of a row twice running.
func (r *rig) check(columns ...string) {
	r.Helper()
	stored := journal.Open(r.fs, r.path())
	reader, renderer := stored.NewReader(), codec.Renderer{Format: codec.Batch}
	defer func() { _ = reader.Close() }()
	text := renderer.Open(nil, codec.Heading{})
	for offset := int64(0); offset < must(stored.Head()).End.Offset; {
		frame := must(reader.Read(offset, nil))
		decoded := must(new(codec.Decoder).Decode(frame.Payload))
		for i := range decoded.Len() {
			text = renderer.Event(text, decoded, i, 0)
		}
		offset = frame.End().Offset
	}
	events := must(cdctest.ParseLines[cdctest.Batch](string(renderer.Close(text))))[0].Events
	latest := map[string]string{}
	for _, event := range events {
		key := event.KeyAfter.String() + event.KeyBefore.String()
		if latest[key] == event.String() {
			r.Fatalf("%s was repeated", event)
		}
		latest[key] = event.String()
	}
	r.rebuilt(events, columns...)
}

func (r *rig) upsert(key string, value, cursor int) {
	r.sql(fmt.Sprintf("INSERT INTO t VALUES (%s,%d,%d) ", key, value, cursor) +
		r.pick("ON CONFLICT (a,b) DO UPDATE SET", "ON DUPLICATE KEY UPDATE", "ON CONFLICT DO UPDATE SET") + fmt.Sprintf(" v=%d, u=%d", value, cursor))
}

func TestAnyKeysTiesAndStopsRebuildTheTable(t *testing.T) {
	on(t, everyEngine, func(b *bench) {
		kinds := []struct{ kind, values string }{
			{"bigint", "-9223372036854775807 -1 0 9 10"},
			{"varchar(9)", "'' 'a' 'B' 'a''' '10' '9'"},
			{b.pick("bytea", "varbinary(2)", "blob"), b.pick(`'' '\x00' '\x0000' '\xff'`, "X'' X'00' X'0000' X'ff'", "X'' X'00' X'0000' X'ff'")},
			{"double precision", "-1e300 0.1 0.30000000000000004 0.3"},
		}
		for seed := range uint64(6) {
			random := rand.New(rand.NewPCG(seed, 3))
			first, second, reconcile := kinds[random.IntN(len(kinds))], kinds[random.IntN(len(kinds))], seed%3 == 0
			b.Logf("seed %d", seed)
			b.sql("DROP TABLE IF EXISTS t", "CREATE TABLE t (a "+first.kind+" NOT NULL, b "+second.kind+" NOT NULL, v int, u int NOT NULL, PRIMARY KEY (a,b))", "CREATE INDEX i ON t (u,a,b)")
			r := b.newRig(1+random.IntN(5), reconcile)
			choose := func(values string) string {
				return strings.Fields(values)[random.IntN(len(strings.Fields(values)))]
			}
			// Writes tie, and fall behind the highest cursor, but not behind one whose overlap has passed.
			lowest, highest := 100, 100
			for range 8 {
				for range random.IntN(12) {
					highest += random.IntN(4) / 3
					r.upsert(choose(first.values)+","+choose(second.values), random.IntN(2), highest-random.IntN(min(highest-lowest, 1)+1))
				}
				if reconcile {
					b.sql("DELETE FROM t WHERE v=1 AND a="+choose(first.values), "UPDATE t SET v=1-v WHERE b="+choose(second.values))
				}
				err := r.attempt(1 + random.Int64N(400))
				if err == nil && random.IntN(2) == 0 {
					r.letTimePass()
					highest++
					lowest = highest
				} else if !errors.Is(err, capture.ErrBacklogFull) {
					dbtest.Must(b, err)
				}
			}
			dbtest.Must(b, r.attempt(1<<30))
			if strings.Contains(first.kind+second.kind, "double") || strings.Contains(first.kind+second.kind, b.pick("?", "varbinary", "blob")) {
				r.check("v", "u") // the test's own client spells these otherwise
			} else {
				r.check("a", "b", "v", "u")
			}
		}
	})
}

// TestPowerCuts cuts the power at every operation of a run that copies, follows, settles or deletes.
// Afterwards rows return to earlier values, which a ledger out of step with the journal would hold back or repeat.
func TestPowerCuts(t *testing.T) {
	t.Parallel()
	for _, reconcile := range []bool{false, true} {
		for _, stage := range []string{"copy", "follow"} {
			t.Run(fmt.Sprint(stage, "/reconcile=", reconcile), func(t *testing.T) {
				on(t, onlySQLite, func(b *bench) {
					b.sql("CREATE TABLE t (id integer PRIMARY KEY, v int, u int NOT NULL)", "CREATE INDEX i ON t (u,id)")
					for operations := 0; ; operations++ {
						if !b.cutPower(operations/2, operations%2 == 0, reconcile, stage == "copy") && operations%2 == 1 {
							if operations < 20 {
								b.Fatalf("a run took only %d operations", operations/2)
							}
							return
						}
					}
				})
			})
		}
	}
}

func (b *bench) cutPower(operations int, ledgerLags, reconcile, duringCopy bool) (wasCut bool) {
	r := b.newRig(2, reconcile)
	b.sql("DELETE FROM t", "INSERT INTO t VALUES (1,0,1),(2,0,2),(3,0,3),(4,0,4),(5,0,4)")
	if !duringCopy {
		dbtest.Must(b, r.attempt(1<<30))
		r.letTimePass()
		b.sql("INSERT INTO t VALUES (6,0,5),(7,0,5),(8,0,6)", "UPDATE t SET v=1, u=5 WHERE id=1")
		if reconcile {
			b.sql("DELETE FROM t WHERE id=2")
		}
	}
	r.fs.CutAfter(operations)
	err := r.attemptAsSet()
	if wasCut = errors.Is(err, crashfs.ErrCut); !wasCut {
		dbtest.Must(b, err)
	}
	r.fs = r.fs.Reboot(rand.New(rand.NewPCG(uint64(operations), 4)))
	if ledgerLags && r.ledger != nil {
		dbtest.Must(b, os.WriteFile(r.path("delivered.db"), r.ledger, 0o600))
	}
	for _, change := range []string{"UPDATE t SET v=0 WHERE id=1", "UPDATE t SET v=1 WHERE id=1"} {
		b.sql(change)
		dbtest.Must(b, r.attempt(1<<30))
		r.check("id", "v", "u")
	}
	return wasCut
}

// pauseForLong ends an attempt at its first event after that many bytes, and has the next begin after the overlap.
func (r *rig) pauseForLong(room int64) {
	r.Helper()
	if err := r.attempt(room); !errors.Is(err, capture.ErrBacklogFull) {
		r.Fatalf("want a pause, got %v", err)
	}
	r.letTimePass()
}

func TestAPauseRepeatsNoCopiedRowBeyondTheHead(t *testing.T) {
	t.Parallel()
	for name, cursor := range map[string]string{"tied": "5", "higher": "6"} {
		t.Run(name, func(t *testing.T) {
			on(t, everyEngine, func(b *bench) {
				b.sql("CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL)", "INSERT INTO t VALUES (1,1),(2,5),(3,2),(4,3)")
				r := b.newRig(2, false)
				r.pauseForLong(1)
				b.sql("UPDATE t SET u="+cursor+" WHERE id=3", "INSERT INTO t VALUES (9,7)")
				r.pauseForLong(1)
				dbtest.Must(b, r.attempt(1<<30))
				r.check("id", "u")
			})
		})
	}
}

func TestARowThatChangesBeforeItIsCopiedIsNotRepeated(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		b.sql("CREATE TABLE t (id int PRIMARY KEY, v int, u int NOT NULL)", "INSERT INTO t VALUES (1,0,1),(2,0,2),(3,0,3)")
		r := b.newRig(2, false)
		r.pauseForLong(1)
		b.sql("UPDATE t SET v=1 WHERE id=3")
		for range 3 { // the copy ends, its range settles, and the landmarks are looked up
			dbtest.Must(b, r.attempt(1<<30))
			r.letTimePass()
		}
		r.check("id", "v")
	})
}
