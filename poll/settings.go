package poll

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// The defaults of the flags.
const (
	DefaultInterval = 2 * time.Second
	DefaultOverlap  = time.Minute
	DefaultPageSize = 1000
)

// A capture's settings have one of two forms:
//
//	one table     Table, Cursor and Key, which bind the capture; its state is in format version 1
//	many tables   Tables or AllTables, with Cursors and Keys; every mirror has this form
//
// A command line gives only the lists. A capture may go from the first form to the second, and never back.

func namesMany(settings capture.Settings) bool { return settings.AllTables || len(settings.Tables) > 0 }

// invocation is a run's settings beside those that its capture had.
type invocation struct {
	settings capture.Settings // the remembered ones with this run's flags on top; names are respelt as they are resolved
	before   capture.Settings
	bound    bool
	given    func(flag string) bool
}

// chooseForm puts the settings into one of the two forms. Doing so twice changes nothing.
func (in *invocation) chooseForm() error {
	s := &in.settings
	s.Interval = cmp.Or(s.Interval, capture.Duration(DefaultInterval))
	s.PageSize = cmp.Or(s.PageSize, DefaultPageSize)
	s.Overlap = cmp.Or(s.Overlap, new(capture.Duration(DefaultOverlap)))
	if in.given("table") && len(s.Tables) > 0 {
		if s.AllTables && in.given("all-tables") {
			return fault.New(fault.Usage, "--all-tables takes every table, so --table has no meaning beside it").Hint("leave one of them out")
		}
		s.AllTables = false
	}
	if s.AllTables || len(s.Tables) > 1 || s.Mirror || namesMany(in.before) {
		return in.takeMany()
	}
	in.takeOne()
	return nil
}

func warnOfRepeat(flag string) {
	console.Warn("--" + flag + " takes one value for a table, and was given several; the last one counts")
}

func (in *invocation) takeOne() {
	s := &in.settings
	if len(s.Tables) == 1 {
		s.Table = s.Tables[0]
	}
	for i, text := range s.Cursors {
		cursor := in.withoutOwnTable(text)
		if i > 0 && cursor != s.Cursor {
			warnOfRepeat("cursor")
		}
		s.Cursor = cursor
	}
	if len(s.Keys) > 0 {
		s.Key = nil
	}
	for _, list := range s.Keys {
		s.Key = append(s.Key, commaList(in.withoutOwnTable(list))...)
	}
	s.Tables, s.Cursors, s.Keys = nil, nil, nil
}

// withoutOwnTable reads TABLE=VALUE where there is only one table. Any other text with that sign may be a column's name.
func (in *invocation) withoutOwnTable(text string) string {
	table, value, found := strings.Cut(text, "=")
	if found && (endsWithName(in.settings.Table, table) || endsWithName(table, in.settings.Table)) {
		return value
	}
	return text
}

func (in *invocation) takeMany() error {
	s, before := &in.settings, in.before
	if s.From != "" && in.given("from") {
		return fault.New(fault.Usage, "--from is a position in one table, and this capture has many, or mirrors them").Hint("leave out --from")
	}
	if before.Table != "" {
		name := before.Schema + "." + before.Table
		before.Cursors, before.Keys = []string{name + "=" + before.Cursor}, []string{name + "=" + strings.Join(before.Key, ",")}
		if !in.given("schema") {
			s.Schema = "" // it was only that table's
		}
		if len(s.Tables) == 0 {
			s.Tables = []string{name}
		}
	}
	if len(s.Tables) == 0 && namesMany(before) && !s.AllTables {
		return fault.New(fault.Usage, "without --all-tables the capture has no table").Hint("name the tables to keep with --table")
	}
	if s.AllTables || len(s.Tables) == 0 {
		s.AllTables, s.Tables = true, nil
	}
	s.Cursors, s.Keys = mergeChoices("cursor", before.Cursors, s.Cursors), mergeChoices("key", before.Keys, s.Keys)
	s.Table, s.Cursor, s.Key, s.From = "", "", nil, ""
	return nil
}

// mergeChoices adds values of --cursor or --key to the remembered ones, so that naming one table's does not change another's.
func mergeChoices(flag string, remembered, given []string) []string {
	merged := slices.Clone(remembered)
	values := map[string]string{}
	for _, choice := range given {
		table, value := splitChoice(choice)
		if earlier, repeated := values[table]; repeated && earlier != value {
			warnOfRepeat(flag)
		}
		values[table] = value
		merged = slices.DeleteFunc(merged, func(earlier string) bool {
			other, _ := splitChoice(earlier)
			return other == table
		})
		merged = append(merged, choice)
	}
	return merged
}

// splitChoice reads TABLE=VALUE. A value alone has no table.
func splitChoice(text string) (table, value string) {
	if table, value, found := strings.Cut(text, "="); found {
		return strings.TrimSpace(table), strings.TrimSpace(value)
	}
	return "", strings.TrimSpace(text)
}

// choiceFor returns the last value that names the table, and else the one that names none.
func choiceFor(choices []string, name sqldb.Name) (value string, forThisTable bool) {
	for _, choice := range choices {
		switch table, text := splitChoice(choice); {
		case table == "" && !forThisTable:
			value = text
		case table != "" && sqldb.MatchTables(table, []sqldb.Name{name}) != nil:
			value, forThisTable = text, true
		}
	}
	return value, forThisTable
}

func commaList(text string) (names []string) {
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// endsWithName reports whether a typed name is a remembered one, or its last parts.
// It is for names that the catalog can no longer resolve.
func endsWithName(remembered, typed string) bool {
	plain := func(name string) string {
		return "." + strings.ToLower(strings.NewReplacer(`"`, "", "`", "").Replace(strings.TrimSpace(name)))
	}
	return strings.HasSuffix(plain(remembered), plain(typed))
}

// policy is the settings as the work on a table needs them.
type policy struct {
	once, many, mirror bool
	interval, overlap  time.Duration
	pageSize           int
	reconcile          *capture.Duration // nil if it is off, or in a mirror left to the table's pace
}

func policyOf(settings capture.Settings) policy {
	return policy{
		many: namesMany(settings), mirror: settings.Mirror,
		interval: time.Duration(settings.Interval), pageSize: settings.PageSize, reconcile: settings.Reconcile,
		// A clock that counts in seconds must have moved on from a span before that settles.
		overlap: max(time.Duration(*settings.Overlap), time.Second),
	}
}

// reconciles reports whether whole tables are compared with the ledger, which must then keep every row.
func (p policy) reconciles() bool { return p.reconcile != nil || p.mirror }
