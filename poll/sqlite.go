package poll

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/window"
)

type sqlite struct {
	session *scan.Session
	file    os.FileInfo
}

func (*sqlite) traits() traits { return traits{isFile: true, hidesItsWriter: true, mixesKinds: true} }

func (l *sqlite) start(context.Context, bool) (err error) {
	l.file, err = os.Stat(l.session.DSN.Path())
	return err
}

// allTables leaves out the shadow tables in which a module, such as full-text search, keeps a virtual table's data.
func (l *sqlite) allTables(ctx context.Context) (tables []*sqldb.Table, unreadable []sqldb.Name, err error) {
	// The list comes first, so that a table that is made meanwhile is not taken for unreadable.
	var names []string
	var name string
	err = l.session.DB.Each(ctx, `SELECT name FROM pragma_table_list
		WHERE schema = 'main' AND type IN ('table', 'virtual') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name`, nil, []any{&name}, func() { names = append(names, name) })
	if err != nil {
		return nil, nil, err
	}
	described, err := l.session.DB.Tables(ctx)
	byName := byNames(described)
	for _, name := range names {
		full := sqldb.Name{Schema: "main", Table: name}
		if table := byName[full.String()]; table != nil {
			tables = append(tables, table)
		} else {
			unreadable = append(unreadable, full)
		}
	}
	return tables, unreadable, err
}

func (*sqlite) hides(context.Context, sqldb.Name) (bool, error) { return false, nil }

// examine has nothing to add, but notices a new file: the open one outlives its name, and would stay quiet for ever.
func (l *sqlite) examine(context.Context, []*look) error {
	path := l.session.DSN.Path()
	if file, err := os.Stat(path); err != nil || !os.SameFile(file, l.file) {
		return fault.Transient("%s was replaced or removed", path)
	}
	return nil
}

func (*sqlite) examineAgain(context.Context, *look) error { return nil }

func (l *sqlite) changeMark(ctx context.Context) (mark string, err error) {
	err = l.session.QueryRow(ctx, "PRAGMA data_version", &mark)
	return mark, err
}

// expectedRows goes by the rowids, since SQLite keeps no estimate. A view has none, and stays at zero.
func (l *sqlite) expectedRows(ctx context.Context, table *scan.Table) (rows int64) {
	_ = l.session.QueryRow(ctx, "SELECT (SELECT max(rowid) FROM "+table.Name+") - (SELECT min(rowid) FROM "+table.Name+") + 1", &rows)
	return max(rows, 0)
}

// ceiling stays within the lowest kind of value that the cursor holds, since the next write may be of that kind.
func (*sqlite) ceiling(ctx context.Context, table *scan.Table, _ *clock, highest []byte, reached []scan.Position) ([]byte, error) {
	order := table.ByCursor[:1]
	lowest, err := table.First(ctx, scan.Query{Order: order})
	switch {
	case err != nil || lowest == nil || lowest[0][0] == scan.KindBlob:
		return nil, err
	case lowest[0][0] == scan.KindText:
		return textCeiling(ctx, table, highest, reached)
	case order[0].Column.IsTime():
		return numberCeiling(ctx, table)
	}
	return scan.SQLiteNumber("+Inf"), nil
}

// numberCeiling is for times that are stored as Julian days, or in some unit since 1970. The lowest plausible one tells which.
func numberCeiling(ctx context.Context, table *scan.Table) ([]byte, error) {
	const julianDays, julianDayOf1970 = 1e7, 2440587.5
	lowest, err := table.First(ctx, scan.Query{Order: table.ByCursor[:1], After: scan.Position{scan.SQLiteNumber("1000000")}})
	var sample float64
	if lowest != nil && lowest[0][0] == scan.KindNumber {
		sample, _ = strconv.ParseFloat(string(lowest[0][1:]), 64)
	}
	now := float64(time.Now().UnixNano()) / float64(unixUnit(sample))
	if sample > 0 && sample < julianDays {
		now = now/86400 + julianDayOf1970
	}
	return scan.SQLiteNumber(strconv.FormatFloat(now, 'e', -1, 64)), err
}

var startsWithDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)

// dayOf returns the date that a text starts with and the character after it, if any.
func dayOf(value []byte) (day string, separator byte) {
	if len(value) == 0 || value[0] != scan.KindText || !startsWithDate.Match(value[1:]) {
		return "", 0
	}
	text := value[1:]
	if len(text) > len(time.DateOnly) {
		separator = text[len(time.DateOnly)]
	}
	return string(text[:len(time.DateOnly)]), separator
}

// textCeiling allows for times that are spelt both with a space and with a T. Within a day, every space sorts below every T.
func textCeiling(ctx context.Context, table *scan.Table, highest []byte, reached []scan.Position) ([]byte, error) {
	order, now := table.ByCursor[:1], time.Now().UTC()
	// The ~ sorts above any fraction or zone of the same second.
	withT, withSpace := scan.SQLiteText(now.Format("2006-01-02T15:04:05~")), scan.SQLiteText(now.Format("2006-01-02 15:04:05~"))
	newest, err := table.Last(ctx, scan.Query{Order: order, Ceiling: withT})
	if err != nil {
		return nil, err
	}
	for _, place := range append(slices.Clone(reached), newest) {
		if place == nil {
			continue
		}
		if day, separator := dayOf(place[0]); separator > ' ' {
			endOfSpaces := scan.SQLiteText(day + "!")
			spaced, err := table.First(ctx, scan.Query{Order: order, After: scan.Position{scan.SQLiteText(day + " ")}, Ceiling: endOfSpaces})
			if err != nil || spaced != nil {
				return slices.MinFunc([][]byte{endOfSpaces, withSpace}, bytes.Compare), err
			}
		}
	}
	var day string
	var separator byte
	if newest != nil {
		day, separator = dayOf(newest[0])
	}
	switch highestDay, _ := dayOf(highest); {
	case cmp.Or(day, highestDay) == "": // these are no times
		return scan.SQLiteText("\U0010FFFF"), nil
	case day != "" && separator == 0: // dates, of which today's is still open
		return scan.SQLiteText(now.AddDate(0, 0, -1).Format("2006-01-02~")), nil
	case separator > ' ':
		return withT, nil
	}
	return withSpace, nil
}

// writers has none to list: there is one writer at a time, and it stamps no row below one that is committed.
func (*sqlite) writers(context.Context, *scan.Table, scan.Query) ([]window.Writer, error) {
	return nil, nil
}

// showCursor leaves out the kind of value.
func (*sqlite) showCursor(value []byte) string { return string(value[min(1, len(value)):]) }

func (*sqlite) grant(context.Context, *scan.Table) string { return "" }
