package apply

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// action is what a change does to its table.
type action byte

const (
	insert   action = iota // add set; if where is a key, replace the row that has it
	update                 // give set to the row at where
	remove                 // delete the row at where
	displace               // delete the row at where, to make way for the one at mover
	empty
)

// change is one write that an event calls for.
type change struct {
	action  action
	event   *batchline.Event
	table   *table
	binding *binding // of set, if that is a whole row
	set     []cell
	where   []cell
	mover   []cell
	keyless bool // where is a whole row, which several may equal; only one is changed
	needed  bool // it is a loss if there is no row at where
	missed  bool // the engine found none
}

func (c *change) likelyNew() bool {
	return c.keyless || c.event.Operation == codec.Insert || c.event.Snapshot
}

// found is told how many rows a statement for this change matched.
func (c *change) found(rows int64) { c.missed = c.needed && rows == 0 }

// plan turns the events that are new into changes. Its buffers serve one batch after another.
type plan struct {
	changes  []change
	cells    []cell
	runOfKey map[uint64]int // from a key's hash to the latest run that has it
	runs     int
	identity []byte
}

func (p *plan) reset() {
	clear(p.changes)
	clear(p.cells)
	clear(p.runOfKey)
	p.changes, p.cells = p.changes[:0], p.cells[:0]
}

func (p *plan) add(e *batchline.Event, r *route) error {
	t := r.table
	isNew, stale, err := t.admit(e, r.mapped)
	if err != nil || !isNew || !t.exists() {
		return err
	}
	switch stale {
	case everyRowHeld:
		p.changes = append(p.changes, change{action: empty, event: e, table: t})
	case plannedRows:
		p.changes = slices.DeleteFunc(p.changes, func(c change) bool {
			return c.action != empty && c.table == t && c.event.Table.Schema == e.Table.Schema && c.event.Table.Name == e.Table.Name
		})
	}
	if e.Operation == codec.Truncate {
		return nil
	}
	c := change{event: e, table: t, keyless: !e.Key().Exists()}
	if e.Operation != codec.Delete {
		if c.set, err = p.convert(t, e.After, false); err != nil {
			return err
		}
		if len(c.set) == 0 {
			return errors.New("it has no value that the table can be given")
		}
		if e.After.Complete() {
			c.binding = t.bindings[e.After.Shape]
		}
	}
	if c.keyless {
		return p.addKeyless(c)
	}
	return p.addKeyed(c)
}

// admit records an event in the table's progress.
func (t *table) admit(e *batchline.Event, mapped bool) (isNew bool, stale outdated, err error) {
	s, err := t.progress.advance(e)
	if s != nil && !mapped && !s.HasRows {
		if err := t.progress.checkMerge(e.Table); err != nil {
			return false, nothing, fault.New(fault.Usage, "%w", err).
				Hint("give it a table of its own, or name that one to merge them: --map %s", console.ShellWord(e.Table.String()+"=TABLE"))
		}
	}
	if s != nil {
		stale, err = t.progress.noteRows(s, e)
	}
	switch {
	case errors.Is(err, errNeverApplied):
		err = fault.New(fault.Destination, "%w", err).Hint("to apply it and all that follows, even what was applied before: %s", t.forgetProgress)
	case errors.Is(err, errCopiedTwice):
		err = fault.New(fault.Destination, "%w", err).
			Hint("to replace them: DELETE FROM %s; %s", t.quoted, t.forgetProgress).Hint("to keep them, run only the second statement")
	}
	return s != nil, stale, err
}

// checkTruncates refuses a batch that empties a merged table for only some of the tables that it holds.
func (t *table) checkTruncates() error {
	for _, s := range t.progress.Streams {
		if s.emptiedBy != nil {
			return blame(s.emptiedBy, fault.New(fault.Destination, "it would also remove the rows of %s from %s", name{s.Schema, s.Table}, t.name).
				Hint(`to keep them, delete the truncated table's rows yourself, and pass the batch through: jq -c --unbuffered '.Events |= map(select(.EventId != "%s"))'`, s.emptiedBy.ID).
				Hint("to remove them too: %s", t.forgetProgress))
		}
	}
	return nil
}

func (p *plan) addKeyless(c change) (err error) {
	if operation := c.event.Operation; operation == codec.Update || operation == codec.Delete {
		if c.where, err = p.convert(c.table, c.event.Before, false); err != nil {
			return err
		}
		if c.action, c.needed = update, true; operation == codec.Delete {
			c.action = remove
		}
		if len(c.where) == 0 {
			return errors.New("it has no value to find its row by")
		}
	}
	p.changes = append(p.changes, c)
	return nil
}

func (p *plan) addKeyed(c change) (err error) {
	e := c.event
	if c.where, err = p.convert(c.table, e.Key(), true); err != nil {
		return err
	}
	if e.Operation == codec.Delete {
		c.action = remove
		p.changes = append(p.changes, c)
		return nil
	}
	for _, part := range c.where {
		if !part.column.generated && !hasColumn(c.set, part.column) {
			return fault.New(fault.Refused, "its After lacks the key column %s", part.column.name).Hint("a filter must keep the key's columns")
		}
	}
	// A whole row is written whether or not the table has it. Any other needs the values that the table has.
	whole := c.binding != nil || e.Operation != codec.Update
	if moves := e.ChangesKey(); moves || !whole {
		edit := c
		edit.action, edit.needed = update, !whole
		if moves {
			if edit.where, err = p.convert(c.table, e.KeyBefore, true); err != nil {
				return err
			}
			// A row in the way is stale, unless the key is deferrable, which takes a full Before: then the update fails.
			if !e.FullBefore {
				p.changes = append(p.changes, change{action: displace, event: e, table: c.table, where: c.where, mover: edit.where})
			}
		}
		p.changes = append(p.changes, edit)
	}
	if whole {
		p.changes = append(p.changes, c)
	}
	return nil
}

// convert spells a row's values for their columns. It leaves out those that were not sent, or that the table computes.
func (p *plan) convert(t *table, row batchline.Row, isKey bool) ([]cell, error) {
	start := len(p.cells)
	for i, column := range t.bindings[row.Shape].columns {
		value := row.Values[i]
		switch {
		case value.State == codec.Unchanged, column.generated && !isKey:
		case value.State == codec.Null && isKey:
			return nil, fmt.Errorf("its key column %s is null, which identifies no row", column.name)
		case value.State == codec.Null && column.fillsNull:
			return nil, fmt.Errorf("column %s, of type %s, cannot hold a null: the server would make up a value", column.name, column.declared)
		case value.State == codec.Null:
			p.cells = append(p.cells, cell{column: column, form: asNull})
		default:
			converted, err := column.convert(value.Text, row.Shape.Columns[i].TypeID)
			if err != nil {
				return nil, fmt.Errorf("column %s, of type %s, cannot hold %.60q: %w", column.name, column.declared, value.Text, err)
			}
			p.cells = append(p.cells, converted)
		}
	}
	return p.cells[start:len(p.cells):len(p.cells)], nil
}

// runLength counts the leading changes that one statement can make.
func (p *plan) runLength(changes []change) int {
	first := &changes[0]
	if first.action == insert && first.binding != nil || first.action == remove && !first.keyless {
		p.runs++
		for i := range changes {
			c := &changes[i]
			if c.action != first.action || c.table != first.table || c.binding != first.binding || c.event.Key().Shape != first.event.Key().Shape {
				return i
			}
			if c.action == insert && !c.keyless {
				p.identity = c.event.Key().AppendIdentity(p.identity[:0])
				hash := xxhash.Sum64(p.identity)
				if p.runOfKey[hash] == p.runs {
					return i
				}
				p.runOfKey[hash] = p.runs
			}
		}
		return len(changes)
	}
	return 1
}
