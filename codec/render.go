package codec

import "cdc/internal/format"

// Format is a way to print a batch.
type Format string

// The formats.
const (
	Batch Format = "batch" // one batch a line, values as exact text
	Rows  Format = "rows"  // one event a line, values as plain JSON
)

// Heading is what a batch says of itself.
type Heading = format.Heading

// Renderer prints batches: Open, then Event for each event, then Close.
type Renderer struct {
	Format Format

	reader Reader
	chosen Format
	format format.Format
}

// Open starts a batch.
func (r *Renderer) Open(dst []byte, heading Heading) []byte { return r.current().Open(dst, heading) }

// Event appends one event. laterEnd is where the frame's last transaction ends, if that is in a later frame.
func (r *Renderer) Event(dst []byte, frame *Frame, index int, laterEnd uint64) []byte {
	return r.current().Append(dst, r.reader.At(frame, index, laterEnd))
}

// Close ends a batch.
func (r *Renderer) Close(dst []byte) []byte {
	r.reader.Release()
	return r.current().Close(dst)
}

func (r *Renderer) current() format.Format {
	if r.format == nil || r.chosen != r.Format {
		r.chosen, r.format = r.Format, format.New(string(r.Format))
	}
	return r.format
}
