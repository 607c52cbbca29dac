package console

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// Style is how text stands out on a terminal.
type Style string

// The styles, as the parameters of their escape sequences.
const (
	Plain   Style = ""
	Strong  Style = "1"
	Faint   Style = "2"
	Bad     Style = "31"
	Good    Style = "32"
	Caution Style = "33"
)

// Page composes a report. For a terminal it rounds figures, fits the width and adds colour;
// anywhere else figures are exact and nothing is cut or wrapped. All text is made Printable.
type Page struct {
	out    io.Writer
	width  int // 0 off a terminal
	colour bool
	text   strings.Builder
}

// NewPage returns an empty page that Flush writes to out.
func NewPage(out io.Writer) *Page {
	page := &Page{out: out}
	if file, ok := out.(*os.File); ok && IsTerminal(file) {
		page.width = widthOf(file)
		page.colour = ShowsColour(file)
	}
	return page
}

// ShowsColour reports whether the file is a terminal that can show colour, to a person who wants it.
func ShowsColour(file *os.File) bool {
	return IsTerminal(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func widthOf(terminal *os.File) int {
	if width, _, err := term.GetSize(int(terminal.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// OnTerminal reports whether a person is watching.
func (p *Page) OnTerminal() bool { return p.width > 0 }

// Flush writes the page.
func (p *Page) Flush() error {
	defer p.text.Reset()
	_, err := io.WriteString(p.out, p.text.String())
	return err
}

// Size writes a number of bytes.
func (p *Page) Size(bytes int64) string {
	if p.OnTerminal() {
		return Size(bytes)
	}
	return fmt.Sprintf("%dB", bytes)
}

// Age writes a duration.
func (p *Page) Age(age time.Duration) string {
	if p.OnTerminal() {
		return Age(age)
	}
	return fmt.Sprintf("%ds", max(age, 0)/time.Second)
}

// Count writes a number of things.
func (p *Page) Count(count int64) string {
	if p.OnTerminal() {
		return humanize.Comma(count)
	}
	return strconv.FormatInt(count, 10)
}

// Counted writes a number of things with their noun: "1 event", "2 events".
func (p *Page) Counted(count int64, noun string) string {
	return p.Count(count) + " " + english.PluralWord(int(count), noun, "")
}

// Gap parts what follows from what came before, if anything did.
func (p *Page) Gap() {
	if p.text.Len() > 0 {
		p.text.WriteByte('\n')
	}
}

// Heading starts a section.
func (p *Page) Heading(title string) {
	p.Gap()
	p.Line(Strong, title)
}

// Line adds text that is never wrapped, so that it can be pasted.
func (p *Page) Line(style Style, text string) {
	p.text.WriteString(p.paint(style, Printable(text)) + "\n")
}

// Prose adds text behind a label, and wraps it under its own first word.
func (p *Page) Prose(style Style, label, text string) {
	label = Printable(label)
	indent := uniseg.StringWidth(label)
	p.text.WriteString(p.paint(style, label))
	column := indent
	for i, word := range strings.Split(Printable(text), " ") {
		width := uniseg.StringWidth(word)
		switch {
		case i == 0:
		case p.OnTerminal() && column+1+width > p.width:
			p.text.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		default:
			p.text.WriteByte(' ')
			column++
		}
		p.text.WriteString(word)
		column += width
	}
	p.text.WriteByte('\n')
}

func (p *Page) paint(style Style, text string) string {
	if !p.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Column describes a column of a table.
type Column struct {
	Title  string
	Figure bool // aligned to the right, and never cut
}

// Cell is one value in a table. An empty one shows as "-".
type Cell struct {
	Text  string
	Style Style
}

const gutter = "  "

// Table adds aligned rows under their titles.
func (p *Page) Table(columns []Column, rows [][]Cell) {
	grid := [][]Cell{make([]Cell, len(columns))}
	for i, column := range columns {
		grid[0][i] = Cell{column.Title, Faint}
	}
	widths := make([]int, len(columns))
	grid = append(grid, rows...)
	for r, row := range grid {
		grid[r] = slices.Clone(row)
		for i, cell := range row {
			if grid[r][i].Text = Printable(cell.Text); cell.Text == "" {
				grid[r][i].Text = "-"
			}
			widths[i] = max(widths[i], uniseg.StringWidth(grid[r][i].Text))
		}
	}
	p.narrow(columns, widths)
	for _, row := range grid {
		cells := make([]string, len(row))
		for i, cell := range row {
			text := cut(cell.Text, widths[i])
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(text))
			if cells[i] = p.paint(cell.Style, text) + padding; columns[i].Figure {
				cells[i] = padding + p.paint(cell.Style, text)
			}
		}
		p.text.WriteString(strings.TrimRight(strings.Join(cells, gutter), " ") + "\n")
	}
}

// narrow takes from the widest column of text until the table fits, or every one is as narrow as its title.
func (p *Page) narrow(columns []Column, widths []int) {
	total := len(gutter) * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	for ; p.OnTerminal() && total > p.width; total-- {
		widest := -1
		for i, column := range columns {
			if !column.Figure && widths[i] > len(column.Title) && (widest < 0 || widths[i] > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			return
		}
		widths[widest]--
	}
}

// cut shortens text to a width, between characters as a terminal draws them.
func cut(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	var kept strings.Builder
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		if width -= characters.Width(); width < 1 {
			break
		}
		kept.WriteString(characters.Str())
	}
	return kept.String() + "…"
}
