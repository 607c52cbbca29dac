package deliver

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/vfs"
	"cdc/journal"
)

var table = &codec.Table{Name: "t", Columns: []codec.Column{{Name: "v"}}}

// fixture is a journal that a test fills a frame at a time.
type fixture struct {
	t       *testing.T
	capture *capture.Capture
	writer  *journal.Writer
	builder *codec.Builder
	lsn     uint64
}

func newFixture(t *testing.T) *fixture {
	dir := t.TempDir()
	f := &fixture{t: t, capture: &capture.Capture{Name: "c", Path: dir, Journal: journal.Open(vfs.Disk, dir)}, builder: codec.NewBuilder(codec.Origin{})}
	f.must(journal.Create(vfs.Disk, dir))
	writer, err := f.capture.Journal.NewWriter()
	f.must(err)
	f.writer = writer
	t.Cleanup(func() { f.must(writer.Close()) })
	return f
}

func (f *fixture) must(errs ...error) {
	f.t.Helper()
	if err := errors.Join(errs...); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) add(rows int) {
	for range rows {
		f.builder.Add(&codec.Event{Table: table, After: []codec.Value{{State: codec.Present, Text: []byte("0123456789")}}})
	}
}

func (f *fixture) append(payload []byte, events int, continues bool) {
	f.must(f.writer.Append(journal.Frame{Events: uint32(events), Position: journal.Position{LSN: f.lsn}, Continues: continues, Payload: payload}))
}

func (f *fixture) commit() { f.must(f.writer.Commit(journal.Position{LSN: f.lsn}, nil, nil)) }

// frame commits a frame of transactions with that many rows each. The nth of the journal ends at LSN n.
func (f *fixture) frame(sizes ...int) {
	for _, rows := range sizes {
		f.lsn++
		f.builder.Begin(codec.Transaction{})
		f.add(rows)
		f.builder.End(f.lsn)
	}
	payload, events := f.builder.Take()
	f.append(payload, events, false)
	f.commit()
}

// large commits one transaction that spans two frames.
func (f *fixture) large(rowsInEach int) {
	f.builder.Begin(codec.Transaction{})
	f.builder.MarkLarge()
	f.add(rowsInEach)
	payload, events := f.builder.TakePart()
	f.append(payload, events, true)
	f.add(rowsInEach)
	f.lsn++
	f.builder.End(f.lsn)
	f.frame()
}

// batches opens a delivery as a new run would, and takes all that it hands out.
func (f *fixture) batches(options Options) (batches []*batch, err error) {
	options.Consumer = capture.DefaultConsumer
	d := New(f.capture, options)
	f.must(d.open())
	defer d.close()
	for {
		_, err := d.refresh()
		f.must(err)
		b, err := d.next(f.writer.Head(), true)
		if b == nil {
			return batches, err
		}
		batches = append(batches, b)
	}
}

func (f *fixture) wantSizes(options Options, want ...int) []*batch {
	f.t.Helper()
	batches, err := f.batches(options)
	f.must(err)
	var got []int
	for _, b := range batches {
		got = append(got, b.events())
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("batches of %v, want %v", got, want)
	}
	return batches
}

func upTo(events int) Options { return Options{BatchEvents: events, BatchBytes: math.MaxInt64} }

func printed(t *testing.T, batches ...*batch) string {
	var out bytes.Buffer
	for _, b := range batches {
		if err := (&printer{format: &codec.Renderer{Format: codec.Batch}}).print(&out, b); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func TestBatchesSpanFramesAndKeepTransactionsWhole(t *testing.T) {
	for _, options := range []Options{upTo(5), {BatchEvents: 1000, BatchBytes: 50}} {
		f := newFixture(t)
		f.frame(2, 1)
		f.frame(2, 3, 7)
		f.frame(1)
		f.wantSizes(options, 5, 3, 7, 1)
	}
}

func TestAReceiptRecallsItsBatchUntilThatIsAcknowledged(t *testing.T) {
	f := newFixture(t)
	f.frame(2, 3)
	second := f.wantSizes(upTo(2), 2, 3)[1]
	recaller := &Recaller{capture: f.capture, gatherer: newGatherer(f.capture.Journal, nil)}
	defer recaller.Close()
	changes, err := recaller.Changes(second.heading.Receipt, nil)
	f.must(err)
	renderer := codec.Renderer{Format: codec.Batch}
	line := renderer.Open(nil, second.heading)
	for change := range changes {
		line = renderer.Append(line, change)
	}
	if got := string(renderer.Close(line)); got != printed(t, second) {
		t.Errorf("recalled %s", got)
	}
	f.must(f.capture.Journal.Acknowledge(capture.DefaultConsumer, 2, true))
	for from, want := range map[*Recaller]string{recaller: "has been acknowledged", NewRecaller(t.TempDir()): "the receipt names"} {
		if _, err := from.Changes(second.heading.Receipt, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAReplayHasTheSameBytesWhateverTheSize(t *testing.T) {
	f := newFixture(t)
	f.frame(1, 1, 1)
	f.large(2)
	first := printed(t, f.wantSizes(upTo(2), 2, 2, 2, 1)...)
	if again := printed(t, f.wantSizes(upTo(100), 2, 2, 2, 1)...); again != first {
		t.Fatalf("%s\ncame back as\n%s", first, again)
	}
}

func TestOnlyTheLastPartOfALargeTransactionConfirmsIt(t *testing.T) {
	f := newFixture(t)
	f.frame(1)
	f.large(3)
	batches := f.wantSizes(upTo(3), 3, 3, 1)
	for i, want := range []uint64{1, 1, 2} {
		if b := batches[i]; b.cut.Position.LSN != want || b.heading.Partial != (want == 1) {
			t.Errorf("batch %d confirms %d, and Partial is %t", i, b.cut.Position.LSN, b.heading.Partial)
		}
	}
	if got := strings.Count(printed(t, batches...), `"EndLsn":"0/2"`); got != 6 {
		t.Errorf("%d of 6 events know where their transaction ends", got)
	}
}

func TestAFullWindowHoldsBatchesBack(t *testing.T) {
	f := newFixture(t)
	f.frame(1, 2, 3, 4)
	options := upTo(1)
	options.Window = 2
	f.wantSizes(options, 1, 2)
	f.must(f.capture.Journal.Acknowledge(capture.DefaultConsumer, 1, false))
	f.wantSizes(options, 2, 3)
}

func TestABadFrameStopsDeliveryAfterWhatPrecedesIt(t *testing.T) {
	for version, want := range map[byte]struct {
		status fault.Status
		text   string
	}{1: {fault.Continuity, "damaged"}, 99: {fault.Usage, "made by a newer cdc"}} {
		f := newFixture(t)
		f.frame(2)
		f.append([]byte{version, 0xff}, 1, false)
		f.commit()
		batches, err := f.batches(upTo(100))
		if len(batches) != 1 || batches[0].events() != 2 || fault.StatusOf(err) != want.status || !strings.Contains(err.Error(), want.text) {
			t.Errorf("version %d: %d batches, then %v", version, len(batches), err)
		}
	}
}

func TestSlicesOfABatchAddUpToIt(t *testing.T) {
	f := newFixture(t)
	f.frame(2, 1)
	f.large(2)
	f.frame(3)
	whole := f.wantSizes(upTo(100), 10)[0]
	var sizes []int
	var events string
	var split func(b *batch)
	split = func(b *batch) {
		if middle := b.middle(); middle > 0 {
			split(b.slice(0, middle, whole.heading))
			split(b.slice(middle, b.events(), whole.heading))
			return
		}
		_, list, _ := strings.Cut(printed(t, b), `"Events":[`)
		sizes, events = append(sizes, b.events()), events+","+strings.TrimSuffix(list, "]}\n")
	}
	split(whole)
	if !slices.Equal(sizes, []int{2, 1, 4, 3}) || !strings.HasSuffix(printed(t, whole), "["+events[1:]+"]}\n") {
		t.Fatal(sizes, events)
	}
}
