package mysql

import (
	"encoding/binary"
	"slices"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/scan"
)

// window watches the log between the reading of a table's rows and their delivery. A nil window watches nothing.
type window struct {
	table   *table
	spoiled bool // what was read cannot be lined up with the log

	// For a page of a table with a key:
	rows *scan.Table
	page *scan.Page
	keys map[string]int // its rows, once a change has come
	left []bool         // those that a change has overtaken
	key  []byte

	// For a table without one:
	view *binlog.View
}

func (w *window) noteTransaction(t *table, gtid binlog.GTID) {
	if w != nil && w.table == t && w.view != nil && !w.view.SurelySees(gtid) {
		w.spoiled = true
	}
}

// noteChange leaves a row out of the page. Whether or not the page shows this change, the change's own event has the whole row.
func (w *window) noteChange(t *table, event *codec.Event) {
	if w == nil || w.table != t || w.page == nil {
		return
	}
	if w.keys == nil {
		w.keys, w.left = make(map[string]int, w.page.Len()), make([]bool, w.page.Len())
		for i := range w.page.Len() {
			w.keys[string(w.keyOf(w.rows.Event, w.page.Row(i)))] = i
		}
	}
	for _, row := range [...][]codec.Value{event.Before, event.After} {
		if row == nil {
			continue
		}
		if i, found := w.keys[string(w.keyOf(event.Table, row))]; found {
			w.left[i] = true
		}
	}
}

func (w *window) keyOf(table *codec.Table, row []codec.Value) []byte {
	w.key = w.key[:0]
	for _, term := range w.rows.ByKey {
		at := slices.IndexFunc(table.Columns, func(column codec.Column) bool { return column.Name == term.Column.Name })
		if at < 0 {
			w.spoiled = true
			break
		}
		w.key = append(binary.AppendUvarint(w.key, uint64(len(row[at].Text))), row[at].Text...)
	}
	return w.key
}

func (w *window) keeps(row int) bool { return w.left == nil || !w.left[row] }
