package poll

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

func (f *follower) isNew() bool { return f.state.Basis == "" }

// vet checks a new shape against the table's rows. It changes nothing, so it can come before the capture is bound.
func (f *follower) vet(ctx context.Context, next *shape, in *invocation) error {
	isFresh := f.isNew() || f.state.Reset != ""
	if isFresh || !f.env.rules.many && f.shape == nil {
		if err := next.tryReading(ctx, f.env); err != nil {
			return err
		}
	}
	lostPrimaryKey := !isFresh && f.state.PrimaryKey && !slices.Equal(next.look.table.Key, next.method.key)
	if lostPrimaryKey && !f.env.rules.many && !in.given("key") && !isUnique(next.look.table, next.method.key...) {
		key := strings.Join(next.method.key, ",")
		return fault.New(fault.Usage, "the primary key of table %s, which was %s, was dropped or changed", next.name(), key).
			Hint("if those columns are still unique: %s", f.env.advice.pollWith("key", key)).
			Hint("to copy the table again by its new key: %s --resync", f.env.advice.reset())
	}
	if isFresh || lostPrimaryKey || f.state.Keys != next.keySpelling() || next.inherited() && !f.state.Inherited {
		if err := next.checkKey(ctx); err != nil {
			return err
		}
	}
	if isFresh && next.hasCursor() {
		return next.warnOfCursor(ctx, f.env)
	}
	return nil
}

// adopt brings the state in line with the table's shape and the settings. It asks nothing of the source.
func (f *follower) adopt(next *shape) (err error) {
	state, rules := f.state, f.env.rules
	restart, wanted := state.Reset, state.Wanted
	f.shape, f.memory.comparison = next, f.keptComparison(next)
	if rules.many && (state.Basis != next.basis() || state.Complete != rules.reconciles()) {
		console.Note(fmt.Sprintf("table %s %s", next.name(), next.method.inWords(rules)))
	}
	if !f.isNew() {
		f.env.outbox.store.touch(state)
	}
	if state.Basis == next.basis() && !state.fits(next.rows) {
		warnOfUndecodable(errors.New("it does not fit the table's key"), next.name())
		warnOfLostDeletes(rules)
		*state = stateOfBook(state)
	}
	if rules.mirror {
		err = f.adoptInMirror(restart)
	} else {
		err = f.adoptWithoutMirror(restart)
	}
	if err != nil {
		return err
	}
	if state.Signature != next.signature() {
		for i := range state.Landmarks {
			state.Landmarks[i].Fingerprint = 0
		}
	}
	f.noteRowSecurity()
	f.noteHeirs()
	state.Basis, state.Keys, state.Signature = next.basis(), next.keySpelling(), next.signature()
	state.PrimaryKey = slices.Equal(next.look.table.Key, next.method.key)
	state.Complete, state.Absent = rules.reconciles(), false
	state.Reset, state.Version = "", next.look.version
	if next.masks != nil {
		state.Version = "" // its Look is no longer the catalog's own, and cannot stand for a reading
	}
	f.assemble(next)
	if wanted != "" {
		return f.wantCopy(wanted)
	}
	return nil
}

// keptComparison returns the reconcile under way, if the rows that it has seen would read the same in the new shape.
func (f *follower) keptComparison(next *shape) *comparison {
	state := f.state
	if state.Basis != next.basis() || state.Signature != next.signature() || state.Filtered != next.look.filtered {
		return nil
	}
	return f.memory.comparison
}

// stateOfBook returns a state that has nothing of an old one but its place in the ledger.
func stateOfBook(old *state) state { return state{Book: old.Book} }

func (f *follower) adoptWithoutMirror(restart capture.Restart) (err error) {
	state, rules, name := f.state, f.env.rules, f.shape.name()
	state.Mirror = nil
	if restart == capture.Resync && !f.isNew() {
		f.sendEverythingAgain("cdc reset asked for it", "rows that were deleted in the gap remain at the destination")
	}
	switch {
	case f.isNew():
		err = f.startAfresh(copyOrder{Snapshot: true})
	case state.Basis != f.shape.basis():
		console.Warn(fmt.Sprintf("the key or the cursor of %s has changed, so the stored position means nothing; copying it again", name))
		err = f.changeBasis()
	case rules.reconciles() && !state.Complete:
		console.Note(fmt.Sprintf("--reconcile is new to table %s: every row is sent again, and earlier deletes cannot be seen", name))
		err = f.startAfresh(copyOrder{Snapshot: state.Copy != nil && state.Copy.Snapshot || state.Owed != nil && state.Owed.Snapshot, Reason: "--reconcile is new"})
	}
	now := f.shape.asSent()
	if state.Look != nil && state.Owed == nil {
		f.noteStale(now)
	}
	state.Look = now
	return err
}

// startAfresh forgets all that was delivered of the table, and orders a copy.
func (f *follower) startAfresh(order copyOrder) error {
	state, old := f.state, *f.state
	*state = stateOfBook(state)
	state.Basis, state.Keys, state.Signature = f.shape.basis(), f.shape.keySpelling(), f.shape.signature()
	state.PrimaryKey, state.Filtered, state.Inherited = old.PrimaryKey, old.Filtered, old.Inherited
	state.Owed, state.Look, state.Stale, state.Complete = &order, old.Look, old.Stale, f.env.rules.reconciles()
	*f.memory = memory{}
	return f.env.outbox.store.emptyBook(state)
}

// changeBasis orders a copy. A reconcile's ledger is kept if its keys still hold, for it alone knows the rows that are gone.
func (f *follower) changeBasis() error {
	state, old := f.state, *f.state
	order := copyOrder{Snapshot: true, Reason: "its key or its cursor has changed"}
	if !old.Complete || !f.env.rules.reconciles() || old.Keys != f.shape.keySpelling() {
		warnOfLostDeletes(f.env.rules)
		return f.startAfresh(order)
	}
	order.Again = true
	*state = stateOfBook(state)
	state.Owed, state.Slots, state.Filling, state.Salt = &order, old.Slots, old.Filling, old.Salt+1
	state.Filtered, state.Inherited = old.Filtered, old.Inherited
	return nil
}

// sendEverythingAgain orders a copy of every row, changed or not. Only a reconcile can then tell which rows are gone.
func (f *follower) sendEverythingAgain(reason, withoutReconcile string) {
	if !f.state.Complete || !f.env.rules.reconciles() {
		console.Warn(fmt.Sprintf("copying %s again; %s", f.shape.name(), withoutReconcile))
	}
	f.state.Salt++
	f.state.Owed = &copyOrder{Snapshot: true, Again: true, Reason: reason}
}

// compareLooks is catalog.Compare, but for one migration that it cannot judge without evidence: columns that
// are appended, allow nulls and have no default. Every row that was there holds a null in them.
func (f *follower) compareLooks(old, now *catalog.Table) catalog.Change {
	change := catalog.Compare(old, now, nil)
	if old == nil || change.CopyBecause == "" || f.shape.look.evidence != nil {
		return change
	}
	before := now.Narrow("", func(column schema.Column) bool {
		isEmpty := column.Nullable && !column.Generated && !column.Serial && f.shape.look.table.Column(column.Name).Default == ""
		return old.Description.Column(column.Name) != nil || !isEmpty
	})
	isAppended := reflect.DeepEqual(before.Description.Columns, now.Description.Columns[:len(before.Description.Columns)])
	if isAppended && catalog.Compare(old, before, nil).CopyBecause == "" {
		change.CopyBecause, change.Description.CopyFollows = "", false
	}
	return change
}

// noteStale warns of a migration that may have changed rows without moving their cursor.
func (f *follower) noteStale(now *catalog.Table) {
	state := f.state
	// A column that has just been excluded is no migration.
	old := state.Look.Narrow("", func(column schema.Column) bool { return !slices.Contains(f.shape.method.excluded, column.Name) })
	change := f.compareLooks(old, now)
	reason := change.CopyBecause
	for _, column := range change.Description.Columns {
		if reason == "" && column.OldValue != nil {
			reason = "its column " + column.Name + " was added with a value"
		}
	}
	if reason == "" {
		return
	}
	state.Stale, f.memory.comparison = reason, nil
	if state.Copy != nil {
		state.Copy.Outdated = true
	}
	until := "only their next write sends them"
	if f.env.rules.reconciles() {
		until = "the next reconcile sends them"
	}
	console.Warn(fmt.Sprintf("rows of %s may have changed unseen, since %s; %s", f.shape.name(), reason, until), "to copy the table again: "+f.env.advice.snapshot(f.shape.fullName()))
}

// noteRowSecurity warns whenever policies begin or cease to apply, since either changes the table's rows without a write.
func (f *follower) noteRowSecurity() {
	filtered, name := f.shape.look.filtered, f.shape.name()
	switch {
	case filtered == f.state.Filtered:
		return
	case filtered:
		console.Warn(fmt.Sprintf("row-level security applies to %s: rows that its policies hide from this user are not delivered, and count as deleted in a reconcile", name))
	default:
		console.Warn(fmt.Sprintf("row-level security no longer applies to %s: rows that it hid come only with their next write or a reconcile", name),
			"to copy the table again: "+f.env.advice.snapshot(f.shape.fullName()))
	}
	f.state.Filtered = filtered
}

// noteHeirs warns when the rows of other tables begin to be read with this one's.
func (f *follower) noteHeirs() {
	if f.shape.inherited() && !f.state.Inherited {
		console.Warn(fmt.Sprintf("other tables inherit from %s: their rows are delivered as its own, and of two rows with one key only one survives", f.shape.name()),
			"to follow each table on its own, use --all-tables")
	}
	f.state.Inherited = f.shape.inherited()
}
