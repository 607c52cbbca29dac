package history

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// Query says which changes to show. What is left empty lets all pass.
type Query struct {
	Since, Until time.Time // both are included
	Tables       []string  // as typed
	IDs          []string  // as the format rows spells them
}

// filter picks a query's events, and remembers enough to say why it picked none.
type filter struct {
	since, until int64
	typed        []string
	ids          []*codec.ID

	lastTable  *codec.Table
	lastPasses bool
	passing    map[sqldb.Name]bool
	matched    map[string]bool       // of the typed names
	unfit      map[sqldb.Name]string // why no id can be a key of that table
	anyFits    bool
	foundID    bool
}

var uuid = regexp.MustCompile(`^(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

func newFilter(query Query) *filter {
	f := &filter{
		since: math.MinInt64, until: math.MaxInt64, typed: query.Tables,
		passing: map[sqldb.Name]bool{}, matched: map[string]bool{}, unfit: map[sqldb.Name]string{},
	}
	if !query.Since.IsZero() {
		f.since = query.Since.UnixMicro()
	}
	if !query.Until.IsZero() {
		f.until = query.Until.UnixMicro()
	}
	for _, text := range query.IDs {
		f.ids = append(f.ids, codec.ParseID(text))
		// A server takes a UUID in either case, and prints it in lower case.
		if lower := strings.ToLower(text); lower != text && uuid.MatchString(text) {
			f.ids = append(f.ids, codec.ParseID(lower))
		}
	}
	return f
}

// pick is an event to show.
type pick struct {
	event  int
	closes bool // no other of its transaction follows in the frame
}

func (f *filter) appendPicks(picks []pick, from frame) []pick {
	for event := range from.events.Len() {
		if f.passes(from, event) {
			picks = append(picks, pick{event: event})
		}
		if len(picks) > 0 && !picks[len(picks)-1].closes {
			_, picks[len(picks)-1].closes = from.events.Ends(event)
		}
	}
	return picks
}

func (f *filter) passes(from frame, event int) bool {
	if at := from.timeOf(event); at < f.since || at > f.until {
		return false
	}
	if table := from.events.Table(event); table != f.lastTable {
		f.lastTable, f.lastPasses = table, f.tablePasses(table)
	}
	if !f.lastPasses || f.ids == nil {
		return f.lastPasses
	}
	for _, id := range f.ids {
		if from.events.HasID(event, id) {
			f.foundID = true
			return true
		}
	}
	return from.events.Truncates(event) // which is the end of every row
}

func (f *filter) tablePasses(table *codec.Table) bool {
	name := sqldb.Name{Schema: table.Schema, Table: table.Name}
	passes, known := f.passing[name]
	if !known {
		passes = f.matchName(name)
		f.passing[name] = passes
	}
	if passes && f.ids != nil && len(table.Columns) > 0 {
		f.checkKey(name, table)
	}
	return passes
}

// matchName takes a typed name whole, and as a list with commas.
func (f *filter) matchName(name sqldb.Name) bool {
	passes := len(f.typed) == 0
	for _, whole := range f.typed {
		for _, typed := range append(sqldb.SplitNames(whole), whole) {
			if sqldb.MatchTables(typed, []sqldb.Name{name}) != nil {
				passes, f.matched[typed] = true, true
			}
		}
	}
	return passes
}

func (f *filter) checkKey(name sqldb.Name, table *codec.Table) {
	if len(table.Key) == 1 || slices.ContainsFunc(f.ids, func(id *codec.ID) bool { return id.Width() == len(table.Key) }) {
		f.anyFits = true
		return
	}
	if f.unfit[name] != "" {
		return
	}
	f.unfit[name] = "it has no key"
	if len(table.Key) > 0 {
		var columns []string
		for _, index := range table.Key {
			columns = append(columns, table.Columns[index].Name)
		}
		f.unfit[name] = "it takes a value for each of " + strings.Join(columns, ",")
	}
}

// explain tells of the parts of the query that could not have matched, since they may be typing mistakes.
func (f *filter) explain() {
	byName := func(a, b sqldb.Name) int { return strings.Compare(a.String(), b.String()) }
	var seen []string
	for _, name := range slices.SortedFunc(maps.Keys(f.passing), byName) {
		if name.Table != "" {
			seen = append(seen, name.String())
		}
	}
	const shown = 10
	if len(seen) > shown {
		seen = append(seen[:shown], fmt.Sprintf("and %d more", len(seen)-shown))
	}
	for _, whole := range f.typed {
		for _, typed := range sqldb.SplitNames(whole) {
			if !f.matched[whole] && !f.matched[typed] && seen != nil {
				console.Note("no table "+typed+" has a change in that time", "these have: "+strings.Join(seen, ", "))
			}
		}
	}
	if f.anyFits && len(f.typed) == 0 {
		return
	}
	for _, name := range slices.SortedFunc(maps.Keys(f.unfit), byName) {
		console.Warn(fmt.Sprintf("--id can find no row of table %s: %s", name, f.unfit[name]))
	}
}
