package inspect

import (
	"fmt"
	"strings"

	"cdc/internal/console"
)

// tablesOnTerminal keeps a large schema from scrolling the problems off the screen.
const tablesOnTerminal = 10

func (found *inspection) print(page *console.Page, kind engine) {
	printProblems(page, console.Bad, "problem: ", found.Problems)
	kind.printServer(page, found)
	found.printTables(page, kind)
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

func (found *inspection) printTables(page *console.Page, kind engine) {
	tables := found.Tables
	if page.OnTerminal() {
		tables = tables[:min(len(tables), tablesOnTerminal)]
	}
	var rows [][]console.Cell
	var polls, listens []string
	for _, table := range tables {
		key := console.Cell{Text: strings.Join(table.Key, ",")}
		switch {
		case table.Command != nil:
			polls = append(polls, *table.Command)
		case table.View:
			key = console.Cell{Text: "(view: needs --key)", Style: console.Caution}
		default:
			key = console.Cell{Text: "(none)", Style: console.Caution}
		}
		rows = append(rows, []console.Cell{{Text: kind.tableTitle(table)}, {Text: console.IfKnown(table.EstimatedRows, page.Count)}, key, {Text: strings.Join(table.Cursors, ",")}})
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
