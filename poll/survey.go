package poll

import (
	"context"
	"regexp"
	"strconv"
	"time"

	"cdc/internal/scan"
	"cdc/poll/internal/window"
)

// top is the upper end of a table, in its cursor's order, at one moment.
type top struct {
	highest scan.Position // of any row
	ceiling []byte        // nil if there is none
	newest  scan.Position // the highest that is not above the ceiling
}

// surveyor finds a table's top.
type surveyor struct {
	shape  *shape
	engine engine
	clock  *clock
}

// survey reads the clock after the highest row, so that only a row that is truly dated ahead lies above it.
func (s surveyor) survey(ctx context.Context, reached *window.Window) (t top, err error) {
	rows := s.shape.rows
	if t.highest, err = rows.Last(ctx, scan.Query{Order: rows.ByCursor}); err != nil || t.highest == nil {
		return t, err
	}
	if t.ceiling, err = s.unixCeiling(ctx, t.highest[0]); t.ceiling == nil && err == nil {
		t.ceiling, err = s.engine.ceiling(ctx, rows, s.clock, t.highest[0], []scan.Position{reached.Floor, reached.Head})
	}
	if err != nil {
		return t, err
	}
	t.newest = t.highest
	if t.ceiling != nil && s.shape.compare(t.highest[0], t.ceiling) > 0 {
		t.newest, err = rows.Last(ctx, scan.Query{Order: rows.ByCursor, Ceiling: t.ceiling})
	}
	return t, err
}

// namedLikeATime keeps a counter that has grown as large as the clock from being taken for it.
var namedLikeATime = regexp.MustCompile(`(?i)(_at|edat|ed_?on|(^|_)ts|time|stamp|epoch|updated|modified|changed)(_?[mun]?s)?$`)

// earliestUnixTime is in 1998. Lower numbers are taken for placeholders.
const earliestUnixTime = 900_000_000

// unixUnit tells by its size what a time since 1970 is counted in, from seconds to nanoseconds.
func unixUnit(sample float64) time.Duration {
	unit := time.Second
	for limit := 1e11; sample >= limit && unit > time.Nanosecond; limit *= 1000 {
		unit /= 1000
	}
	return unit
}

// unixCeiling returns the present, if the cursor is a number that holds the time since 1970 and its highest may lie ahead; else nil.
// The oldest row tells the unit, and must then lie between 1998 and tomorrow.
func (s surveyor) unixCeiling(ctx context.Context, highest []byte) ([]byte, error) {
	rows, cursor, now := s.shape.rows, s.shape.cursor(), time.Now()
	if cursor.Column.IsTime() || !namedLikeATime.MatchString(cursor.Column.Name) {
		return nil, nil
	}
	counted := func(moment time.Time, unit time.Duration) []byte {
		value, _ := rows.SortValue(cursor, strconv.FormatInt(moment.UnixNano()/int64(unit), 10), false) // every engine takes a number
		return value
	}
	if s.shape.compare(highest, counted(now, time.Second)) <= 0 {
		return nil, nil
	}
	earliest, latest := time.Unix(earliestUnixTime, 0), now.AddDate(0, 0, 1)
	oldest, err := rows.First(ctx, scan.Query{Order: rows.ByCursor[:1], After: scan.Position{counted(earliest, time.Second)}})
	if oldest == nil {
		return nil, err
	}
	sample, _ := strconv.ParseFloat(s.engine.showCursor(oldest[0]), 64)
	unit := unixUnit(sample)
	if s.shape.compare(oldest[0], counted(earliest, unit)) <= 0 || s.shape.compare(oldest[0], counted(latest, unit)) > 0 {
		return nil, nil
	}
	return counted(now, unit), nil
}
