package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/format"
)

// written is what a test knows of a change that it has stored.
type written struct {
	number, transaction int
	table, id           string
	at                  time.Time
}

// past is a capture of some segments, whose source's clock is off by a given time.
type past struct {
	t       *testing.T
	dir     string
	capture *capture.Capture
	changes []written
	said    bytes.Buffer
}

func (p *past) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// record makes a past of what write stores.
func record(t *testing.T, write func(*past, *capture.Recorder)) *past {
	p := &past{t: t, dir: t.TempDir()}
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&p.said, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })

	settings := capture.Settings{MaxBacklog: 1 << 30, Slot: "s", RetainSize: 1 << 30}
	runner, err := capture.Acquire(t.Context(), capture.Request{Dir: p.dir, Name: "c", Command: capture.Listen, Settings: settings, Consumers: []string{"default"}})
	p.must(err)
	recorder := runner.NewRecorder(true, func() {})
	p.must(recorder.Bind(capture.Binding{Source: codec.Source{Type: "postgresql"}}, settings))
	write(p, recorder)
	p.must(fault.Join(recorder.Commit(nil, nil), recorder.Close(), runner.Close()))
	p.capture = runner.Capture
	return p
}

func newPast(t *testing.T, skew time.Duration) *past {
	return record(t, func(p *past, recorder *capture.Recorder) { p.writeTransactions(recorder, skew) })
}

func (p *past) writeTransactions(recorder *capture.Recorder, skew time.Duration) {
	var tables []*codec.Table
	for _, name := range []string{"a", "b"} {
		tables = append(tables, &codec.Table{Schema: "public", Name: name, Key: []int{1}, Columns: []codec.Column{{Name: "n"}, {Name: "id"}, {Name: "filler"}}})
	}
	random, filler := rand.New(rand.NewPCG(1, 2)), bytes.Repeat([]byte("f"), 5000)
	for transaction := 1; transaction <= 900; transaction++ {
		// Commit times are a little out of order, as a server's are.
		at := time.Now().Add(skew - time.Duration(random.IntN(300))*time.Microsecond).Truncate(time.Microsecond)
		rows := 1 + random.IntN(5)
		if transaction%450 == 225 {
			p.must(recorder.Commit(nil, nil))
			rows = 1800 // more than two segments
		}
		recorder.Begin(codec.Transaction{CommitLSN: uint64(10 * transaction), CommittedAt: at.UnixMicro(), XID: uint32(transaction)})
		if rows > 5 {
			recorder.Spool()
		}
		for row := range rows {
			table := tables[random.IntN(2)]
			change := written{len(p.changes), transaction, table.Name, strconv.Itoa(random.IntN(150)), at}
			p.changes = append(p.changes, change)
			_, err := recorder.Add(&codec.Event{Table: table, Ordinal: uint64(row), After: []codec.Value{
				{State: codec.Present, Text: []byte(strconv.Itoa(change.number))}, {State: codec.Present, Text: []byte(change.id)}, {State: codec.Present, Text: filler},
			}})
			p.must(err)
		}
		p.must(recorder.End(uint64(10*transaction + 1)))
		if random.IntN(5) == 0 {
			p.must(recorder.Commit(nil, nil))
		}
	}
}

// outline is a format that shows each change's number, and where the transactions open and close.
type outline struct{ onChange func() }

func (outline) Open(dst []byte, _ codec.Heading) []byte { return dst }
func (outline) Close(dst []byte) []byte                 { return dst }

func (o outline) Append(dst []byte, change *codec.Change) []byte {
	if o.onChange != nil {
		o.onChange()
	}
	return fmt.Appendf(dst, "%s %v %v %d\n", change.After[0].Text, change.Opens, change.Closes, change.Place.EndLSN)
}

func outlineOf(changes []written) string {
	var text strings.Builder
	for i, change := range changes {
		opens, closes := i == 0 || changes[i-1].transaction != change.transaction, i == len(changes)-1 || changes[i+1].transaction != change.transaction
		fmt.Fprintf(&text, "%d %v %v %d\n", change.number, opens, closes, 10*change.transaction+1)
	}
	return text.String()
}

func (p *past) log(query Query, as format.Format) (string, error) {
	var out strings.Builder
	p.said.Reset()
	err := Log(p.t.Context(), &out, LogOptions{Dir: p.dir, Name: "c", Query: query, Format: as})
	return out.String(), err
}

func (p *past) segments() []string {
	paths, err := filepath.Glob(filepath.Join(p.dir, "c", "log", "*.seg"))
	p.must(err)
	return paths
}

func (p *past) saidGone() bool { return strings.Contains(p.said.String(), "older changes are gone") }

func TestASearchFindsAllThatItAsksForOrSaysThatSomeIsGone(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		p, random := newPast(t, skew), rand.New(rand.NewPCG(3, 4))
		for round := range 40 {
			// In the second half, the journal begins inside the first large transaction.
			if round == 20 {
				p.must(os.Remove(p.segments()[0]))
			}
			var query Query
			if random.IntN(4) > 0 {
				query.Since = p.changes[random.IntN(len(p.changes))].at
			}
			if until := p.changes[random.IntN(len(p.changes))].at; random.IntN(2) == 0 && until.After(query.Since) {
				query.Until = until
			}
			if random.IntN(2) == 0 {
				query.Tables = []string{"A"}
			}
			if random.IntN(2) == 0 {
				query.IDs = []string{strconv.Itoa(random.IntN(150))}
			}
			asked := slices.DeleteFunc(slices.Clone(p.changes), func(change written) bool {
				return change.at.Before(query.Since) || !query.Until.IsZero() && change.at.After(query.Until) ||
					query.Tables != nil && change.table != "a" || query.IDs != nil && change.id != query.IDs[0]
			})
			kept := slices.DeleteFunc(slices.Clone(asked), func(change written) bool { return round >= 20 && change.transaction <= 225 })
			got, err := p.log(query, outline{})
			if p.must(err); got != outlineOf(kept) {
				t.Fatalf("clock off by %s, %+v: got\n%.500s\nwant\n%.500s", skew, query, got, outlineOf(kept))
			}
			surelyWhole := round < 20 || query.Since.After(p.changes[len(p.changes)/2].at)
			if len(kept) < len(asked) && !p.saidGone() || surelyWhole && p.saidGone() {
				t.Fatalf("clock off by %s, %+v: %d of %d changes, and %q", skew, query, len(kept), len(asked), &p.said)
			}
		}

		for range 10 {
			from := p.changes[len(p.changes)/2+random.IntN(len(p.changes)/2)].at
			head, err := p.capture.Journal.Head()
			p.must(err)
			point, err := findStart(p.capture, head, from)
			want := slices.IndexFunc(p.changes, func(change written) bool { return !change.at.Before(from) })
			if p.must(err); point.Event != uint64(want) {
				t.Fatalf("clock off by %s: a consumer starts at event %d, want %d", skew, point.Event, want)
			}
		}
	}
}

func TestLogNeverPassesOverAHoleInSilence(t *testing.T) {
	p := newPast(t, 0)
	last := fmt.Sprintf("\n%d ", len(p.changes)-1)

	batches, err := p.log(Query{IDs: []string{"7"}}, &codec.Renderer{Format: codec.Batch})
	p.must(err)
	var partial []bool
	for line := range strings.Lines(batches) {
		var batch struct{ Partial bool }
		p.must(json.Unmarshal([]byte(line), &batch))
		partial = append(partial, batch.Partial)
	}
	if !slices.Contains(partial, true) || partial[len(partial)-1] {
		t.Fatal("partial batches:", partial)
	}

	damaged := p.segments()[3]
	content, err := os.ReadFile(damaged)
	p.must(err)
	content[len(content)/2] ^= 1
	p.must(os.WriteFile(damaged, content, 0o600))
	if got, err := p.log(Query{}, outline{}); fault.StatusOf(err) != fault.Continuity || !strings.Contains(err.Error(), damaged) || !strings.Contains(got, last) {
		t.Fatal("past damage:", err)
	}
	if got, err := p.log(Query{Since: p.changes[len(p.changes)-20].at}, outline{}); err != nil || !strings.Contains(got, last) {
		t.Fatal("after damage:", err)
	}

	doomed := p.segments()[:4]
	_, err = p.log(Query{}, outline{onChange: func() {
		for ; len(doomed) > 0; doomed = doomed[1:] {
			p.must(os.Remove(doomed[0]))
		}
	}})
	if fault.StatusOf(err) != fault.Continuity || !strings.Contains(err.Error(), "trimmed while log was reading") {
		t.Fatal("overtaken by trimming:", err)
	}
}

func TestACopyHidesNoCommitOfASourceWhoseClockIsAhead(t *testing.T) {
	table := &codec.Table{Schema: "public", Name: "a", Key: []int{0}, Columns: []codec.Column{{Name: "n"}, {Name: "filler"}}}
	const copied = 200 // rows, which fill four segments
	filler := bytes.Repeat([]byte("f"), 90_000)
	row := func(name string) *codec.Event {
		return &codec.Event{Table: table, After: []codec.Value{{State: codec.Present, Text: []byte(name)}, {State: codec.Present, Text: filler}}}
	}
	since := time.Now().Add(time.Hour).Truncate(time.Microsecond)
	p := record(t, func(p *past, recorder *capture.Recorder) {
		for n := range 2*copied + 1 {
			if n != copied {
				p.must(recorder.AddRow(row("copied")))
				continue
			}
			recorder.Begin(codec.Transaction{CommitLSN: 10, CommittedAt: since.UnixMicro()})
			_, err := recorder.Add(row("committed"))
			p.must(fault.Join(err, recorder.End(11)))
		}
	})
	if got, err := p.log(Query{Since: since}, outline{}); err != nil || got != "committed true true 11\n" {
		t.Fatalf("log printed %q: %v", got, err)
	}
	head, err := p.capture.Journal.Head()
	p.must(err)
	if point, err := findStart(p.capture, head, since); err != nil || point.Event != copied {
		t.Fatalf("a consumer starts at event %d, want %d: %v", point.Event, copied, err)
	}
	k, err := open(p.capture, head)
	p.must(err)
	if offset, _ := k.seek(since.UnixMicro()); offset < k.segments[2] {
		t.Fatalf("the search begins at %d, and so reads the first copy", offset)
	}
}
