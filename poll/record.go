package poll

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"cdc/codec"
	"cdc/internal/capture"
)

// A long read commits this often. Each commit costs a few syncs, and a crash costs what came after the last.
const (
	commitEvery = 250 * time.Millisecond
	commitBytes = 8 << 20
)

// fingerprint tells versions of a row apart. Nulls do not count, so that a new, empty column changes no row.
func (p *poller) fingerprint(r row) uint64 {
	digest := binary.LittleEndian.AppendUint64(p.digest[:0], p.state.Salt)
	for i, name := range p.shape.nameHashes {
		if value := &r[i]; value.State == codec.Present {
			digest = append(binary.LittleEndian.AppendUint64(digest, uint64(name)<<32|uint64(len(value.Text))), value.Text...)
		}
	}
	p.digest = digest
	return xxhash.Sum64(digest)
}

// ledgerKey is valid until the next call.
func (p *poller) ledgerKey(r row) ([]byte, error) {
	p.key = p.key[:0]
	for _, t := range p.shape.byKey {
		if r[t.index].State != codec.Present {
			return nil, p.nullKey()
		}
		p.key = appendSized(p.key, r[t.index].Text)
	}
	return p.key, nil
}

// sighting is a row beside what the ledger knows of it.
type sighting struct {
	row         row
	key         []byte
	fingerprint uint64
	entry       entry
	known       bool
}

func (s *sighting) delivered() bool { return s.known && s.entry.fingerprint == s.fingerprint }

func (p *poller) sight(r row) (s sighting, err error) {
	s.row, s.fingerprint = r, p.fingerprint(r)
	if s.key, err = p.ledgerKey(r); err == nil {
		s.entry, s.known, err = p.ledger.get(s.key)
	}
	if s.known && p.run.comparison != nil {
		p.run.comparison.seen.add(s.entry.slot)
	}
	return s, err
}

// remember makes the row's version the last one delivered, until the span has settled.
func (p *poller) remember(s *sighting, span uint64) {
	if !s.known {
		s.entry.slot = p.state.Slots
		p.state.Slots++
	}
	if p.run.comparison != nil {
		p.run.comparison.seen.add(s.entry.slot)
	}
	p.ledger.put(s.key, entry{s.fingerprint, s.entry.slot, span, p.isDeleted(s.row)})
}

// offer delivers a row that lies in a span, or is about to, unless that version has gone out before.
func (p *poller) offer(r row, span uint64) error {
	s, err := p.sight(r)
	if err == nil && !s.delivered() {
		err = p.emit(r, false)
	}
	if err == nil && (!s.delivered() || s.entry.span != span) {
		p.remember(&s, span)
	}
	return err
}

// offerAgain delivers a row from behind the head, if that version has not gone out and is not among those copied.
func (p *poller) offerAgain(r row, copied []uint64) error {
	s, err := p.sight(r)
	if err != nil || s.delivered() {
		return err
	}
	if _, found := slices.BinarySearch(copied, s.fingerprint); found && !s.known {
		return nil
	}
	return p.deliverAgain(&s)
}

func (p *poller) deliverAgain(s *sighting) error {
	if err := p.emit(s.row, false); err != nil {
		return err
	}
	p.remember(s, max(s.entry.span, p.state.Filling))
	p.renewLandmark(s.row, s.fingerprint)
	return nil
}

// unsetFlags are the spellings of a soft-delete column, beside null and zero, that leave a row alive.
var unsetFlags = []string{"f", "false", "n", "no"}

func (p *poller) isDeleted(r row) bool {
	if p.shape.softDelete < 0 {
		return false
	}
	text := r[p.shape.softDelete].Text
	isZero := len(bytes.Trim(bytes.TrimPrefix(text, []byte(`\x`)), "0-:. ")) == 0
	return !isZero && !slices.ContainsFunc(unsetFlags, func(flag string) bool { return bytes.EqualFold(text, []byte(flag)) })
}

func (p *poller) emit(r row, snapshot bool) error {
	values := r[:len(p.shape.columns)]
	if p.isDeleted(r) {
		return p.add(&codec.Event{Table: p.shape.table, Operation: codec.Delete, Before: values, KeyOnly: true, Snapshot: snapshot})
	}
	return p.add(&codec.Event{Table: p.shape.table, Operation: codec.Upsert, After: values, Snapshot: snapshot})
}

func (p *poller) add(event *codec.Event) error {
	if err := p.pauseIfFull(); err != nil {
		return err
	}
	p.delivered++
	return p.recorder.AddRow(event)
}

// pauseIfFull pauses only before a page's first event: the state then covers all that has been added, and an idle poll is never paused.
func (p *poller) pauseIfFull() error {
	if p.roomChecked {
		return nil
	}
	full, err := p.recorder.Full()
	if err == nil && full {
		return cmp.Or(p.commit(), capture.ErrBacklogFull)
	}
	p.roomChecked = true
	return err
}

// endPage follows each page, once the state has moved past it.
func (p *poller) endPage() error {
	p.roomChecked = false
	firstRows := p.delivered > 0 && !p.hasCommittedRows // they wait for nothing
	if !firstRows && time.Since(p.committedAt) < commitEvery && p.recorder.Uncommitted() < commitBytes && !p.ledger.crowded() {
		return nil
	}
	return p.commit()
}

// commit stores the events, the state and the ledger's changes in the journal, and then the changes in the ledger.
func (p *poller) commit() error {
	changes := p.ledger.changes
	if len(changes) > 0 {
		p.state.Ledger.Commits++
	}
	encoded, err := p.state.encode()
	if err != nil {
		return err
	}
	if p.recorder.Uncommitted() > 0 || p.recorder.Restart() != "" || !bytes.Equal(encoded, p.stored) {
		if err := p.recorder.Commit(nil, slices.Concat(encoded, changes)); err != nil {
			return err
		}
		p.stored = encoded
	}
	if len(changes) > 0 {
		if err := p.ledger.store(p.state.Ledger); err != nil {
			return err
		}
	}
	p.committedAt, p.hasCommittedRows = time.Now(), p.delivered > 0
	p.report()
	return nil
}
