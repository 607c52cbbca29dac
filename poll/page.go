package poll

import (
	"bytes"
	"slices"
	"time"

	"cdc/codec"
)

// pageBytes cuts a page of wide rows short, so that memory does not grow with --page-size.
const pageBytes = 6 << 20

// valueBytes is what a value takes beside its text.
const valueBytes = 32

// row holds a value for each selected column, and after them the sort values that differ from their column's text.
type row []codec.Value

// page holds one query's rows. They are valid until the page is reset.
type page struct {
	width  int
	values []codec.Value
	text   []byte
	more   bool // the query may have rows beyond these
	took   time.Duration
}

func (p *page) reset(width int) {
	if cap(p.text) > 2*pageBytes {
		p.text, p.values = nil, nil
	}
	p.width, p.values, p.text, p.more = width, p.values[:0], p.text[:0], false
}

func (p *page) len() int      { return len(p.values) / p.width }
func (p *page) row(i int) row { return p.values[i*p.width : (i+1)*p.width] }
func (p *page) last() row     { return p.row(p.len() - 1) }
func (p *page) full() bool    { return len(p.text)+valueBytes*len(p.values) >= pageBytes }

func (p *page) addNull() { p.values = append(p.values, codec.Value{State: codec.Null}) }

// add takes p.text with one value appended. Earlier values may stay in an array that the text has outgrown.
func (p *page) add(grown []byte) {
	p.values = append(p.values, codec.Value{State: codec.Present, Text: grown[len(p.text):len(grown):len(grown)]})
	p.text = grown
}

// position is a place in an order: the sort values of a row, or the first few of them. nil is the beginning.
type position [][]byte

func (p position) equal(other position) bool { return slices.EqualFunc(p, other, bytes.Equal) }

// positionIn copies the row's place in an order.
func (r row) positionIn(order []term) position {
	place := make(position, len(order))
	for i, term := range order {
		place[i] = append([]byte{}, r[term.sortIndex].Text...)
	}
	return place
}
