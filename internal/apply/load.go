package apply

import (
	"context"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// minLoadRows is where a run is worth a statement of its own, apart from the changes around it.
const minLoadRows = 500

// loadable counts the leading events that are whole new rows of one table and one shape.
func (w *writer) loadable(events []admitted, pace pace) int {
	first := events[0]
	written, _ := first.table.written()
	if w.loader == nil || pace == oneByOne || !first.table.isLoading() && (pace != assumeNew || w.hadRows[written.Name]) {
		return 0
	}
	for i, a := range events {
		if a.empties || a.table != first.table || !addsRow(a.event) ||
			a.event.After.Shape != first.event.After.Shape || a.event.KeyAfter.Shape != first.event.KeyAfter.Shape {
			return i
		}
	}
	return len(events)
}

func addsRow(e *destination.Event) bool {
	return (e.Operation == codec.Insert || e.Operation == codec.Upsert && e.Snapshot) && !e.KeyBefore.Exists() && e.After.Exists() && e.After.Complete()
}

// load plans each row only when the engine asks for it, so the server stores the first while the last are converted.
// It returns how many it has written, since one statement must not bring a key twice.
func (w *writer) load(ctx context.Context, events []admitted) (count int, err error) {
	w.plan.reset()
	w.keys.empty(len(events))
	var unfit error
	err = w.loader.Load(ctx, func() *engine.Change {
		if count == len(events) {
			return nil
		}
		a := events[count]
		if key := a.event.KeyAfter; key.Exists() && !w.keys.add(key) {
			return nil
		}
		w.plan.rewind()
		if unfit = w.plan.add(a); unfit != nil {
			return nil
		}
		count++
		return &w.plan.changes[0]
	})
	if err != nil {
		if t := events[0].table; !fault.IsTransient(sqldb.Classify(err)) {
			written, _ := t.written()
			w.hadRows[written.Name] = true
		}
		return 0, err
	}
	if unfit != nil {
		return 0, blame(events[count].event, unfit)
	}
	return count, nil
}
