// Package codec defines an event, its compact form in a frame, and the formats batch and rows. It does no I/O.
//
// A Builder packs events into frames, a Decoder checks a frame, a Reader reads it back as changes, and a Renderer prints those.
// A frame is self-contained: output is rendered from it alone, with no clock and no catalog,
// so a batch reads the same on every replay.
package codec

// Source says where events come from.
type Source struct {
	Type     string // postgresql, mysql or sqlite
	ID       string // the server's identity
	Database string
}

// Table describes rows. It must not change once an event has used it: a new shape is a new Table.
type Table struct {
	Schema  string
	Name    string
	Columns []Column
	Key     []int // indexes into Columns; empty for a table without a key
	Cursor  []int // the index of a polled table's cursor; empty if there is none

	Declared *Declaration // nil if the table is polled, or the first release stored it
}

// Column describes one value of a row.
type Column struct {
	Name   string
	TypeID uint32 // PostgreSQL's type OID, or the nearest one
	BaseID uint32 // the type behind any domains; for an array, that of its elements
	Array  bool
}

// State says whether a value is there.
type State byte

// The states of a value.
const (
	Null      State = iota
	Unchanged       // a TOAST value that the server did not send
	Present
)

// Value is one column of a row, as PostgreSQL's text.
type Value struct {
	State State
	Text  []byte
}

// Operation is what happened to a row.
type Operation byte

// The operations. Their numbers are stored in frames.
const (
	Insert Operation = iota
	Update
	Delete
	Upsert
	Truncate

	// These tell of a table and hold no row. Only a capture with --mirror has them.
	Schema    // the table's description
	CopyBegin // its rows follow, among live changes
	CopyEnd   // a row that was neither copied nor written since CopyBegin no longer exists

	Message // of pg_logical_emit_message; its Table has no name and no columns. Only a capture with --messages has them.
)

// IsNotice reports whether the operation tells of a table, and changes no row by itself.
func (o Operation) IsNotice() bool { return o >= Schema && o <= CopyEnd }

func (o Operation) String() string {
	return [...]string{"insert", "update", "delete", "upsert", "truncate", "schema", "copy-begin", "copy-end", "message"}[o]
}

// Event is one change. Before and After are nil, or hold a value for every column of Table.
type Event struct {
	Table     *Table
	Operation Operation
	Before    []Value
	After     []Value
	KeyOnly   bool   // of Before, only the key (and a polled row's cursor) means anything
	Snapshot  bool   // a row of a first copy
	Ordinal   uint64 // the place in its transaction; unused for messages, and for polled and copied rows

	// These are zero outside a transaction, and for a notice.
	LSN      uint64 // the change's own; on MySQL, where its event starts in the transaction's Binlog.File
	Row      uint32 // on MySQL, its place among the rows of that event
	Refilled []int  // the columns of After that the server sent as unchanged, and that were taken from Before

	Description []byte          // of a Schema event: a JSON object on one line
	Message     *LogicalMessage // of a Message event
}

// Size is the event's row data in bytes.
func (e *Event) Size() int {
	size := len(e.Description)
	if e.Message != nil {
		size += len(e.Message.Content)
	}
	for i := range e.Before {
		size += len(e.Before[i].Text)
	}
	for i := range e.After {
		size += len(e.After[i].Text)
	}
	return size
}
