// Package format is where the output formats are chosen, and where a new one goes: one file, and a line in formats.
//
// A format sees only codec.Change: no clock, catalog or journal, so a batch reads the same on every replay.
// The files of batch and rows are in codec, which exports them and so cannot import this package.
package format

import (
	"maps"
	"slices"

	"cdc/codec"
	"cdc/internal/fault"
)

// Format prints batches: Open, then Append for each change, then Close. Each appends to dst and returns it,
// so that a caller can write a long batch in pieces. A Format is for one goroutine.
type Format interface {
	Open(dst []byte, heading codec.Heading) []byte
	Append(dst []byte, change *codec.Change) []byte
	Close(dst []byte) []byte
}

// Checker is a format that cannot print every table. Delivery asks it before it hands out a batch, and may do so while another is printed.
type Checker interface {
	Check(origin *codec.Origin, table *codec.Table) error
}

// Failer is a format that cannot print every value. Once Err is not nil, nothing more is written and the batch stays pending.
type Failer interface{ Err() error }

// Undivided is a format whose readers rely on whole transactions, so that no batch of it ends inside one, however large.
type Undivided interface{ Undivided() }

// Spec is a format as a command line asks for it.
type Spec struct {
	Name    codec.Format
	Options []string // each NAME=VALUE
}

var formats = map[codec.Format]func(*Options) Format{
	codec.Batch: func(*Options) Format { return &codec.Renderer{Format: codec.Batch} },
	codec.Rows:  func(*Options) Format { return &codec.Renderer{Format: codec.Rows} },
	Wal2json:    newWal2json,
	Diff:        func(*Options) Format { return &diff{} },
	Debezium:    newDebezium,
}

// Names lists the formats.
func Names() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(formats)) {
		names = append(names, string(name))
	}
	return names
}

// New returns the format of one of the Names, or says what is wrong with its options.
func New(spec Spec) (Format, error) {
	options := ParseOptions(spec.Name, spec.Options)
	made := formats[spec.Name](options)
	return made, options.Err()
}

// NeedDeclared refuses a table that was stored without its types' names. One that has no columns needs none.
func NeedDeclared(name codec.Format, table *codec.Table) error {
	if table.Declared != nil || len(table.Columns) == 0 {
		return nil
	}
	return fault.New(fault.Usage, "--format %s needs the declared types of table %s, and the pending changes lack them: they were polled, or an earlier release stored them", name, table.Name).
		Hint("take those changes with --format batch or rows; what cdc listen stores from now on has the types")
}
