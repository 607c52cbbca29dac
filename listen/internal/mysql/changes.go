package mysql

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/fault"
	"cdc/listen/internal/txn"
)

// changes is the binlog.Handler that puts transactions into the journal.
type changes struct {
	ctx    context.Context //nolint:containedctx // it lives for one attempt
	writer *txn.Writer
	reader *binlog.Reader
	tables *tables
	router router
	shapes *txn.Tables // for the stop at a schema change
	window *window     // nil unless rows have been read ahead of the log

	open    binlog.Transaction
	ordinal uint64
	met     map[*table]txn.Shape // they enter the state with the transaction's end

	change        binlog.Change
	event         codec.Event
	before, after []codec.Value
}

// Begin implements binlog.Handler.
func (c *changes) Begin(tx binlog.Transaction) error {
	c.open, c.ordinal, c.tables.inTransaction = tx, 0, true
	c.writer.Begin(codec.Transaction{CommitLSN: tx.Sequence, CommittedAt: tx.Time, XID: uint32(tx.GTID.Number), GTID: tx.GTID.String(),
		Binlog: codec.Binlog{File: tx.File, ServerID: tx.Server, Thread: tx.Thread}})
	return nil
}

// Commit implements binlog.Handler.
func (c *changes) Commit() error {
	if err := c.writer.End(c.open.Sequence + 1); err != nil {
		return err
	}
	for t, shape := range c.met {
		t.Met = &shape
		c.tables.touch()
	}
	c.met, c.tables.inTransaction = nil, false
	return nil
}

// Rows implements binlog.Handler.
func (c *changes) Rows(rows *binlog.Rows) error {
	r, err := c.router.routeOf(c.ctx, rows.Map)
	if err != nil {
		return err
	}
	delivers, err := c.admit(r)
	if err != nil {
		return err
	}
	gap := r.gap
	if r.parsed != nil {
		err = c.readRows(rows, r, delivers)
		if gap, _ = errors.AsType[*binlog.Gap](err); gap == nil {
			return err
		}
	}
	if gap == nil {
		return nil
	}
	c.fire(rows, r, &binlog.Change{Operation: rows.Operation})
	if !delivers {
		return nil
	}
	return c.Gap(gap)
}

// admit reports whether the rows are delivered. At the first that are, it checks their shape.
func (c *changes) admit(r *route) (delivers bool, err error) {
	t, ts := r.table, c.tables
	if t == nil {
		return false, nil
	}
	c.window.noteTransaction(t, c.open.GTID)
	if t.Definition.Volatile && t.ReadAt != nil && len(t.Look.Description.Key) == 0 && t.ReadAt.Has(c.open.GTID) {
		ts.doubt(t, "it was written to during its copy, and has neither a key nor transactions")
	}
	if t.held() || r.admitted || r.parsed == nil {
		return !t.held(), nil
	}
	names := make([]string, len(r.shape.Columns))
	for i, column := range r.shape.Columns {
		names[i] = column.Name
	}
	if err := ts.filter.check(t, names, r.shape.Key); err != nil {
		return false, err
	}
	if !ts.state.Mirror {
		err = c.meet(t, r.shape, fmt.Sprintf("transaction %s meets a change to", c.open.GTID))
	} else if !sameShape(ts.filter.narrowShape(t, r.shape), shapeOf(t.Sent.Name, t.Sent.Description)) {
		t.Unsettled = true
		ts.doubt(t, "its rows came in a shape that no statement explains")
		return false, nil
	}
	r.admitted = err == nil
	return r.admitted, err
}

// meet stops at a shape that differs from the table's last, unless that is allowed.
func (c *changes) meet(t *table, shape txn.Shape, finder string) error {
	last := t.Met
	if met, has := c.met[t]; has {
		last = &met
	}
	if last != nil && reflect.DeepEqual(*last, shape) {
		return nil
	}
	if filter := c.tables.filter; last != nil {
		if err := c.shapes.CheckChange("", filter.narrowShape(t, *last), filter.narrowShape(t, shape), finder); err != nil {
			return err
		}
	}
	if !c.tables.inTransaction {
		t.Met = &shape
		c.tables.touch()
		return nil
	}
	if c.met == nil {
		c.met = map[*table]txn.Shape{}
	}
	c.met[t] = shape
	return nil
}

func (c *changes) readRows(rows *binlog.Rows, r *route, delivers bool) error {
	change := &c.change
	for row := uint32(0); ; row++ {
		more, err := rows.Next(r.parsed, r.wanted, change)
		if !more {
			clear(c.before) // they would keep the event in memory, however large
			clear(c.after)
			return err
		}
		if r.triggers != nil && c.fire(rows, r, change) {
			delivers = delivers && !r.table.held()
		}
		if delivers {
			c.event = codec.Event{Table: r.output, Operation: change.Operation, Ordinal: c.ordinal, LSN: rows.Offset, Row: row,
				Before: r.pick(change.Before, &c.before), After: r.pick(change.After, &c.after)}
			c.window.noteChange(r.table, &c.event)
			if err := c.writer.Add("", &c.event); err != nil {
				return err
			}
		}
		if r.counted {
			c.ordinal++
		}
	}
}

// fire notes the cascades that a change may set off, and reports whether there are any.
func (c *changes) fire(rows *binlog.Rows, r *route, change *binlog.Change) (fired bool) {
	for _, trigger := range r.triggers {
		if !rows.Cascades || !trigger.firedBy(change) {
			continue
		}
		fired = true
		for _, t := range trigger.reaches {
			c.window.noteTransaction(t, c.open.GTID)
			c.tables.cascade(t, c.open.Sequence)
		}
	}
	return fired
}

// Statement implements binlog.Handler.
func (c *changes) Statement(statement *binlog.Statement) error {
	if statement.Writes {
		if err := c.writeWithoutRows(statement); err != nil {
			return err
		}
	}
	for _, effect := range statement.Effects {
		if effect.Kind == binlog.Truncates {
			return c.truncate(effect, statement.Offset)
		}
	}
	if err := followWithMasks(c.tables.recorder.Masks(), statement.Effects); err != nil {
		return err
	}
	m := newMigration(c.tables, c.open.GTID, statement.Effects)
	if err := m.prepare(c.ctx, c.router.catalog); err != nil {
		return err
	}
	clear(c.router.unseen)
	return m.apply()
}

// writeWithoutRows stops at a statement in a captured database. One elsewhere may still have set off a cascade.
func (c *changes) writeWithoutRows(statement *binlog.Statement) error {
	ts := c.tables
	databases := ts.databases()
	if at := slices.IndexFunc(databases, statement.MayTouch); at >= 0 {
		return c.Gap(&binlog.Gap{
			What: "the binary log has a statement in place of the rows that it changed in " + databases[at],
			Cure: "SET GLOBAL binlog_format = ROW; and have the sessions that are open connect again, since they keep their old format",
		})
	}
	for _, cascade := range ts.state.Cascades {
		if !statement.MayTouch(cascade.Parent.Schema) {
			continue
		}
		for _, t := range ts.reachInAnyWay(cascade) {
			c.window.noteTransaction(t, c.open.GTID)
			ts.cascade(t, c.open.Sequence)
		}
	}
	return nil
}

func (c *changes) truncate(effect binlog.Effect, offset uint64) error {
	t := c.tables.byName[effect.Table]
	if t == nil {
		return nil
	}
	if t.statements++; t.held() {
		return nil
	}
	emptied := &codec.Table{Schema: effect.Table.Schema, Name: effect.Table.Name}
	for _, column := range c.tables.narrow(t).Description.Columns {
		emptied.Columns = append(emptied.Columns, codec.Column{Name: column.Name, TypeID: column.TypeID, BaseID: column.TypeID})
	}
	for _, name := range t.Look.Description.Key {
		for at, column := range emptied.Columns {
			if column.Name == name {
				emptied.Key = append(emptied.Key, at)
			}
		}
	}
	if err := c.router.catalog.readDefaults(c.ctx, t); err != nil {
		return err
	}
	emptied.Declared = t.declare(emptied)
	return c.writer.Add("", &codec.Event{Table: emptied, Operation: codec.Truncate, Ordinal: c.ordinal, LSN: offset})
}

// Gap implements binlog.Handler. No later run could read what is missing either, so only a reset gets past it.
func (c *changes) Gap(gap *binlog.Gap) error {
	ts := c.tables
	where := fmt.Sprintf("after position %s", c.reader.Mark.Position)
	forgiven := ts.state.Forgiven.Count() > 0 && ts.state.Forgiven.Contains(c.reader.Mark.Position)
	if ts.inTransaction {
		where, forgiven = "in transaction "+c.open.GTID.String(), ts.state.Forgiven.Has(c.open.GTID)
	}
	if !forgiven {
		stop := fault.New(fault.Continuity, "%s, %s; capture stopped before it", where, gap.What)
		if gap.Cure != "" {
			stop = stop.Hint("first: %s", gap.Cure)
		}
		return stop
	}
	ts.warnings.OnceAbout(gap.What, fmt.Sprintf("%s, %s; it is passed over, as the reset asked", where, gap.What))
	for _, t := range ts.state.Tables {
		if ts.state.Mirror {
			ts.doubt(t, "a change in the binary log could not be read")
		}
	}
	return nil
}
