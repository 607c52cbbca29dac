package txn

import (
	"slices"
	"strconv"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/catalog"
	"cdc/internal/console"
	"cdc/internal/schema"
)

// BecomeMirror turns a capture that has been running into a mirror. Its consumer has had no description, so every table is copied.
func (w *Watch) BecomeMirror() {
	w.state.Mirror, w.state.Copies = true, nil
	for id, watched := range w.state.Watched {
		watched.Stale = ""
		w.state.Copies = append(w.state.Copies, w.newCopy(id, "the capture has become a mirror"))
	}
	w.changed()
}

// Meet returns the view under which a mirror's table is to be delivered, from a row of the open transaction on.
// The log has described the table with that shape, and fits says whether a view agrees with all else that it shows.
//
// If the view is the next one, Meet sends its schema event. It returns nil if the table's changes are to be dropped.
func (w *Watch) Meet(id ID, shape Shape, fits func(*View) bool) (*View, error) {
	current, next := w.viewsOf(id)
	if current == nil || w.state.waiting(id) != nil {
		return nil, nil
	}
	explains := func(view *View) bool {
		return view != nil && slices.Equal(view.Shape().Columns, shape.Columns) && fits(view) && !w.showsHidden(id, view)
	}
	if next != nil && mayUnhide(current, next) {
		w.suspend(id, "columns were added and dropped beside an excluded one")
		return nil, nil
	}
	if w.isAmbiguous(id, shape) {
		w.suspend(id, "a column was dropped, and another like it has taken its place")
		return nil, nil
	}
	// A name alone decides nothing: the table is known by its identity, and may have had other names in between.
	name := schema.Name{Schema: shape.Schema, Name: shape.Name}
	renamed := next != nil && name == next.Look.Name && name != current.Look.Name
	reason := "its rows came in a shape that no look at the catalog explains"
	if explains(next) && (renamed || !explains(current)) {
		reason = w.nextChange(id).CopyBecause
		if reason == "" && mayMisreadLabels(current.Look, next.Look, w.writer.open.XID) {
			reason = "labels of an enum may have been renamed since its rows were written"
		}
		if reason == "" {
			return next, w.mirrorStep(id)
		}
	}
	if explains(current) {
		return current, nil
	}
	w.suspend(id, reason)
	return nil, nil
}

// isAmbiguous reports whether a look has the shape, but a later one has columns that may have passed through it too.
// A step lies a little after its look, so a row that comes before it may already have the columns of a later one.
func (w *Watch) isAmbiguous(id ID, shape Shape) bool {
	var first *View
	watched := w.state.Watched[id]
	for _, step := range append([]Step{{View: watched.View}}, watched.Steps...) {
		switch {
		case step.View == nil:
		case first != nil && catalog.MayHaveReplaced(first.Look, step.View.Look):
			return true
		case first == nil && slices.Equal(step.View.Shape().Columns, shape.Columns):
			first = step.View
		}
	}
	return false
}

// viewsOf returns the view in force and, if the open transaction may bring it into force, the next. Either may be nil.
func (w *Watch) viewsOf(id ID) (current, next *View) {
	watched := w.state.Watched[id]
	switch {
	case watched == nil:
		return nil, nil
	case len(watched.Steps) == 0:
		return watched.View, nil
	case w.writer.open.stepped[id]:
		return watched.Steps[0].View, nil
	}
	return watched.View, watched.Steps[0].View
}

// showsHidden reports whether a view has a column that has been excluded since it was made.
func (w *Watch) showsHidden(id ID, view *View) bool {
	return slices.ContainsFunc(view.Look.Description.Columns, func(column schema.Column) bool {
		return w.filter.Hides(id, column.Name, strconv.Itoa(column.Identity))
	})
}

// mayUnhide reports whether a shape between two views could have an excluded column in the place, and under the name, of another.
// If columns were only added, or only dropped, their number tells which is which.
func mayUnhide(old, now *View) bool {
	if len(old.Excluded)+len(now.Excluded) == 0 {
		return false
	}
	added, dropped := now.Look.Numbered > old.Look.Numbered, len(now.Look.DroppedIDs) > len(old.Look.DroppedIDs)
	return added && dropped || old.Look.Scope != now.Look.Scope
}

// suspend drops a table's changes from here on, and plans its copy.
//
// That takes effect at once, even inside a transaction. It is safe to drop more than need be, as the copy is newer than any of it.
func (w *Watch) suspend(id ID, reason string) {
	if w.state.waiting(id) != nil {
		return
	}
	planned := w.newCopy(id, reason)
	planned.Was = w.state.Watched[id].View.Look
	w.state.plan(planned)
	w.changed()
	console.Info("table " + w.nameOf(id).String() + " is copied again: " + reason)
}

// mirrorStep brings a table's next look into force, with the schema event or the copy that it calls for.
// Inside a transaction it is only for a table that is not suspended, and a step that needs no copy.
func (w *Watch) mirrorStep(id ID) error {
	current, next := w.viewsOf(id)
	if next == nil {
		return w.announceGone(id, current.Look)
	}
	change := w.nextChange(id)
	if change.CopyBecause != "" {
		w.suspend(id, change.CopyBecause)
	}
	w.advance(id)
	if w.state.waiting(id) != nil || !change.Reshaped {
		return nil // the schema event of a suspended table goes before its copy
	}
	if next.Look.Name != current.Look.Name {
		if err := w.vacate(next.Look.Name, id); err != nil {
			return err
		}
	}
	return w.announce(next.Look.Name, change.Description)
}

func (w *Watch) advance(id ID) {
	w.generation++
	open := &w.writer.open
	if !open.active {
		w.state.stepSilently(id)
		return
	}
	if open.stepped == nil {
		open.stepped = map[ID]bool{}
	}
	open.stepped[id] = true
}

func (w *Watch) announceGone(id ID, last *catalog.Table) error {
	if waiting := w.state.waiting(id); waiting != nil {
		last = waiting.Was
	}
	w.advance(id)
	if last == nil {
		return nil // the consumer has never heard of it
	}
	return w.announceLast(last)
}

func (w *Watch) announceLast(last *catalog.Table) error {
	described := last.Description
	described.Gone = true
	return w.announce(last.Name, described)
}

func (w *Watch) announce(name schema.Name, described schema.Description) error {
	text, err := json.MarshalWithOption(described, json.DisableHTMLEscape())
	if err != nil {
		return err
	}
	return w.writer.notify(&codec.Event{Table: &codec.Table{Schema: name.Schema, Name: name.Name}, Operation: codec.Schema, Description: text})
}

// BeginCopy sends what goes before a copy's first row. The table must be settled, and rows describes the rows to come.
func (w *Watch) BeginCopy(progress *Copy, rows *codec.Table) error {
	w.state.Touch()
	progress.Schema, progress.Name = rows.Schema, rows.Name
	if progress.Lead {
		progress.Lead = false
		return w.writer.notify(&codec.Event{Table: rows, Operation: codec.Truncate})
	}
	if !w.state.Mirror || progress.Started {
		return nil
	}
	if err := w.retireDisplaced(); err != nil {
		return err
	}
	look := w.state.Watched[progress.Table].View.Look
	described := catalog.Compare(progress.Was, look, nil).Description
	described.CopyFollows = true
	progress.Started, progress.Was = true, nil
	if err := w.announce(look.Name, described); err != nil {
		return err
	}
	return w.writer.notify(&codec.Event{Table: rows, Operation: codec.CopyBegin})
}

// EndCopy sends what goes after a copy's last row.
func (w *Watch) EndCopy(progress *Copy, rows *codec.Table) error {
	progress.Finish()
	w.state.Touch()
	if w.state.Mirror {
		return w.writer.notify(&codec.Event{Table: rows, Operation: codec.CopyEnd})
	}
	if watched := w.state.Watched[progress.Table]; watched.Stale != "" && !progress.Outdated {
		watched.Stale = ""
		w.ReportStale()
	}
	return nil
}
