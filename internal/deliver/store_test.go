package deliver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/capture"
	"cdc/internal/destination"
)

// recorder is a destination that describes what it gets.
type recorder struct {
	got    []string
	refuse string // an event that it fails on
}

var errRefused = errors.New("refused")

func (r *recorder) Store(_ context.Context, batch *destination.Batch) error {
	var events []string
	for _, e := range batch.Events {
		text := fmt.Sprintf("%s %v %s %t %t %t %d %d %d %s %+v", e.ID, *e.Table, e.Operation, e.FullBefore, e.Snapshot, e.Streamed, e.CommitLSN, e.Ordinal, e.CommitTime, e.Cursor, e.Description)
		for _, row := range []destination.Row{e.KeyBefore, e.KeyAfter, e.Before, e.After} {
			text += fmt.Sprintf(" %v %v", row.Shape, row.Values)
		}
		events = append(events, text)
	}
	if r.refuse != "" && strings.Contains(strings.Join(events, ""), r.refuse) {
		return errRefused
	}
	r.got = append(r.got, events...)
	return nil
}

type settlingRecorder struct{ recorder }

func (r *settlingRecorder) Settle(context.Context) error {
	r.got = append(r.got, "settled")
	return nil
}

func (f *fixture) storeAll(to destination.Destination, batchEvents int) error {
	options := upTo(batchEvents)
	options.Consumer, options.Destination = capture.DefaultConsumer, to
	ended := make(chan struct{})
	close(ended)
	return New(f.capture, options).Run(f.t.Context(), ended)
}

func randomEvent(random *rand.Rand, tables []*codec.Table) *codec.Event {
	table := tables[random.IntN(len(tables))]
	row := func() []codec.Value {
		values := make([]codec.Value, len(table.Columns))
		for i := range values {
			texts := []string{"", "1", "é\"\n", "\xff\xfe", "2026-01-01 00:00:00+00"}
			values[i] = codec.Value{State: codec.Present, Text: []byte(texts[random.IntN(len(texts))])}
			if !slices.Contains(table.Key, i) && random.IntN(3) == 0 {
				values[i] = codec.Value{State: codec.State(random.IntN(2))}
			}
		}
		return values
	}
	e := &codec.Event{Table: table, Operation: codec.Operation(random.IntN(8)), Ordinal: random.Uint64N(100)}
	switch e.Operation {
	case codec.Insert, codec.Upsert:
		e.After, e.Snapshot = row(), random.IntN(2) == 0
	case codec.Update, codec.Delete:
		e.Before, e.KeyOnly = row(), table.Key != nil && random.IntN(2) == 0
		if e.Operation == codec.Update {
			e.After = row()
			if table.Key != nil && random.IntN(2) == 0 {
				e.Before = nil
			}
		}
	case codec.Schema:
		e.Description = []byte(`{"Key":["a"],"CopyFollows":true}`)
	default:
	}
	return e
}

func TestADestinationGetsTheSameFromTheJournalAsFromLines(t *testing.T) {
	columns := []codec.Column{{Name: "a", TypeID: 20, BaseID: 20}, {Name: "b\xff", TypeID: 25}, {Name: "c", TypeID: 1184, BaseID: 1184}}
	tables := []*codec.Table{{Name: "keyless", Columns: columns}, {Schema: "s", Name: "keyed", Columns: columns, Key: []int{1, 0}, Cursor: []int{2}}}
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	f.builder = codec.NewBuilder(codec.Origin{Source: codec.Source{Type: "x", ID: "1", Database: "d"}, CaptureUID: "uid"})
	for number := range uint64(300) {
		f.builder.AddRow(randomEvent(random, tables), number, number%2)
		f.builder.Begin(codec.Transaction{CommitLSN: number + 1, CommittedAt: int64(number)})
		f.builder.Add(randomEvent(random, tables))
		f.builder.End(number + 2)
		if number%50 == 49 {
			f.frame()
		}
	}
	batches, err := f.batches(upTo(70))
	var fromLines, fromJournal recorder
	f.must(err, batchline.Relay(t.Context(), strings.NewReader(printed(t, batches...)), io.Discard, 0, func(batch *destination.Batch) error {
		return fromLines.Store(t.Context(), batch)
	}))
	f.must(f.storeAll(&fromJournal, 70))
	if len(fromLines.got) != 600 || len(fromJournal.got) != 600 {
		t.Fatal(len(fromLines.got), len(fromJournal.got))
	}
	for i, want := range fromLines.got {
		if got := fromJournal.got[i]; got != want {
			t.Fatalf("event %d:\n got %s\nwant %s", i, got, want)
		}
	}
}

func TestNothingFollowsABatchThatTheDestinationRefuses(t *testing.T) {
	f := newFixture(t)
	f.frame(1, 1)
	f.builder.AddRow(&codec.Event{Table: &codec.Table{Name: "poison"}, Operation: codec.Truncate}, 1, 0)
	f.frame(1, 1)
	to := &settlingRecorder{recorder{refuse: "poison"}}
	if err := f.storeAll(to, 1); !errors.Is(err, errRefused) || len(to.got) != 2 {
		t.Fatal(err, to.got)
	}
	to.got, to.refuse = nil, ""
	if err := f.storeAll(to, 1); err != nil || len(to.got) != 4 || !strings.Contains(to.got[0], "poison") || to.got[3] != "settled" {
		t.Fatal(err, to.got)
	}
}

type storeFunc func() error

func (f storeFunc) Store(context.Context, *destination.Batch) error { return f() }

func TestAnAcknowledgementFollowsItsBatchAndLagsByOneAtMost(t *testing.T) {
	f := newFixture(t)
	for range 20 {
		f.frame(1, 1)
	}
	var stored uint64
	wantAcknowledged := func(lag uint64) error {
		progress, err := f.capture.Journal.Progress(capture.DefaultConsumer)
		if err == nil && (progress.Number > stored || progress.Number+lag < stored) {
			return fmt.Errorf("%d batches are stored, and %d acknowledged", stored, progress.Number)
		}
		return err
	}
	f.must(f.storeAll(storeFunc(func() error {
		defer func() { stored++ }()
		return wantAcknowledged(1)
	}), 1))
	if err := wantAcknowledged(0); err != nil || stored != 40 {
		t.Fatal(err, stored)
	}
}
