package poll

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"cdc/codec"
	"cdc/internal/scan"
	"cdc/poll/internal/ledger"
)

const (
	// stepRows is how many rows are handled between two chances to commit, however large a page is.
	stepRows = 1000
	// sweepEntries is how many of the ledger's entries make a page.
	sweepEntries = 1000
)

// sender turns one table's rows into events, and keeps its book: a version of a row goes out once.
type sender struct {
	shape  *shape
	state  *state
	memory *memory
	outbox *outbox
	book   ledger.Book

	seeds     []uint32
	oldValues [][]byte // for each column, what its rows held when it was added; nil if no column has such a value
	noted     int64    // the number of the commit that will confirm the table's look

	key, digest []byte
}

func newSender(shape *shape, state *state, memory *memory, outbox *outbox) *sender {
	s := &sender{shape: shape, state: state, memory: memory, outbox: outbox, book: shape.concealed(outbox.store.ledger.Book(state.Book)), seeds: shape.columnSeeds()}
	if state.Mirror != nil && len(state.Mirror.OldValues) > 0 && shape.identities != nil {
		s.oldValues = make([][]byte, len(s.seeds))
		for i, identity := range shape.identities {
			if text, has := state.Mirror.OldValues[identity]; has {
				s.oldValues[i] = append([]byte{}, text...)
			}
		}
	}
	return s
}

// fingerprint tells versions of a row apart. A column counts only where it differs from what it held
// when it was added, which is null for most, so that a new column changes no row.
func (s *sender) fingerprint(row scan.Row) uint64 {
	const nullLength, longValue = 1<<32 - 1, 64 << 10
	var running *xxhash.Digest // a long value is hashed where it lies, with the same result
	digest := binary.LittleEndian.AppendUint64(s.digest[:0], s.state.Salt)
	values := s.shape.masked(row)
	for i, seed := range s.seeds {
		value := &values[i]
		hasOldValue := s.oldValues != nil && s.oldValues[i] != nil
		switch {
		case value.State != codec.Present && hasOldValue:
			digest = binary.LittleEndian.AppendUint64(digest, uint64(seed)<<32|nullLength)
		case value.State != codec.Present || hasOldValue && bytes.Equal(value.Text, s.oldValues[i]):
		default:
			digest = binary.LittleEndian.AppendUint64(digest, uint64(seed)<<32|uint64(len(value.Text)))
			if len(value.Text) < longValue {
				digest = append(digest, value.Text...)
				continue
			}
			if running == nil {
				running = xxhash.New()
			}
			_, _ = running.Write(digest) // it never fails
			_, _ = running.Write(value.Text)
			digest = digest[:0]
		}
	}
	if s.digest = digest; running == nil {
		return xxhash.Sum64(digest)
	}
	_, _ = running.Write(digest)
	return running.Sum64()
}

// version is a row beside what the ledger knows of it.
type version struct {
	row         scan.Row
	key         []byte // the ledger's; valid until the next version is made
	fingerprint uint64
	entry       ledger.Entry
	known       bool
}

func (v *version) delivered() bool { return v.known && v.entry.Fingerprint == v.fingerprint }

// versionOf is for a row of which the ledger cannot know.
func (s *sender) versionOf(row scan.Row) version {
	s.key = s.key[:0]
	for i := range s.shape.rows.ByKey {
		s.key = ledger.AppendSized(s.key, row[s.shape.rows.ByKey[i].Index].Text)
	}
	return version{row: row, key: s.key, fingerprint: s.fingerprint(row)}
}

// lookUpDelivered asks the ledger about a row. A reconcile under way learns from that that the row exists.
func (s *sender) lookUpDelivered(row scan.Row) (v version, err error) {
	v = s.versionOf(row)
	if v.entry, v.known, err = s.book.Get(v.key); v.known {
		s.noteSeen(v.entry.Slot)
	}
	return v, err
}

func (s *sender) noteSeen(slot uint64) {
	if c := s.memory.comparison; c != nil {
		c.seen.Add(slot)
	}
}

// remember makes the row's version the last one delivered, until the span has settled.
func (s *sender) remember(v *version, span uint64) {
	if !v.known {
		v.entry.Slot = s.state.Slots
		s.state.Slots++
	}
	s.noteSeen(v.entry.Slot)
	s.book.Put(v.key, ledger.Entry{Fingerprint: v.fingerprint, Slot: v.entry.Slot, Span: span, Deleted: s.isDeleted(v.row)})
}

// offerNew delivers a row that lies in a span, or is about to, unless that version has gone out before.
func (s *sender) offerNew(row scan.Row, span uint64) error {
	v, err := s.lookUpDelivered(row)
	if err == nil && !v.delivered() {
		err = s.send(row, false)
	}
	if err == nil && (!v.delivered() || v.entry.Span != span) {
		s.remember(&v, span)
	}
	return err
}

// offerAgain delivers a row from behind the head, unless that version has gone out before.
func (s *sender) offerAgain(row scan.Row) error { return s.offerUnlessCopied(row, nil) }

// offerUnlessCopied is offerAgain for a row that may be in a chunk, whose fingerprints are given in order.
func (s *sender) offerUnlessCopied(row scan.Row, copied []uint64) error {
	v, err := s.lookUpDelivered(row)
	if err != nil || v.delivered() {
		return err
	}
	if _, found := slices.BinarySearch(copied, v.fingerprint); found && !v.known {
		return nil
	}
	return s.deliver(&v)
}

// sendAgain delivers a row whatever the ledger says.
func (s *sender) sendAgain(row scan.Row) error {
	v, err := s.lookUpDelivered(row)
	if err != nil {
		return err
	}
	return s.deliver(&v)
}

func (s *sender) deliver(v *version) error {
	if err := s.send(v.row, false); err != nil {
		return err
	}
	s.remember(v, max(v.entry.Span, s.state.Filling))
	s.state.renewLandmark(s.shape, v.row, v.fingerprint)
	return nil
}

// unsetFlags are the spellings of a soft-delete column, beside null and zero, that leave a row alive.
var unsetFlags = []string{"f", "false", "n", "no"}

// marksDeleted judges the text of a soft-delete column, which is nil for a null.
func marksDeleted(text []byte) bool {
	isZero := len(bytes.Trim(bytes.TrimPrefix(text, []byte(`\x`)), "0-:. ")) == 0
	return !isZero && !slices.ContainsFunc(unsetFlags, func(flag string) bool { return bytes.EqualFold(text, []byte(flag)) })
}

func (s *sender) isDeleted(row scan.Row) bool {
	return s.shape.softDelete >= 0 && marksDeleted(row[s.shape.softDelete].Text)
}

// send adds a row's event, and leaves the book alone.
func (s *sender) send(row scan.Row, snapshot bool) error {
	table, values := s.shape.rows.Event, s.shape.rows.Values(row)
	if s.isDeleted(row) {
		return s.add(&codec.Event{Table: table, Operation: codec.Delete, Before: values, KeyOnly: true, Snapshot: snapshot})
	}
	return s.add(&codec.Event{Table: table, Operation: codec.Upsert, After: values, Snapshot: snapshot})
}

// sendDelete delivers the delete of a row that is gone, and forgets it. The key has a text for each of its columns.
func (s *sender) sendDelete(key [][]byte) error {
	before := make([]codec.Value, len(s.shape.rows.Columns))
	for i, term := range s.shape.rows.ByKey {
		before[term.Index] = codec.Value{State: codec.Present, Text: key[i]}
	}
	if err := s.add(&codec.Event{Table: s.shape.rows.Event, Operation: codec.Delete, Before: before, KeyOnly: true}); err != nil {
		return err
	}
	s.book.Remove(ledgerKey(key))
	return nil
}

func ledgerKey(texts [][]byte) (key []byte) {
	for _, text := range texts {
		key = ledger.AppendSized(key, text)
	}
	return key
}

func (s *sender) add(event *codec.Event) error {
	if err := s.outbox.addRow(event); err != nil {
		return err
	}
	s.haveLookConfirmed()
	return nil
}

// haveLookConfirmed has the next commit check that the table is still as its rows were read, where that matters; see confirmSent.
func (s *sender) haveLookConfirmed() {
	if next := s.outbox.commits + 1; s.noted != next && (s.state.Mirror != nil || s.shape.method.excluded != nil || s.shape.rules != nil) {
		s.noted = next
		s.outbox.unconfirmed = append(s.outbox.unconfirmed, s.shape.look)
	}
}

// walk hands a walk's rows to visit in steps, after each of which the state may be committed.
func (s *sender) walk(ctx context.Context, walk *scan.Walk, deadline time.Time, visit func(*scan.Page) error) (done bool, err error) {
	return walk.Run(ctx, deadline, func(page *scan.Page) error {
		for step := range page.Parts(stepRows) {
			if err := s.refuseNullKeys(step); err != nil {
				return err
			}
			if err := visit(step); err != nil {
				return err
			}
			if err := s.outbox.endPage(); err != nil {
				return err
			}
		}
		return nil
	})
}

// walkRows hands all of a query's rows to visit.
func (s *sender) walkRows(ctx context.Context, q scan.Query, visit func(scan.Row) error) error {
	_, err := s.walk(ctx, s.shape.rows.Walk(q), time.Time{}, func(page *scan.Page) error { return page.EachRow(visit) })
	return err
}

// refuseNullKeys comes before a page's first event, so that the failure leaves no page half done.
func (s *sender) refuseNullKeys(page *scan.Page) error {
	for _, term := range s.shape.rows.ByKey {
		for i := range page.Len() {
			if page.Row(i)[term.Index].State != codec.Present {
				return s.shape.nullKey()
			}
		}
	}
	return nil
}

// forget removes the entries that no span above the settled one needs.
func (s *sender) forget(ctx context.Context, settled uint64) (err error) {
	if s.state.Complete {
		return nil
	}
	for from := []byte{}; from != nil; {
		from, err = s.book.Sweep(from, sweepEntries, func(key []byte, entry ledger.Entry) {
			if entry.Span <= settled {
				s.book.Remove(key)
			}
		})
		if err == nil {
			err = s.outbox.endPage()
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	s.outbox.mayShrink = true
	return nil
}
