package scan

import (
	"bytes"
	"iter"
	"slices"

	"cdc/codec"
)

// pageBytes cuts a page of wide rows short, so that memory does not grow with a query's limit.
const pageBytes = 6 << 20

// valueBytes is what a value takes beside its text.
const valueBytes = 32

// Row holds a value for each of a table's Columns, and after them the sort values that differ from their column's text.
type Row []codec.Value

// PositionIn copies the row's place in an order.
func (r Row) PositionIn(order Order) Position {
	place := make(Position, len(order))
	for i, term := range order {
		place[i] = append([]byte{}, r[term.SortIndex].Text...)
	}
	return place
}

// Position is a place in an order: the sort values of a row, or the first few of them. nil is the beginning.
type Position = [][]byte

// SamePosition reports whether two positions are spelt alike.
func SamePosition(a, b Position) bool { return slices.EqualFunc(a, b, bytes.Equal) }

// Page holds one query's rows. They are valid until the page is filled again. The zero value is ready.
type Page struct {
	width  int
	values []codec.Value
	text   []byte
	more   bool
}

// Len returns the number of rows.
func (p *Page) Len() int { return len(p.values) / p.width }

// Row returns the ith row.
func (p *Page) Row(i int) Row { return p.values[i*p.width : (i+1)*p.width] }

// Last returns the last row of a page that has one.
func (p *Page) Last() Row { return p.Row(p.Len() - 1) }

// More reports whether the query may have rows beyond these.
func (p *Page) More() bool { return p.more }

// EachRow visits the rows in order, until visit fails.
func (p *Page) EachRow(visit func(Row) error) error {
	for i := range p.Len() {
		if err := visit(p.Row(i)); err != nil {
			return err
		}
	}
	return nil
}

// Parts splits the page into pages of at most so many rows, which share its memory.
func (p *Page) Parts(rows int) iter.Seq[*Page] {
	return func(yield func(*Page) bool) {
		for values := range slices.Chunk(p.values, rows*p.width) {
			if !yield(&Page{width: p.width, values: values}) {
				return
			}
		}
	}
}

func (p *Page) reset(width int) {
	p.shrink()
	p.width, p.values, p.text, p.more = width, p.values[:0], p.text[:0], false
}

// swollen reports whether a large value has taken the page far past its size.
func (p *Page) swollen() bool { return cap(p.text) > 2*pageBytes }

// shrink empties a page that is swollen.
func (p *Page) shrink() {
	if p.swollen() {
		p.text, p.values = nil, nil
	}
}

func (p *Page) full() bool { return len(p.text)+valueBytes*len(p.values) >= pageBytes }

func (p *Page) addNull() { p.values = append(p.values, codec.Value{State: codec.Null}) }

// add takes p.text with one value appended. Earlier values may stay in an array that the text has outgrown.
func (p *Page) add(grown []byte) {
	p.values = append(p.values, codec.Value{State: codec.Present, Text: grown[len(p.text):len(grown):len(grown)]})
	p.text = grown
}
