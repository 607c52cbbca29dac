package codec

import "encoding/binary"

// A frame's trail says where in the log each transaction and each change of it was found, in the order of their records.
// It ends the frame's origin, where the first release passes over it, so a frame is no newer for having one.

// trailWriter gathers the trail of the records in a Builder.
type trailWriter struct {
	data    []byte
	resumed bool // the first transaction began in an earlier frame

	open, openingSize int // where the open transaction starts in data, and how much precedes its first change
	commitLSN, last   uint64
}

func (t *trailWriter) begin(tx *Transaction) {
	t.open, t.commitLSN, t.last = len(t.data), tx.CommitLSN, tx.CommitLSN
	t.data = appendSized(binary.AppendVarint(t.data, int64(tx.PriorEnd-tx.CommitLSN)), tx.Binlog.File)
	if tx.Binlog.File != "" {
		t.data = binary.AppendUvarint(binary.AppendUvarint(t.data, uint64(tx.Binlog.ServerID)), uint64(tx.Binlog.Thread))
	}
	t.openingSize = len(t.data) - t.open
}

func (t *trailWriter) add(event *Event) {
	t.data = binary.AppendVarint(t.data, int64(event.LSN-t.last))
	t.data = binary.AppendUvarint(t.data, uint64(event.Row)<<1|uint64(flagIf(len(event.Refilled) > 0, 1)))
	if len(event.Refilled) > 0 {
		t.data = appendIndexes(t.data, event.Refilled)
	}
	t.last = event.LSN
}

// abort drops the open transaction.
func (t *trailWriter) abort() { t.data, t.resumed = t.data[:t.open], t.resumed && t.open > 0 }

// appendOrigin appends a frame's origin, which ends in the first length bytes of the trail.
func (t *trailWriter) appendOrigin(dst, origin []byte, length int) []byte {
	if length == 0 {
		return appendSized(dst, origin)
	}
	dst = append(binary.AppendUvarint(dst, uint64(len(origin)+1+length)), origin...)
	return append(append(dst, flagIf(t.resumed, 1)), t.data[:length]...)
}

// keep empties the trail but for a part of the open transaction.
func (t *trailWriter) keep(kept []byte) { t.data, t.open = append(shrunk(t.data), kept...), 0 }

// trailReader reads a trail beside its frame's records. A frame of the first release has none, and reads as zeros.
type trailReader struct {
	scanner
	present  bool
	resumed  bool
	last     uint64
	refilled []int
}

func newTrailReader(data []byte) trailReader {
	t := trailReader{scanner: scanner{rest: data}, present: len(data) > 0}
	t.resumed = t.present && t.uvarint() != 0
	return t
}

func (t *trailReader) begin(tx *group) {
	if !t.present {
		return
	}
	tx.resumed, t.resumed, t.last = t.resumed, false, tx.CommitLSN
	tx.PriorEnd, tx.Binlog.File = tx.CommitLSN+uint64(t.varint()), string(t.sized())
	if tx.Binlog.File != "" {
		tx.Binlog.ServerID, tx.Binlog.Thread = uint32(t.uvarint()), uint32(t.uvarint())
	}
}

// locate gives an event its LSN, and notes where the rest of its trail lies.
func (t *trailReader) locate(event *entry, width int) {
	if !t.present {
		return
	}
	t.last += uint64(t.varint())
	event.lsn = t.last
	if left, lead := len(t.rest), t.uvarint(); lead != 0 {
		event.trailLeft = uint32(left)
		if lead&1 != 0 {
			t.refilled = t.indexes(t.refilled[:0], width)
		}
	}
}

// readTrail gives a change what its trail holds beside the LSN.
func (r *Reader) readTrail(data []byte) {
	in := scanner{rest: data}
	lead := in.uvarint()
	r.change.Row = uint32(lead >> 1)
	if lead&1 != 0 {
		r.refilled = in.indexes(r.refilled[:0], len(r.change.Table.Columns))
		r.change.Refilled = r.refilled
	}
}
