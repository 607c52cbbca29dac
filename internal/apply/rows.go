package apply

import (
	"context"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// admitted is an event that its table has not had.
type admitted struct {
	event   *destination.Event
	table   *table
	empties bool // this stands for the emptying of the table that the event calls for, and not for its row
}

// applyRows writes a stretch of events that has no schema or copy event in it.
func (s *session) applyRows(ctx context.Context, events []destination.Event, routes []route, pace pace) error {
	tables := tablesOf(routes)
	if err := s.prepare(ctx, events, routes, tables); err != nil {
		return err
	}
	fresh := make([]admitted, 0, len(events))
	for i := range events {
		var err error
		if fresh, err = admitRow(fresh, &events[i], routes[i]); err != nil {
			return blame(&events[i], err)
		}
	}
	for _, t := range tables {
		if err := t.checkTruncates(); err != nil {
			return err
		}
		s.noteWritten(t)
	}
	if len(tables) > 1 && pace != oneByOne && !s.books.traits.ChecksForeignKeys {
		slices.SortStableFunc(fresh, func(a, b admitted) int { return compareTables(a.table, b.table) })
	}
	return s.writer.write(ctx, fresh, pace, s.warnOfGap)
}

// admitRow adds an event to those that are to be written, if it is new.
func admitRow(fresh []admitted, e *destination.Event, r route) ([]admitted, error) {
	t := r.table
	s, stale, err := t.admit(e, r.mapped)
	if err != nil || s == nil {
		return fresh, err
	}
	if phase := t.phase(); (phase == awaiting || phase == staging) && s.origin != t.definition.Source {
		return nil, fault.New(fault.Destination, "%s is being copied from %s, which would remove this row", t.name, t.definition.Source.name()).
			Hint("let that copy end first, or %s", remapHint(e.Table))
	}
	if written, _ := t.written(); !written.Exists() || t.phase() == awaiting {
		return fresh, nil
	}
	switch stale {
	case everyRowHeld:
		fresh = append(fresh, admitted{e, t, true})
	case plannedRows:
		fresh = slices.DeleteFunc(fresh, func(a admitted) bool { return !a.empties && a.table == t && nameOf(a.event.Table) == nameOf(e.Table) })
	}
	if e.Operation == codec.Truncate {
		return fresh, nil
	}
	return append(fresh, admitted{e, t, false}), nil
}

// noteWritten records what is due now that a table has had rows.
func (s *session) noteWritten(t *table) {
	for _, each := range t.progress.Streams {
		if each.rewoundBy != nil {
			s.warn("rewound "+t.name.String(), fmt.Sprintf("%s is new but has an id that was used before, so its capture was restored or copied; %s may lack the late rows and deletes just before it", each.rewoundBy, t.name),
				"to send every row again: cdc reset -c NAME --resync")
		}
	}
	s.noteSequencesDue(t)
}

// warnOfGap says once for each table that a change could not make it equal to its source.
func (s *session) warnOfGap(t *table, c *engine.Change) {
	switch {
	case c.Missed && t.phase() == following && (c.Keyless || !t.progress.hasCopy()):
		cure := "a capture that began without --snapshot lacks the older rows; to copy the table: " + snapshotCommand(originOf(c.Event.Table))
		if t.definition != nil && t.definition.Described {
			cure = "unless a copy of it follows by itself: " + copyAgainHint(t)
		}
		s.warn("missed "+t.name.String(), fmt.Sprintf("%s found no row to change in %s, which so differs from its source", c.Event, t.name), cure)
	case c.Action == engine.Insert && !c.Whole:
		s.warn("unsent "+t.name.String(), fmt.Sprintf("%s adds a row without its Unchanged values, which %s so lacks", c.Event, t.name),
			"at the source: ALTER TABLE "+sqldb.Postgres.Quote(c.Event.Table.Schema, c.Event.Table.Name)+" REPLICA IDENTITY FULL",
			"but not if a publication leaves out any of its columns, since the server would then refuse its updates")
	}
}
