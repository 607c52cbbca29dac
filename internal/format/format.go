// Package format is where the output formats are chosen, and where a new one goes: one file, and a line in formats.
//
// A format sees only codec.Change: no clock, catalog or journal, so a batch reads the same on every replay.
// The files of batch and rows are in codec, which exports them and so cannot import this package.
package format

import (
	"maps"
	"slices"

	"cdc/codec"
)

// Format prints batches: Open, then Append for each change, then Close. Each appends to dst and returns it,
// so that a caller can write a long batch in pieces. A Format is for one goroutine.
type Format interface {
	Open(dst []byte, heading codec.Heading) []byte
	Append(dst []byte, change *codec.Change) []byte
	Close(dst []byte) []byte
}

var formats = map[codec.Format]func() Format{
	codec.Batch: func() Format { return &codec.Renderer{Format: codec.Batch} },
	codec.Rows:  func() Format { return &codec.Renderer{Format: codec.Rows} },
	Diff:        func() Format { return &diff{} },
}

// Names lists the formats.
func Names() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(formats)) {
		names = append(names, string(name))
	}
	return names
}

// New returns the format of one of the Names.
func New(name codec.Format) Format { return formats[name]() }
