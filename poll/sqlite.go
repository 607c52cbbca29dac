package poll

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/hex"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Any column of SQLite can hold any kind of value, so a sort value starts with its kind. Kinds sort in this order.
const (
	kindNumber = '0'
	kindText   = '1'
	kindBlob   = '2'
)

type sqlite struct {
	file os.FileInfo
}

func (l *sqlite) start(_ context.Context, s *session) (id int64, err error) {
	l.file, err = os.Stat(s.dsn.Path())
	return 0, err
}

func (*sqlite) busy(context.Context, *sqldb.DB, int64) (bool, error) { return true, nil }

// refine selects +column, which keeps the driver from parsing what is declared as a date.
func (l *sqlite) refine(_ context.Context, s *session, shape *shape) error {
	// An open file outlives its name, and would stay quiet for ever.
	if file, err := os.Stat(s.dsn.Path()); err != nil || !os.SameFile(file, l.file) {
		return fault.Transient("%s was replaced or removed", s.dsn.Path())
	}
	for i := range shape.selected {
		shape.selected[i] = "+" + shape.selected[i]
	}
	shape.sortApart(func(*sqldb.Column) bool { return true }, nil)
	return nil
}

func (*sqlite) bind(_ *sqldb.Column, value []byte, _ int) (string, any) {
	if len(value) == 0 {
		return "?", nil
	}
	switch text := string(value[1:]); value[0] {
	case kindText:
		return "?", text
	case kindBlob:
		return "?", []byte(text)
	default:
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			return "?", number
		}
		number, _ := strconv.ParseFloat(text, 64)
		return "?", number
	}
}

// sortValue gives a time with a space, the lower of its spellings, so that a guess can repeat rows but not skip them.
func (*sqlite) sortValue(column *sqldb.Column, text string, quoted bool) ([]byte, error) {
	switch {
	case column.BaseID == pgtype.BoolOID && (text == "t" || text == "f"):
		return []byte{kindNumber, '0' + byte(strings.Index("ft", text))}, nil
	case !quoted || column.Type == "" && isNumber(text): // the output quotes all values of a column without a type
		return append([]byte{kindNumber}, text...), nil
	case column.BaseID == pgtype.ByteaOID:
		return hex.AppendDecode([]byte{kindBlob}, []byte(strings.TrimPrefix(text, `\x`)))
	case column.IsTime():
		return textValue(strings.TrimSuffix(text, "+00")), nil
	}
	return textValue(text), nil
}

func textValue(text string) []byte { return append([]byte{kindText}, text...) }

func (*sqlite) compare(_ *sqldb.Column, a, b []byte) int {
	if len(a) > 0 && len(b) > 0 && a[0] == kindNumber && b[0] == kindNumber {
		return compareNumbers(a[1:], b[1:])
	}
	return bytes.Compare(a, b)
}

func (*sqlite) read(ctx context.Context, s *session, conn any, stmt statement, limit int, into *page) error {
	shape := s.shape
	return s.readPrepared(ctx, conn, stmt, limit, into, func(values []driver.Value) {
		for i, value := range values {
			if value == nil {
				into.addNull()
			} else {
				into.add(appendSQLiteText(into.text, shape.columns[i].BaseID, shape.isKey[i], value))
			}
		}
		for _, i := range shape.sortedApart {
			switch value := values[i].(type) {
			case nil:
				into.addNull()
			case string:
				into.add(append(append(into.text, kindText), value...))
			case []byte:
				into.add(append(append(into.text, kindBlob), value...))
			case int64:
				into.add(strconv.AppendInt(append(into.text, kindNumber), value, 10))
			case float64:
				into.add(strconv.AppendFloat(append(into.text, kindNumber), value, 'e', -1, 64))
			}
		}
	})
}

// appendSQLiteText leaves a key's text as it is: two spellings of one time are two rows.
func appendSQLiteText(dst []byte, typeID uint32, isKey bool, value driver.Value) []byte {
	switch value := value.(type) {
	case int64:
		if typeID == pgtype.BoolOID && value&^1 == 0 {
			return append(dst, "ft"[value])
		}
		return strconv.AppendInt(dst, value, 10)
	case float64:
		if typeID == pgtype.NumericOID && !math.IsInf(value, 0) {
			return strconv.AppendFloat(dst, value, 'f', -1, 64)
		}
		return appendFloat(dst, value, 64)
	case []byte:
		return appendBytea(dst, value)
	case string:
		switch {
		case typeID == pgtype.ByteaOID:
			return appendBytea(dst, []byte(value))
		case !isKey && (typeID == pgtype.TimestampOID || typeID == pgtype.TimestamptzOID):
			return appendStoredTime(dst, value, typeID == pgtype.TimestamptzOID)
		}
		return append(dst, value...)
	}
	return dst
}

var startsWithDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)

// dayOf returns the date that a text starts with and the character after it, if any.
func dayOf(value []byte) (day string, separator byte) {
	if len(value) == 0 || value[0] != kindText || !startsWithDate.Match(value[1:]) {
		return "", 0
	}
	if value = value[1:]; len(value) > len(time.DateOnly) {
		separator = value[len(time.DateOnly)]
	}
	return string(value[:len(time.DateOnly)]), separator
}

// ceiling stays within the lowest kind of value that the cursor holds, since the next write may be of that kind.
func (*sqlite) ceiling(ctx context.Context, s *session, highest []byte, reached []position) ([]byte, error) {
	order := s.shape.byCursor[:1]
	lowest, err := s.first(ctx, query{order: order})
	switch {
	case err != nil || lowest == nil || lowest[0][0] == kindBlob:
		return nil, err
	case lowest[0][0] == kindText:
		return textCeiling(ctx, s, highest, reached)
	case !order[0].column.IsTime():
		return append([]byte{kindNumber}, "+Inf"...), nil
	}
	// A time as a number is in Julian days, or in some unit since 1970. The lowest plausible one tells which.
	lowest, err = s.first(ctx, query{order: order, after: position{append([]byte{kindNumber}, "1000000"...)}})
	now, sample := float64(time.Now().UnixNano())/1e9, 0.0
	if lowest != nil && lowest[0][0] == kindNumber {
		sample, _ = strconv.ParseFloat(string(lowest[0][1:]), 64)
	}
	if sample > 0 && sample < 1e7 {
		now = now/86400 + 2440587.5
	}
	for limit := 1e11; sample >= limit && limit < 1e18; limit *= 1000 {
		now *= 1000
	}
	return strconv.AppendFloat([]byte{kindNumber}, now, 'e', -1, 64), err
}

// textCeiling allows for times that are spelt both with a space and with a T. Within a day, every space sorts below every T.
func textCeiling(ctx context.Context, s *session, highest []byte, reached []position) ([]byte, error) {
	order, now := s.shape.byCursor[:1], time.Now().UTC()
	// The ~ sorts above any fraction or zone of the same second.
	withT, withSpace := textValue(now.Format("2006-01-02T15:04:05~")), textValue(now.Format("2006-01-02 15:04:05~"))
	newest, err := s.last(ctx, query{order: order, ceiling: withT})
	if err != nil {
		return nil, err
	}
	for _, place := range append(slices.Clone(reached), newest) {
		if place == nil {
			continue
		}
		if day, separator := dayOf(place[0]); separator > ' ' {
			endOfSpaces := textValue(day + "!")
			spaced, err := s.first(ctx, query{order: order, after: position{textValue(day + " ")}, ceiling: endOfSpaces})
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
	case cmp.Or(day, highestDay) == "":
		return textValue("\U0010FFFF"), nil
	case day != "" && separator == 0:
		return textValue(now.AddDate(0, 0, -1).Format("2006-01-02~")), nil
	case separator > ' ':
		return withT, nil
	}
	return withSpace, nil
}

// writers has none to list: there is one writer at a time, and it stamps no row below one that is committed.
func (*sqlite) writers(context.Context, *session, query) ([]writer, error) { return nil, nil }
