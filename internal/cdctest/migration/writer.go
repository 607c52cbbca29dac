package migration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"cdc/internal/dbtest"
)

// Writer writes to tables of whatever shape they have just then. Each value differs from every
// other, so that one in the wrong row or column shows. The zero value is ready, also for concurrent use.
type Writer struct{ rows atomic.Int64 }

// Insert adds rows, whose first column counts up.
func (w *Writer) Insert(db *dbtest.Database, table Table, rows int) error {
	columns, err := writableColumns(db, table)
	if err != nil {
		return err
	}
	return w.insert(db, table, columns, rows)
}

// Touch inserts two rows, and updates and deletes one each. It leaves the other rows as they
// are, since a migration's effect on those is what a copy can miss.
func (w *Writer) Touch(db *dbtest.Database, table Table) error {
	columns, err := writableColumns(db, table)
	if err != nil {
		return err
	}
	if err := w.insert(db, table, columns, 2); err != nil || !table.Followable {
		return err
	}
	quote, from := dialectOf(db).quote, table.own(db)
	first, last := quote(columns[0].name), columns[len(columns)-1]
	keys, err := db.Query(fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 LIMIT 50", first, from))
	if err != nil || len(keys) == 0 {
		return err
	}
	n := int(w.rows.Add(1))
	return db.Run(
		fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s = '%s'", from, quote(last.name), sample(last, len(columns)-1, n), first, keys[n%len(keys)][0]),
		fmt.Sprintf("DELETE FROM %s WHERE %s = '%s'", from, first, keys[(n+3)%len(keys)][0]))
}

func (w *Writer) insert(db *dbtest.Database, table Table, columns []column, rows int) error {
	var names, tuples []string
	for _, c := range columns {
		names = append(names, dialectOf(db).quote(c.name))
	}
	for range rows {
		n := int(w.rows.Add(1))
		var values []string
		for place, c := range columns {
			values = append(values, sample(c, place, n))
		}
		tuples = append(tuples, "("+strings.Join(values, ", ")+")")
	}
	return db.Run(fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", table.in(db), strings.Join(names, ", "), strings.Join(tuples, ", ")))
}

// writableColumns leaves the columns of rarer types to their defaults.
func writableColumns(db *dbtest.Database, table Table) ([]column, error) {
	columns, err := table.columns(db)
	columns = slices.DeleteFunc(columns, func(c column) bool { return c.generated || sample(c, 0, 1) == "" })
	if err == nil && len(columns) == 0 {
		err = errors.New("there is no table " + table.Name)
	}
	return columns, err
}

// sample is the literal for the nth row and the column at a place.
func sample(c column, place, n int) string {
	number := n
	if place > 0 {
		number = n*100 + place
	}
	switch kindOf(c.sqlType) {
	case integer:
		return fmt.Sprint(number)
	case decimal, float:
		return fmt.Sprintf("%d.25", number)
	case boolean:
		return fmt.Sprint(n%2 == 0)
	case text:
		if c.sqlType == "text" && place > 0 && n%5 == 0 {
			return "NULL"
		}
		return fmt.Sprintf("'é%d'", number)
	case moment:
		return fmt.Sprintf("'2026-01-%02d %02d:59:59'", 1+n%28, place%24)
	default:
		return ""
	}
}
