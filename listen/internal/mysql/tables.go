package mysql

import (
	"fmt"
	"slices"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/console"
	"cdc/internal/schema"
	"cdc/listen/internal/txn"
)

// tables keeps the captured tables, and what the consumer knows of them. It does no SQL.
type tables struct {
	state    *state
	filter   *filter
	allow    txn.Allow
	recorder *capture.Recorder
	warnings *console.Warnings

	byName        map[schema.Name]*table
	generation    int  // rises when a route may have changed
	statements    int  // that have touched the captured databases
	unsaved       bool // the state has changed since it was last encoded
	unreported    bool
	inTransaction bool
}

func newTables(own *state, filter *filter, allow txn.Allow, recorder *capture.Recorder, warnings *console.Warnings) *tables {
	ts := &tables{state: own, filter: filter, allow: allow, recorder: recorder, warnings: warnings}
	ts.index()
	return ts
}

func (ts *tables) index() {
	ts.byName = make(map[schema.Name]*table, len(ts.state.Tables))
	for _, t := range ts.state.Tables {
		ts.byName[t.name()] = t
	}
	ts.reshaped()
}

// databases returns those of the filter, and those that captured tables have been moved to.
func (ts *tables) databases() []string {
	databases := slices.Clone(ts.filter.databases)
	for _, t := range ts.state.Tables {
		if !slices.Contains(databases, t.name().Schema) {
			databases = append(databases, t.name().Schema)
		}
	}
	return databases
}

func (ts *tables) touch() { ts.unsaved, ts.unreported = true, true }

func (ts *tables) reshaped() {
	ts.generation++
	ts.touch()
}

func (ts *tables) newIdentity() string {
	ts.state.Numbered++
	return fmt.Sprintf("%s-%d", ts.recorder.Capture.Config.UID, ts.state.Numbered)
}

// adopt takes in a table; seen may be nil. cameFilled says why it may have rows that the log will not bring, and is empty if it has none.
func (ts *tables) adopt(name schema.Name, seen *look, cameFilled string) *table {
	t := &table{Look: &catalog.Table{Name: name, Description: schema.Description{Identity: ts.newIdentity()}}, Unsettled: true}
	if seen != nil {
		t.take(seen)
		ts.filter.noteExcluded(t)
	}
	ts.state.Tables = append(ts.state.Tables, t)
	ts.byName[name] = t
	ts.reshaped()
	switch opening := ts.state.Opening; {
	case ts.state.Mirror, opening == withSnapshot:
		t.Copy = &tableCopy{Holds: true}
	case opening == withResync:
		ts.copyAgain(t, "")
	case opening == opened && cameFilled != "":
		ts.doubt(t, cameFilled)
	}
	return t
}

// take makes a look the table's own. A column keeps the identity that its name has had.
func (t *table) take(seen *look) {
	next := *seen.table
	next.Name, next.Description.Identity = t.name(), t.Look.Description.Identity
	next.Description.Columns = slices.Clone(next.Description.Columns)
	for i := range next.Description.Columns {
		column := &next.Description.Columns[i]
		if known := findColumn(t.Look.Description.Columns, column.Name); known >= 0 {
			column.Identity = t.Look.Description.Columns[known].Identity
		} else {
			column.Identity = t.newColumnIdentity()
		}
	}
	t.Look, t.Definition = &next, seen.definition
	if t.Copy != nil && !t.Copy.Begun {
		t.Copy.Expected = max(seen.described.Rows, 0)
	}
}

func (t *table) newColumnIdentity() int {
	t.Numbered++
	return t.Numbered
}

// remove forgets a table. A mirror's consumer is told, under the name that it knows.
func (ts *tables) remove(t *table) error {
	t.statements++
	t.Copy = nil
	ts.state.Tables = slices.DeleteFunc(ts.state.Tables, func(other *table) bool { return other == t })
	delete(ts.byName, t.name())
	ts.reshaped()
	if !ts.state.Mirror || t.Sent == nil {
		return nil
	}
	described := t.Sent.Description
	described.Gone = true
	return ts.describe(t.Sent.Name, described)
}

// doubt acts on a reason to think that stored values have changed outside the log.
func (ts *tables) doubt(t *table, reason string) {
	switch {
	case t.held() && t.Copy.Cause == 0:
	case ts.state.Mirror:
		console.Info(fmt.Sprintf("table %s is copied again: %s", t.name(), reason))
		ts.copyAgain(t, reason)
	case t.Stale != reason:
		t.Stale = reason
		ts.touch()
		ts.warnStale(t)
	}
}

func (ts *tables) warnStale(t *table) {
	ts.warnings.Once(fmt.Sprintf("a copy of table %s may now be wrong: %s", t.name(), t.Stale),
		fmt.Sprintf("to send it again: %s --table %s", ts.recorder.Capture.Command("snapshot"), console.ShellWord(t.name().String())))
}

// copyAgain plans a copy in place of any that is under way.
func (ts *tables) copyAgain(t *table, reason string) {
	ts.touch()
	if t.held() {
		t.Copy.Cause = 0
		return
	}
	// Without a notice or a truncate before the copy, a delete that was dropped would never be made up for.
	truncates := !ts.state.Mirror && ts.allow.Has(txn.AllowTruncate)
	t.Copy = &tableCopy{Reason: reason, Holds: ts.state.Mirror || truncates, Truncates: truncates}
	if !t.Copy.Holds {
		ts.warnings.Once("tables are copied again, but rows that the source no longer has remain in your destination, and a table without a key gets its rows twice",
			`for a "truncate" event before the copy, listen with --allow truncate and ask again`)
	}
}

// narrow returns the table's look without the excluded columns.
func (ts *tables) narrow(t *table) *catalog.Table {
	return t.Look.Narrow("", func(column schema.Column) bool { return !ts.filter.hides(t, column.Name) }).Masked(ts.recorder.Masks())
}

// announce follows a change of the table's look, with a schema event or a copy. fills are those of added columns, by identity.
func (ts *tables) announce(t *table, fills map[int]binlog.Fill) error {
	now := ts.narrow(t)
	if ts.state.Mirror && t.held() {
		return nil // its schema event goes before its copy
	}
	if t.Sent == nil {
		t.Sent = now
		ts.touch()
		return nil
	}
	change := compare(t.Sent, now, fills)
	if !change.Reshaped && t.Sent.Scope == now.Scope {
		return nil
	}
	ts.reshaped()
	if !ts.state.Mirror {
		t.Sent = now
		if reason := staleBecause(change); reason != "" {
			ts.doubt(t, reason)
		}
		return nil
	}
	if change.CopyBecause != "" {
		ts.doubt(t, change.CopyBecause)
		return nil
	}
	t.Sent = now
	return ts.describe(now.Name, change.Description)
}

func staleBecause(change catalog.Change) string {
	for _, column := range change.Description.Columns {
		if column.OldValue != nil && change.CopyBecause == "" {
			return "its column " + column.Name + " was added with a value in the rows that were there"
		}
	}
	return change.CopyBecause
}

func (ts *tables) describe(name schema.Name, described schema.Description) error {
	text, err := json.MarshalWithOption(described, json.DisableHTMLEscape())
	if err != nil {
		return err
	}
	return ts.notify(&codec.Event{Table: &codec.Table{Schema: name.Schema, Name: name.Name}, Operation: codec.Schema, Description: text})
}

func (ts *tables) notify(notice *codec.Event) (err error) {
	if !ts.inTransaction {
		return ts.recorder.AddRow(notice)
	}
	_, err = ts.recorder.Add(notice)
	return err
}

// refilter brings the tables in line with the filters of this run, and with whether it mirrors.
func (ts *tables) refilter(matched names, mirror bool) error {
	earlier := ts.state.Names
	narrows := lifts(earlier.Tables, matched.Tables) && len(matched.Tables) > 0 || len(earlier.Tables) == 0 && len(matched.Tables) > 0
	becomesMirror := mirror && !ts.state.Mirror
	for _, t := range slices.Clone(ts.state.Tables) {
		if narrows && !ts.filter.passes(t.name()) {
			if err := ts.remove(t); err != nil {
				return err
			}
		}
	}
	ts.state.Names, ts.state.Mirror = matched, mirror
	for _, t := range ts.state.Tables {
		if lifts(earlier.Columns, matched.Columns) {
			t.Excluded = nil
		}
		ts.filter.noteExcluded(t)
		if becomesMirror {
			t.Sent, t.Met, t.Stale, t.Copy = nil, nil, "", &tableCopy{Holds: true}
		}
		if t.Stale != "" {
			ts.warnStale(t)
		}
		if t.Sent == nil && t.Unsettled {
			continue // the log has made it, and only the catalog can show its key
		}
		if err := ts.announce(t, nil); err != nil {
			return err
		}
	}
	return nil
}
