package poll

import (
	"fmt"
	"maps"
	"strings"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/schema"
)

// A mirror tells its consumer of each table's shape, and brackets each copy:
//
//	schema (CopyFollows)   copy-begin   rows…   copy-end   changes…   schema   changes…
//
// The consumer applies a bracket to an empty table, so the table's book is emptied with it. From then on
// the book holds exactly what the consumer has, and a reconcile mends whatever else could have gone unseen.

// adoptInMirror sends the notice that a new shape calls for.
func (f *follower) adoptInMirror(restart capture.Restart) error {
	state, now := f.state, f.shape.asSent()
	old := state.Look
	if state.Mirror == nil {
		old = nil // the consumer has never been told of the table
	}
	change := f.compareLooks(old, now)
	reason := change.CopyBecause
	switch {
	case reason != "":
	case restart != "":
		reason = "the capture was reset"
	case state.Basis != f.shape.basis():
		reason = "its key or its cursor has changed"
	}
	if old == nil {
		reason = ""
	} else if reason != "" {
		console.Note(fmt.Sprintf("copying %s again, since %s", f.shape.name(), reason))
	}
	if old == nil || reason != "" {
		if err := f.orderBracket(reason); err != nil {
			return err
		}
	}
	state.Look = now
	if old != nil && reason == "" {
		if state.Filtered != f.shape.look.filtered || state.Inherited != f.shape.inherited() {
			f.compareSoon()
		}
		if !change.Reshaped {
			return nil
		}
		f.noteOldValues(change.Description)
		f.compareSoon()
	}
	return f.describe(change.Description)
}

// noteOldValues keeps the value that a consumer gives to an added column in the rows that it has. Those rows then count as delivered.
func (f *follower) noteOldValues(described schema.Description) {
	if f.isBracketOwed() {
		return // no row has gone out
	}
	values := maps.Clone(f.state.Mirror.OldValues)
	for _, column := range described.Columns {
		if column.OldValue == nil {
			continue
		}
		if values == nil {
			values = map[int]string{}
		}
		values[column.Identity] = *column.OldValue
	}
	f.state.Mirror.OldValues = values
}

func (f *follower) isBracketOwed() bool { return f.state.Owed != nil && f.state.Owed.Snapshot }

func (f *follower) orderBracket(reason string) error {
	err := f.startAfresh(copyOrder{Snapshot: true, Reason: reason})
	f.state.Mirror, f.state.Stale = &mirrored{}, ""
	return err
}

// mirrorAgain orders a fresh copy of a table whose shape has not changed.
func (f *follower) mirrorAgain(reason string) error {
	if err := f.orderBracket(reason); err != nil {
		return err
	}
	f.assemble(f.shape)
	return nil
}

// beginBracket opens a copy. A schema event that promises it comes first, unless that was the last notice.
func (f *follower) beginBracket() error {
	if !f.state.Mirror.Announced {
		described := f.state.Look.Description
		described.CopyFollows = true
		if err := sendSchema(f.env.outbox, f.shape.rows.Event, described); err != nil {
			return err
		}
	}
	f.state.Mirror.Announced = false
	return f.notify(codec.CopyBegin)
}

func (f *follower) describe(described schema.Description) error {
	described.CopyFollows = f.isBracketOwed()
	f.state.Mirror.Announced = described.CopyFollows
	f.warnOfUntypedColumns(described)
	return sendSchema(f.env.outbox, f.shape.rows.Event, described)
}

// An event has a value's text and its column's type. Where the column has no type, nothing says what kind the value was.
func (f *follower) warnOfUntypedColumns(described schema.Description) {
	for _, column := range described.Columns {
		if f.env.engine.traits().mixesKinds && (column.Type == "" || strings.EqualFold(column.Type, "ANY")) {
			f.env.warnings.Once(fmt.Sprintf("column %s of %s has no type, so a copy holds its values as text: a number as its digits, a blob as hex", column.Name, f.shape.name()))
		}
	}
}

func (f *follower) notify(operation codec.Operation) error {
	return f.env.outbox.addAtOnce(&codec.Event{Table: f.shape.rows.Event, Operation: operation})
}

// sendGone tells the consumer that a table is no longer captured.
func sendGone(out *outbox, last *state) error {
	described := last.Look.Description
	described.Gone = true
	return sendSchema(out, &codec.Table{Schema: last.Look.Name.Schema, Name: last.Look.Name.Name}, described)
}

func sendSchema(out *outbox, table *codec.Table, described schema.Description) error {
	text, err := json.MarshalWithOption(described, json.DisableHTMLEscape())
	if err != nil {
		return out.fail(err)
	}
	return out.addAtOnce(&codec.Event{Table: table, Operation: codec.Schema, Description: text})
}
