package apply

import (
	"cmp"
	"errors"
	"fmt"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// plan turns events into changes. Its buffers serve one stretch of events after another.
type plan struct {
	designer engine.Designer // for hints
	changes  []engine.Change
	tables   []*table // of each change
	cells    []engine.Cell
}

func (p *plan) reset() {
	clear(p.changes)
	clear(p.cells)
	p.rewind()
}

// rewind is reset for a plan that is about to be filled again.
func (p *plan) rewind() {
	p.changes, p.tables, p.cells = p.changes[:0], p.tables[:0], p.cells[:0]
}

func (p *plan) append(t *table, c engine.Change) {
	p.changes, p.tables = append(p.changes, c), append(p.tables, t)
}

func (p *plan) add(a admitted) (err error) {
	e, t := a.event, a.table
	written, _ := t.written()
	if a.empties {
		p.append(t, engine.Change{Action: engine.Empty, Event: e, Table: written})
		return nil
	}
	c := engine.Change{Event: e, Table: written, Keyless: !e.Key().Exists(), Appends: t.isLoading()}
	if e.Operation != codec.Delete {
		if c.Set, err = p.convert(t, e.After, false); err != nil {
			return err
		}
		if len(c.Set) == 0 {
			return errors.New("it has no value that the table can be given")
		}
		c.Whole = e.After.Complete()
	}
	if c.Keyless {
		return p.addKeyless(t, c)
	}
	return p.addKeyed(t, c)
}

func (p *plan) addKeyless(t *table, c engine.Change) (err error) {
	if operation := c.Event.Operation; operation == codec.Update || operation == codec.Delete {
		if c.Where, err = p.convert(t, c.Event.Before, false); err != nil {
			return err
		}
		if len(c.Where) == 0 {
			return errors.New("it has no value to find its row by")
		}
		c.Action, c.Needed = engine.Update, true
		if operation == codec.Delete {
			c.Action = engine.Remove
		}
	}
	p.append(t, c)
	return nil
}

func lacksKeyColumn(name string) error {
	return fault.New(fault.Refused, "its After lacks the key column %s", name).Hint("a filter must keep the key's columns")
}

// mayDeferKey reports whether two rows may share a key inside the event's transaction.
// Only PostgreSQL allows that, and it captures such a table only with a full Before.
func mayDeferKey(e *destination.Event) bool {
	return e.FullBefore && e.Table.Source.Type == sqldb.Postgres.SourceType()
}

func (p *plan) addKeyed(t *table, c engine.Change) (err error) {
	e := c.Event
	if c.Where, err = p.convert(t, e.Key(), true); err != nil {
		return err
	}
	if e.Operation == codec.Delete {
		c.Action = engine.Remove
		p.append(t, c)
		return nil
	}
	for _, part := range c.Where {
		if !part.Column.Generated && !engine.HasColumn(c.Set, part.Column) {
			return lacksKeyColumn(part.Column.Name)
		}
	}
	// A whole row is written whether or not the table has it. Any other needs the values that the table has.
	inserts := c.Whole || e.Operation != codec.Update
	if moves := e.ChangesKey(); moves || !inserts {
		edit := c
		edit.Action, edit.Needed = engine.Update, !inserts
		if moves {
			if edit.Where, err = p.convert(t, e.KeyBefore, true); err != nil {
				return err
			}
			// A row in the way is stale, unless the key is deferrable: then the update fails.
			if !mayDeferKey(e) {
				p.append(t, engine.Change{Action: engine.Displace, Event: e, Table: c.Table, Where: c.Where, Mover: edit.Where})
			}
		}
		p.append(t, edit)
	}
	if inserts {
		p.append(t, c)
	}
	return nil
}

// convert spells a row's values for their columns. It leaves out those that were not sent, or that the table computes.
func (p *plan) convert(t *table, row destination.Row, isKey bool) ([]engine.Cell, error) {
	start, b := len(p.cells), t.bindings[row.Shape]
	for i, column := range b.columns {
		value := &row.Values[i]
		switch {
		case value.State == codec.Unchanged, column.Generated && !isKey:
		case value.State == codec.Null && isKey:
			return nil, fmt.Errorf("its key column %s is null, which identifies no row", column.Name)
		case value.State == codec.Null && column.FillsNull:
			return nil, fmt.Errorf("column %s, of type %s, cannot hold a null: the server would make up a value", column.Name, column.Declared)
		case value.State == codec.Null:
			p.cells = append(p.cells, engine.Cell{Column: column, Form: engine.AsNull})
		case column.TakesAsSent(b.types[i]):
			// Field by field, since the processor stalls on copying a cell that has just been written.
			p.cells = append(p.cells, engine.Cell{})
			cell := &p.cells[len(p.cells)-1]
			cell.Column, cell.Form, cell.Text = column, engine.AsText, value.Text
		default:
			converted, err := column.Convert(value.Text, b.types[i])
			if err != nil {
				return nil, misfit(p.designer, t, column, cannotHold(column, value.Text, err))
			}
			p.cells = append(p.cells, converted)
		}
	}
	return p.cells[start:len(p.cells):len(p.cells)], nil
}

func cannotHold(c *engine.Column, text []byte, cause error) error {
	return fmt.Errorf("column %s, of type %s, cannot hold %.60q: %w", c.Name, c.Declared, text, cause)
}

// misfit says how to make a column take a value that it has refused. A column of the stage follows the table's own.
func misfit(designer engine.Designer, t *table, c *engine.Column, cause error) error {
	refusal := fault.New(fault.Destination, "%w", cause)
	if t.phase() == staging {
		c = cmp.Or(t.shownFor(c), c)
	}
	if widening := designer.Widening(t.shown, c); widening != "" {
		return refusal.Hint("nothing is lost, and the batch stays pending; to let the column take any value: %s", widening)
	}
	return refusal.Hint("nothing is lost, and the batch stays pending; give the column %s of %s a type that holds the value, and run the same command again", c.Name, t.name)
}
