package verify

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"cdc/codec"
	"cdc/internal/console"
)

const (
	differencesShown = 10 // of each table
	columnsShown     = 5  // of each difference
	valueBytesShown  = 48
)

// textOutput is the report for people: a line a table, and then each table's first differences.
type textOutput struct {
	page  *console.Page
	first map[*tableResult]*firstDifferences
}

type firstDifferences struct {
	count int
	rows  int64
	lines []string
}

func newTextOutput(out io.Writer) *textOutput {
	return &textOutput{console.NewPage(out), map[*tableResult]*firstDifferences{}}
}

func (o *textOutput) firstOf(table *tableResult) *firstDifferences {
	if o.first[table] == nil {
		o.first[table] = &firstDifferences{}
	}
	return o.first[table]
}

func (o *textOutput) showsValues(table *tableResult) bool {
	return o.firstOf(table).count < differencesShown
}

func (o *textOutput) lacking(table *tableResult, columns []string) error {
	first := o.firstOf(table)
	if table.MissingTable {
		first.lines = append(first.lines, "the copy lacks this table")
		return nil
	}
	for _, name := range columns {
		first.lines = append(first.lines, "the copy lacks column "+name)
	}
	return nil
}

func (o *textOutput) difference(table *tableResult, one difference) error {
	first := o.firstOf(table)
	if first.count == differencesShown {
		return nil
	}
	first.count++
	first.rows += one.rows
	first.lines = append(first.lines, fmt.Sprintf("%-8s %s", one.verdict, describeRow(one)))
	for i, name := range one.names {
		switch source, copied := one.values[sourceSide], one.values[copySide]; {
		case i == columnsShown:
			first.lines = append(first.lines, "         and "+strings.Join(one.names[i:], ", "))
			return nil
		case source == nil || copied == nil:
			first.lines = append(first.lines, "         "+name)
		default:
			from := firstUnlike(source[i].Text, copied[i].Text)
			first.lines = append(first.lines, fmt.Sprintf("         %s: %s at the source, %s in the copy", name, showValue(source[i], from), showValue(copied[i], from)))
		}
	}
	return nil
}

func describeRow(one difference) string {
	row := "a row without a key"
	if id := spellID(one.key); id != nil {
		row = *id
		if row == "" || strings.TrimSpace(row) != row {
			row = strconv.Quote(row)
		}
	}
	if one.rows > 1 {
		return fmt.Sprintf("%s, %d times", row, one.rows)
	}
	return row
}

// firstUnlike returns where to start showing two texts, so that the place at which they part is in view.
func firstUnlike(a, b []byte) int {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if same < valueBytesShown*3/4 {
		return 0
	}
	from := same - valueBytesShown/2
	for from > 0 && !utf8.RuneStart(a[from]) {
		from--
	}
	return from
}

func showValue(value codec.Value, from int) string {
	if value.State != codec.Present {
		return "null"
	}
	end := min(from+valueBytesShown, len(value.Text))
	for spare := utf8.UTFMax; spare > 0 && end < len(value.Text) && !utf8.RuneStart(value.Text[end]); spare-- {
		end++
	}
	shown := strconv.Quote(string(value.Text[from:end]))
	if from > 0 {
		shown = "…" + shown
	}
	if end < len(value.Text) {
		shown += "…"
	}
	return shown
}

func (*textOutput) flush() error { return nil }

func (o *textOutput) finish(tables []*tableResult) error {
	if len(tables) == 0 {
		return nil
	}
	var rows [][]console.Cell
	for _, table := range tables {
		row := []console.Cell{{Text: table.Schema + "." + table.Table}}
		for _, count := range []int64{table.Rows, table.Missing, table.Extra, table.Changed} {
			row = append(row, console.Cell{Text: o.page.Count(count)})
		}
		rows = append(rows, append(row, resultCell(table)))
	}
	o.page.Table([]console.Column{
		{Title: "TABLE"}, {Title: "ROWS", Figure: true}, {Title: "MISSING", Figure: true},
		{Title: "EXTRA", Figure: true}, {Title: "CHANGED", Figure: true}, {Title: "RESULT"},
	}, rows)
	for _, table := range tables {
		o.addDifferences(table)
	}
	return o.page.Flush()
}

func resultCell(table *tableResult) console.Cell {
	cell := verdictCell(table)
	if table.Masked != nil && table.Error == nil {
		cell.Text += "; masked and not compared: " + strings.Join(table.Masked, ", ")
	}
	return cell
}

func verdictCell(table *tableResult) console.Cell {
	switch {
	case table.Error != nil:
		return console.Cell{Text: "not compared", Style: console.Bad}
	case !table.Equal:
		return console.Cell{Text: "differs", Style: console.Bad}
	case table.Changing > 0:
		return console.Cell{Text: fmt.Sprintf("equal (%s changing)", counted(table.Changing, "row")), Style: console.Good}
	}
	return console.Cell{Text: "equal", Style: console.Good}
}

func (o *textOutput) addDifferences(table *tableResult) {
	first := o.firstOf(table)
	if len(first.lines) == 0 {
		return
	}
	o.page.Heading(table.Schema + "." + table.Table)
	for _, line := range first.lines {
		o.page.Line(console.Plain, "  "+line)
	}
	if more := table.Missing + table.Extra + table.Changed - first.rows; more > 0 {
		o.page.Line(console.Faint, "  and "+o.page.Count(more)+" more, which --format json lists")
	}
}

func counted(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
