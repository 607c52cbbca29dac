package codec

import (
	"time"
)

// Format is a way to print a batch.
type Format string

// The formats.
const (
	Batch Format = "batch" // one batch a line, values as exact text
	Rows  Format = "rows"  // one event a line, values as plain JSON
)

// Heading is what a batch says of itself.
type Heading struct {
	CaptureID string
	BatchID   string
	Receipt   string
	Partial   bool
}

// Renderer prints batches: Open, then Append or Event for each event, then Close.
type Renderer struct {
	Format Format

	// Drain, if set, keeps a long value from being held a second time. It is called in the middle of an event
	// with all the text so far, and returns an empty buffer for what follows.
	Drain func(text []byte) []byte

	reader Reader
	batch  batchFormat
	rows   rowsFormat
}

// Open starts a batch.
func (r *Renderer) Open(dst []byte, heading Heading) []byte {
	if r.Format == Rows {
		return dst
	}
	return r.batch.open(dst, heading)
}

// Append appends one change.
func (r *Renderer) Append(dst []byte, change *Change) []byte {
	if r.Format == Rows {
		return r.rows.append(dst, change, r.Drain)
	}
	return r.batch.append(dst, change, r.Drain)
}

// Event appends one event of a frame. laterEnd is where the frame's last transaction ends, if that is in a later frame.
func (r *Renderer) Event(dst []byte, frame *Frame, index int, laterEnd uint64) []byte {
	return r.Append(dst, r.reader.at(frame, index, laterEnd))
}

// Close ends a batch.
func (r *Renderer) Close(dst []byte) []byte {
	r.reader.release()
	if r.Format == Rows {
		return dst
	}
	return append(dst, "]}\n"...)
}

// appendTimestamp gives the commit time as JSON.
func appendTimestamp(dst []byte, change *Change) []byte {
	if !change.committed() {
		return append(dst, "null"...)
	}
	dst = time.UnixMicro(change.Place.Transaction.CommittedAt).UTC().AppendFormat(append(dst, '"'), "2006-01-02T15:04:05.000000")
	return append(dst, `Z"`...)
}

// closeEvent adds the fields that most events lack, and the closing brace.
func closeEvent(dst []byte, change *Change) []byte {
	if change.Description != nil {
		dst = append(append(dst, `,"Description":`...), change.Description...)
	}
	if change.Message != nil {
		dst = change.Message.appendJSON(append(dst, `,"Message":`...))
	}
	if change.Snapshot {
		dst = append(dst, `,"Snapshot":true`...)
	}
	return append(dst, '}')
}
