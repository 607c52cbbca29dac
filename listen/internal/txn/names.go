package txn

import "cdc/internal/schema"

// vacate makes sure that no more events of another table come under a name that one is about to take.
func (w *Watch) vacate(name schema.Name, taker ID) error {
	for id, watched := range w.state.Watched {
		current, next := w.viewsOf(id)
		if id == taker || current == nil || current.Look.Name != name {
			continue
		}
		hasStep := len(watched.Steps) > 0 && !w.writer.open.stepped[id]
		switch {
		case hasStep && next == nil:
			return w.announceGone(id, current.Look)
		case w.state.waiting(id) != nil:
		case hasStep && next.Look.Name != name && (!w.writer.open.active || w.nextChange(id).CopyBecause == ""):
			return w.mirrorStep(id)
		default:
			w.suspend(id, "another table has taken its name")
		}
	}
	return nil
}

// keepNamesShowing handles the usual online swap: a table is renamed out of the way, and one that has yet to be copied takes its name.
// A consumer that followed the first rename would have no table of that name until the copy ends.
// So to the consumer the old table is gone, and stays as it was until the copy replaces it. It is then copied as a new one.
func (w *Watch) keepNamesShowing() {
	wanted := map[schema.Name]ID{}
	for _, progress := range w.state.Copies {
		if view := w.Latest(progress.Table); view != nil && !progress.Done {
			wanted[view.Look.Name] = progress.Table
		}
	}
	for id, watched := range w.state.Watched {
		described := watched.View.Look
		if waiting := w.state.waiting(id); waiting != nil {
			described = waiting.Was
		}
		if described == nil || watched.latest() == nil {
			continue
		}
		if taker, taken := wanted[described.Name]; taken && taker != id {
			w.suspend(taker, "it has taken another table's name")
			w.suspend(id, "another table has taken its name")
			w.state.CopyOf(id).Displaced = true
		}
	}
}

// retireDisplaced tells the consumer that the tables which have lost their names are gone.
func (w *Watch) retireDisplaced() error {
	for _, progress := range w.state.Copies {
		if !progress.Displaced || progress.Was == nil {
			continue
		}
		last := progress.Was
		progress.Was = nil
		if err := w.announceLast(last); err != nil {
			return err
		}
	}
	return nil
}
