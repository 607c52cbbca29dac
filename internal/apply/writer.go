package apply

import (
	"cmp"
	"context"
	"slices"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// maxPlannedCells bounds the values that wait to be written, so that a batch of wide rows takes no more memory than one of narrow ones.
const maxPlannedCells = 1 << 17

// writer hands changes to the engine, as many as it can in one statement.
type writer struct {
	engine  engine.Writer
	loader  engine.Loader // nil if the engine is none
	plan    plan
	hadRows map[name]bool // tables where a row that was taken to be new was not

	mayReorder bool // no foreign key is checked

	keys keySet // of the stretch in hand
	run  []engine.Change
}

func newWriter(e engine.Engine, hadRows map[name]bool, mayReorder bool) *writer {
	loader, _ := e.(engine.Loader)
	return &writer{engine: e, loader: loader, plan: plan{designer: e}, hadRows: hadRows, mayReorder: mayReorder}
}

// write calls gap with each change that may have left its table other than the source's.
func (w *writer) write(ctx context.Context, events []admitted, pace pace, gap func(*table, *engine.Change)) error {
	for len(events) > 0 {
		if run := w.loadable(events, pace); run >= minLoadRows {
			loaded, err := w.load(ctx, events[:run])
			if err != nil {
				return err
			}
			// After a key that came twice, the next rows go the other way: they might all repeat, and each be a statement.
			if events = events[loaded:]; loaded == run {
				continue
			}
		}
		w.plan.reset()
		for ; len(events) > 0 && len(w.plan.cells) < maxPlannedCells; events = events[1:] {
			if err := w.plan.add(events[0]); err != nil {
				return blame(events[0].event, err)
			}
		}
		if err := w.writePlan(ctx, pace); err != nil {
			return err
		}
		for i := range w.plan.changes {
			if c := &w.plan.changes[i]; c.Missed || c.Action == engine.Insert && !c.Whole {
				gap(w.plan.tables[i], c)
			}
		}
	}
	return nil
}

func (w *writer) writePlan(ctx context.Context, pace pace) error {
	changes := w.plan.changes
	if pace == oneByOne {
		for i := range changes {
			err := w.writeRun(ctx, changes[i:i+1], pace)
			if err == nil {
				err = w.engine.Flush(ctx)
			}
			if err != nil {
				return blame(changes[i].Event, err)
			}
		}
		return nil
	}
	for len(changes) > 0 {
		length := w.stretchLength(changes, w.mayReorder)
		if err := w.writeStretch(ctx, changes[:length], pace); err != nil {
			return err
		}
		changes = changes[length:]
	}
	return w.engine.Flush(ctx)
}

func mayBeThere(c engine.Change) bool {
	return !c.Keyless && c.Event.Operation != codec.Insert && !c.Event.Snapshot
}

func (w *writer) writeRun(ctx context.Context, run []engine.Change, pace pace) error {
	switch first := &run[0]; {
	case first.Action == engine.Insert:
		isNew := first.Appends || pace == assumeNew && !w.hadRows[first.Table.Name] && !slices.ContainsFunc(run, mayBeThere)
		err := w.engine.Insert(ctx, run, isNew)
		if isNew && err != nil && !fault.IsTransient(sqldb.Classify(err)) {
			w.hadRows[first.Table.Name] = true
		}
		return err
	case canJoinRun(first):
		return w.engine.Remove(ctx, run)
	default:
		return w.engine.Write(ctx, first)
	}
}

func canJoinRun(c *engine.Change) bool {
	return c.Action == engine.Insert && c.Whole || c.Action == engine.Remove && !c.Keyless
}

// stretchLength counts the leading changes that are whole inserts or deletes by key, of one table and of different rows.
// Unless mixed, they must all do the same.
func (w *writer) stretchLength(changes []engine.Change, mixed bool) int {
	first := &changes[0]
	if !canJoinRun(first) {
		return 1
	}
	w.keys.empty(len(changes))
	var inserted *destination.Shape
	for i := range changes {
		c := &changes[i]
		if !canJoinRun(c) || c.Table != first.Table || c.Event.Key().Shape != first.Event.Key().Shape || c.Action != first.Action && !mixed {
			return i
		}
		if c.Action == engine.Insert {
			if inserted = cmp.Or(inserted, c.Event.After.Shape); c.Event.After.Shape != inserted {
				return i
			}
		}
		if !c.Keyless && !w.keys.add(c.Event.Key()) {
			return i
		}
	}
	return len(changes)
}

// writeStretch writes the deletes as one run and then the inserts as another. As they are of different rows, their order does not matter.
func (w *writer) writeStretch(ctx context.Context, stretch []engine.Change, pace pace) error {
	if !slices.ContainsFunc(stretch, func(c engine.Change) bool { return c.Action != stretch[0].Action }) {
		return w.writeRun(ctx, stretch, pace)
	}
	for _, action := range [...]engine.Action{engine.Remove, engine.Insert} {
		w.run = w.run[:0]
		for i := range stretch {
			if stretch[i].Action == action {
				w.run = append(w.run, stretch[i])
			}
		}
		if err := w.writeRun(ctx, w.run, pace); err != nil {
			return err
		}
	}
	return nil
}
