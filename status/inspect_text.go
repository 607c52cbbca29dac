package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// tablesOnTerminal keeps a large schema from scrolling the problems off the screen.
const tablesOnTerminal = 10

func (found *inspection) print(page *console.Page, dsn sqldb.DSN) {
	printProblems(page, console.Bad, "problem: ", found.Problems)
	if found.Server == nil {
		page.Heading(fmt.Sprintf("%s database %s", map[sqldb.Driver]string{sqldb.MySQL: "MySQL", sqldb.SQLite: "SQLite"}[dsn.Driver], cmp.Or(found.Database, "server")))
	} else {
		found.printServer(page)
		found.printSlots(page)
		found.printPublications(page)
	}
	found.printTables(page, dsn)
	printProblems(page, console.Caution, "hidden: ", found.Hidden)
}

func printProblems(page *console.Page, style console.Style, label string, problems []problem) {
	for _, one := range problems {
		page.Gap()
		page.Prose(style, label, one.Message)
		for _, hint := range one.Hints {
			printHint(page, hint)
		}
	}
}

// printHint gives the command in a hint a line of its own, so that it can be copied whole.
func printHint(page *console.Page, hint string) {
	const label = "   hint: "
	words, paste, found := strings.Cut(hint, ": ")
	switch {
	case found && page.OnTerminal():
		page.Prose(console.Faint, label, words+":")
		page.Line(console.Plain, strings.Repeat(" ", len(label))+paste)
	case strings.Contains(hint, "; --") || strings.HasSuffix(hint, ";"):
		page.Line(console.Plain, label+hint)
	default:
		page.Prose(console.Faint, label, hint)
	}
}

func (found *inspection) printServer(page *console.Page) {
	server := found.Server
	page.Heading(fmt.Sprintf("PostgreSQL %s, database %s, role %s", server.Version, found.Database, server.Role))
	style, verdict := console.Good, "ready for listen: "
	if !server.Ready {
		style, verdict = console.Bad, "not ready for listen: "
	}
	limit := "a slot may hold any amount of WAL (max_slot_wal_keep_size)"
	if server.MaxSlotWalBytes != nil {
		limit = "a slot may hold " + page.Size(*server.MaxSlotWalBytes) + " of WAL"
	}
	page.Prose(style, verdict, fmt.Sprintf("wal_level is %s; %d of %d senders and %d of %d slots are free; %s",
		server.WalLevel, server.FreeSenders, server.MaxSenders, server.FreeSlots, server.MaxSlots, limit))
}

func (found *inspection) printSlots(page *console.Page) {
	page.Gap()
	if len(found.Slots) == 0 {
		page.Line(console.Plain, "There are no slots.")
		return
	}
	var rows [][]console.Cell
	for _, slot := range found.Slots {
		kind, pid := slot.Type, ""
		if slot.Plugin != nil {
			kind = *slot.Plugin
		}
		if slot.Reader != nil {
			pid = strconv.Itoa(slot.Reader.Pid)
		}
		why := console.Cell{Text: string(slot.Reason), Style: console.Caution}
		switch {
		case slot.Reason == keepingUp:
			why = console.Cell{}
		case slot.Reason == invalidated || slot.RetainedWalBytes >= troublingWal && slot.Reason != catchingUp:
			why.Style = console.Bad
		}
		rows = append(rows, []console.Cell{
			{Text: slot.Name}, {Text: kind}, {Text: pid},
			{Text: page.Size(slot.LagBytes)}, {Text: page.Size(slot.RetainedWalBytes)}, {Text: optional(slot.SafeWalBytes, page.Size)}, why,
		})
	}
	page.Table([]console.Column{
		{Title: "SLOT"}, {Title: "PLUGIN"}, {Title: "PID", Figure: true},
		{Title: "LAG", Figure: true}, {Title: "RETAINED", Figure: true}, {Title: "ROOM", Figure: true}, {Title: "WHY"},
	}, rows)
	for _, slot := range found.Slots {
		if slot.Database != nil && *slot.Database != found.Database {
			page.Prose(console.Plain, "  ", fmt.Sprintf("%s belongs to database %s.", slot.Name, *slot.Database))
		}
		explained := slices.ContainsFunc(found.Problems, func(p problem) bool { return strings.HasPrefix(p.Message, "slot "+slot.Name+" ") })
		if slot.Reader != nil && !explained {
			page.Prose(console.Plain, "  ", slot.Name+": "+slot.Explanation+".")
		}
	}
}

func (found *inspection) printPublications(page *console.Page) {
	page.Gap()
	if len(found.Publications) == 0 {
		page.Prose(console.Plain, "", "This database has no publication, which listen and peek need; see cdc inspect --help for the SQL.")
		return
	}
	var rows [][]console.Cell
	for _, publication := range found.Publications {
		tables := page.Count(publication.Tables)
		if publication.AllTables {
			tables = "all"
		}
		rows = append(rows, []console.Cell{{Text: publication.Name}, {Text: tables}, {Text: strings.Join(publication.Operations, ",")}})
	}
	page.Table([]console.Column{{Title: "PUBLICATION"}, {Title: "TABLES", Figure: true}, {Title: "SENDS"}}, rows)
}

func (found *inspection) printTables(page *console.Page, dsn sqldb.DSN) {
	tables := found.Tables
	if page.OnTerminal() {
		tables = tables[:min(len(tables), tablesOnTerminal)]
	}
	var rows [][]console.Cell
	var polls, listens []string
	for _, table := range tables {
		name := table.Schema + "." + table.Name
		if dsn.Driver == sqldb.SQLite {
			name = table.Name
		}
		key := console.Cell{Text: strings.Join(table.Key, ",")}
		switch {
		case table.Command != nil:
			polls = append(polls, *table.Command)
		case table.View:
			key = console.Cell{Text: "(view: needs --key)", Style: console.Caution}
		default:
			key = console.Cell{Text: "(none)", Style: console.Caution}
		}
		rows = append(rows, []console.Cell{{Text: name}, {Text: optional(table.EstimatedRows, page.Count)}, key, {Text: strings.Join(table.Cursors, ",")}})
	}
	page.Gap()
	if len(tables) == 0 {
		page.Line(console.Plain, "There are no tables.")
	} else {
		page.Table([]console.Column{{Title: "TABLE"}, {Title: "ROWS", Figure: true}, {Title: "KEY"}, {Title: "CURSORS"}}, rows)
	}
	if more := len(found.Tables) - len(tables); more > 0 {
		page.Prose(console.Plain, "", fmt.Sprintf("… and %s more: choose with --table or --schema, or pipe into less.", page.Count(int64(more))))
	}
	for _, slot := range found.Slots {
		if slot.Command != nil {
			listens = append(listens, *slot.Command)
		}
	}
	printCommands(page, "To poll a table:", polls)
	printCommands(page, "To stream a slot that no other program needs:", listens)
}

func printCommands(page *console.Page, heading string, commands []string) {
	if len(commands) > 0 {
		page.Heading(heading)
	}
	for _, line := range commands {
		page.Line(console.Plain, "  "+line)
	}
}

// optional shows a value that may be unknown, and nothing if it is.
func optional[T any](value *T, show func(T) string) string {
	if value == nil {
		return ""
	}
	return show(*value)
}
