package cdctest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cdc/internal/dbtest"
)

// Replica rebuilds tables from events, as a correct consumer would. The zero value is empty.
type Replica struct {
	tables map[string]map[string]Image // by table name, then key
}

// Apply takes events in order, with inserts and updates as upserts.
func (r *Replica) Apply(events ...Event) {
	if r.tables == nil {
		r.tables = map[string]map[string]Image{}
	}
	for _, event := range events {
		if r.tables[event.Table] == nil || event.Operation == "truncate" {
			r.tables[event.Table] = map[string]Image{}
		}
		applyByKey(r.tables[event.Table], event)
	}
}

func applyByKey(rows map[string]Image, event Event) {
	key := event.KeyAfter.String()
	if event.KeyAfter == nil {
		key = event.EventID // without a key, every insert is a row of its own
	}
	old := rows[key]
	if event.KeyBefore != nil {
		if moved, ok := rows[event.KeyBefore.String()]; ok {
			old = moved
		}
		delete(rows, event.KeyBefore.String())
	}
	if event.Operation == "delete" || event.Operation == "truncate" {
		return
	}
	row := maps.Clone(event.After)
	for name, cell := range row {
		if kept, ok := old[name]; ok && cell.State == "Unchanged" {
			row[name] = kept
		}
	}
	rows[key] = row
}

// Rows returns the named columns of a table, sorted, in the form of [dbtest.Database.Query].
func (r *Replica) Rows(table string, columns ...string) (rows [][]string) {
	for _, image := range r.tables[table] {
		row := make([]string, len(columns))
		for i, name := range columns {
			row[i] = image[name].String()
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, slices.Compare)
	return rows
}

// Compare returns an error that shows how the named columns differ from the table in db.
func (r *Replica) Compare(db *dbtest.Database, table string, columns ...string) error {
	want, err := db.Query("SELECT " + strings.Join(columns, ", ") + " FROM " + table)
	if err != nil {
		return err
	}
	slices.SortFunc(want, slices.Compare)
	got := r.Rows(table, columns...)
	if slices.EqualFunc(got, want, slices.Equal) {
		return nil
	}
	return fmt.Errorf("%s has %d rows in the source and %d in the replica\nonly in the source: %.60q\nonly in the replica: %.60q",
		table, len(want), len(got), someMissing(want, got), someMissing(got, want))
}

func someMissing(rows, from [][]string) (missing [][]string) {
	for _, row := range rows {
		if _, found := slices.BinarySearchFunc(from, row, slices.Compare); !found && len(missing) < 5 {
			missing = append(missing, row)
		}
	}
	return missing
}
