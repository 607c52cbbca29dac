package apply

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// asideSuffix ends the name of a table or a column that has had to make way for another.
const asideSuffix = "_cdc_old"

// asideName is the nth name to try for that, from 1.
func asideName(name string, n int) string {
	aside := cutToBytes(name, longestStem) + asideSuffix
	if n > 1 {
		aside += strconv.Itoa(n)
	}
	return aside
}

// followRename brings the table that a schema event tells of from its former name to t.
// Names that are swapped come in any order, so a table that is still in the way is parked under a third name until its own event.
func (s *session) followRename(ctx context.Context, e *destination.Event, former, t *table) error {
	from, err := s.findRenamed(ctx, e, former, t)
	if err != nil {
		return err
	}
	if err := s.books.hold(ctx, t); err != nil || from == nil {
		return err
	}
	if from == t {
		t.progress.passClaim(originOf(formerTable(e)))
		return nil
	}
	if !from.shown.Exists() && t.definition == nil && t.shown.Exists() {
		return s.finishMove(ctx, from, t, string(e.ID)) // the user has renamed it
	}
	if !from.shown.Exists() {
		return nil
	}
	if err := s.checkRename(e, from, t); err != nil {
		return err
	}
	if t.shown.Exists() {
		if err := s.park(ctx, t); err != nil {
			return err
		}
	}
	if err := s.move(ctx, from, t, string(e.ID)); err != nil {
		return err
	}
	return s.holdSettled(ctx, from, t)
}

// passClaim is for a table that stays where it is under a new name at the source.
func (p *progress) passClaim(former origin) {
	for _, s := range p.Streams {
		if s.sameTable(former) {
			s.HasRows, s.Described = false, false
		}
	}
}

// findRenamed finds the table that had the name former, or returns nil if the destination does not have it.
func (s *session) findRenamed(ctx context.Context, e *destination.Event, former, t *table) (*table, error) {
	if former == nil {
		return nil, nil
	}
	identity := e.Description.Identity
	parked, err := s.findParked(ctx, former, identity)
	if err != nil {
		return nil, err
	}
	if d := t.definition; former == t || d != nil && (d.MovedBy == string(e.ID) || identity != "" && d.Description.Identity == identity) {
		return t, nil // it is there already
	}
	if parked != nil {
		return parked, nil
	}
	switch d := former.definition; {
	case d == nil && len(former.progress.Streams) == 0:
		return nil, nil // a table of the user's own that happens to have the name
	case d == nil || d.isOf(identity):
		return former, nil
	case d.Predecessor != nil && d.Predecessor.isOf(identity):
		former.definition, former.edited = d.Predecessor, true
		former.definition.Successor, d.Predecessor = d, nil
		return former, nil
	}
	return nil, nil
}

// findParked returns the table with this identity that has made way for t, or nil.
func (s *session) findParked(ctx context.Context, t *table, identity string) (*table, error) {
	for _, n := range slices.Backward(t.progress.Parked) {
		parked := s.tableNamed(n)
		if err := s.holdSettled(ctx, parked, t); err != nil {
			return nil, err
		}
		if d := parked.definition; d != nil && !d.Gone && d.isOf(identity) && parked.shown.Exists() {
			return parked, nil
		}
	}
	return nil, nil
}

func (s *session) checkRename(e *destination.Event, from, t *table) error {
	rename := "ALTER TABLE " + from.shown.Quoted + " RENAME TO " + s.db.driver.Quote(t.name.Name)
	was := originOf(formerTable(e))
	switch {
	case slices.ContainsFunc(from.progress.Streams, func(other *stream) bool { return other.claims() && !other.sameTable(was) }):
		return fault.New(fault.Destination, "it was %s, whose rows share %s with those of other tables", e.Description.Was, from.name).
			Hint("to keep them together: --map %s", console.ShellWord(e.Table.String()+"="+from.name.Name))
	case !s.create && !t.shown.Exists():
		return fault.New(fault.Destination, "it was %s, and %s has not been renamed", e.Description.Was, from.name).Hint("add --create, or run: %s", rename)
	case !s.create:
		return fault.New(fault.Destination, "it was %s, but %s is taken", e.Description.Was, t.name).Hint("add --create, which swaps the tables and drops neither")
	case t.shown.Exists() && t.definition == nil && len(t.progress.Streams) == 0:
		return fault.New(fault.Destination, "it was %s, but %s is a table of your own", e.Description.Was, t.name).
			Hint("to make way: ALTER TABLE %s RENAME TO %s", t.shown.Quoted, s.db.driver.Quote(t.name.Name+"_own"))
	}
	return nil
}

func (s *session) park(ctx context.Context, t *table) error {
	for n := 1; ; n++ {
		aside := s.tableNamed(name{Schema: t.name.Schema, Name: asideName(t.name.Name, n)})
		if err := s.books.hold(ctx, t, aside); err != nil {
			return err
		}
		if aside.shown.Exists() {
			continue
		}
		if t.definition != nil && t.definition.Gone {
			s.warn("parked "+aside.name.String(), fmt.Sprintf("%s, which is gone from the source, is now %s: another table has taken its name", t.name, aside.name))
		}
		return s.move(ctx, t, aside, "")
	}
}

// move renames a table, for an event or, without one, to make way.
func (s *session) move(ctx context.Context, from, to *table, event string) error {
	if err := s.books.hold(ctx, from, to); err != nil {
		return err
	}
	if from.definition == nil {
		from.definition = newDefinition()
	}
	from.definition.MovingTo, from.definition.MovingFor = &to.name, event
	if err := s.books.alter(ctx, from, func() error { return s.db.engine.RenameTable(ctx, from.shown, to.name) }); err != nil {
		return fmt.Errorf("cannot rename %s to %s: %w", from.name, to.name, err)
	}
	if event != "" {
		s.books.say(func() { console.Info(fmt.Sprintf("renamed %s to %s", from.name, to.name)) })
	}
	return s.finishMove(ctx, from, to, event)
}

// resumeMove finds out whether a rename that was begun has happened.
func (s *session) resumeMove(ctx context.Context, from *table) error {
	d := from.definition
	if from.shown.Exists() {
		d.MovingTo, d.MovingFor = nil, ""
		return nil
	}
	return s.finishMove(ctx, from, s.tableNamed(*d.MovingTo), d.MovingFor)
}

// finishMove hands the definition over to the new name.
func (s *session) finishMove(ctx context.Context, from, to *table, event string) error {
	if err := s.books.hold(ctx, from, to); err != nil {
		return err
	}
	d := from.definition
	to.definition, from.definition = d, nil
	if d != nil {
		from.definition = d.Successor
		d.MovingTo, d.MovingFor, d.MovedBy, d.Successor, d.Unsettled = nil, "", event, nil, false
	}
	from.edited, to.edited = true, true
	to.progress.disown()
	from.progress.Existed = false
	if event == "" {
		from.progress.Parked = append(slices.DeleteFunc(from.progress.Parked, func(n name) bool { return n == to.name }), to.name)
	} else {
		from.progress.MovedTo, from.progress.MovedAt = &to.name, time.Now().UTC()
	}
	if from.definition == nil {
		from.progress.disown()
	} else {
		from.definition.Unsettled = true // it needs a table of its own now
	}
	if err := s.books.describe(ctx, from); err != nil {
		return err
	}
	return s.books.describe(ctx, to)
}
