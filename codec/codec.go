// Package codec defines an event, its compact form in a frame, and the output formats. It does no I/O.
//
// A Builder packs events into frames, a Decoder checks a frame, a Reader reads it back as changes, and a Renderer prints it.
// A frame is self-contained: output is rendered from it alone, with no clock and no catalog, so a batch reads the same on every replay.
//
// The types are declared in internal/events, below the formats that use them.
package codec

import "cdc/internal/events"

type (
	// Source says where events come from.
	Source = events.Source
	// Origin is what all events of a frame have in common.
	Origin = events.Origin
	// Table describes rows. It must not change once an event has used it.
	Table = events.Table
	// Column describes one value of a row.
	Column = events.Column
	// State says whether a value is there.
	State = events.State
	// Value is one column of a row, as PostgreSQL's text.
	Value = events.Value
	// Operation is what happened to a row or a table.
	Operation = events.Operation
	// Event is one change, as a source gives it.
	Event = events.Event
	// Transaction is what is known of a transaction at its beginning.
	Transaction = events.Transaction

	// Builder packs events into frames.
	Builder = events.Builder
	// Decoder decodes frames.
	Decoder = events.Decoder
	// Frame is a decoded frame.
	Frame = events.Frame
	// Reader reads frames as changes.
	Reader = events.Reader
	// Change is an event as it reads back from a frame, with its place and its id.
	Change = events.Change
	// Place is where in the source a change was made.
	Place = events.Place
)

// The states of a value.
const (
	Null      = events.Null
	Unchanged = events.Unchanged // a TOAST value that the server did not send
	Present   = events.Present
)

// The operations. The last three are notices, which only a capture with --mirror has.
const (
	Insert    = events.Insert
	Update    = events.Update
	Delete    = events.Delete
	Upsert    = events.Upsert
	Truncate  = events.Truncate
	Schema    = events.Schema
	CopyBegin = events.CopyBegin
	CopyEnd   = events.CopyEnd
)

// ErrNewerFrame is in the chain of the error for a frame of a version that this release does not know.
var ErrNewerFrame = events.ErrNewerFrame

// NewBuilder returns an empty Builder.
func NewBuilder(origin Origin) *Builder { return events.NewBuilder(origin) }
