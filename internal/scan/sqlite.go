package scan

import (
	"bytes"
	"context"
	"database/sql/driver"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/sqldb"
)

// Any column of SQLite can hold any kind of value, so a sort value starts with its kind. Kinds sort in this order.
const (
	KindNumber = '0'
	KindText   = '1'
	KindBlob   = '2'
)

// SQLiteText returns the sort value of a text.
func SQLiteText(text string) []byte { return append([]byte{KindText}, text...) }

// SQLiteNumber returns the sort value of a number.
func SQLiteNumber(text string) []byte { return append([]byte{KindNumber}, text...) }

type sqlite struct{}

func (*sqlite) start(context.Context, *Session) (id int64, err error) { return 0, nil }

func (*sqlite) busy(context.Context, *sqldb.DB, int64) (bool, error) { return true, nil }

// prepare selects +column, which keeps the driver from parsing what is declared as a date.
func (*sqlite) prepare(_ context.Context, _ *Session, t *Table, _ Spec) error {
	for i := range t.selected {
		t.selected[i] = "+" + t.selected[i]
	}
	t.eachTerm(func(term *Term) { t.sortApart(term, "") })
	return nil
}

func (*sqlite) comparesRows() bool { return true }

// seeksPastTies is false, since SQLite seeks only by the first column of (a, rowid) > (x, y).
func (*sqlite) seeksPastTies(Order) bool { return false }

func (*sqlite) withAlternatives(_ context.Context, _ *Session, work func() error) error {
	return work()
}

func (*sqlite) bind(_ *sqldb.Column, value []byte, _ int) (string, any) {
	if len(value) == 0 {
		return "?", nil
	}
	switch text := string(value[1:]); value[0] {
	case KindText:
		return "?", text
	case KindBlob:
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
		return []byte{KindNumber, '0' + byte(strings.Index("ft", text))}, nil
	case !quoted || column.Type == "" && IsNumber(text): // the output quotes all values of a column without a type
		return SQLiteNumber(text), nil
	case column.BaseID == pgtype.ByteaOID:
		return hex.AppendDecode([]byte{KindBlob}, []byte(strings.TrimPrefix(text, `\x`)))
	case column.IsTime():
		return SQLiteText(strings.TrimSuffix(text, "+00")), nil
	}
	return SQLiteText(text), nil
}

// readings tries each kind, since an event does not tell 1 from '1'.
func (*sqlite) readings(column *sqldb.Column, text string) [][]byte {
	values := [][]byte{SQLiteText(text)}
	if _, err := strconv.ParseFloat(text, 64); err == nil && text != "NaN" {
		values = append(values, SQLiteNumber(text))
	}
	if column.BaseID == pgtype.BoolOID && (text == "t" || text == "f") {
		values = append(values, SQLiteNumber(strconv.Itoa(strings.Index("ft", text))))
	}
	if digits, isHex := strings.CutPrefix(text, `\x`); isHex {
		if data, err := hex.DecodeString(digits); err == nil {
			values = append(values, append([]byte{KindBlob}, data...))
			if column.BaseID == pgtype.ByteaOID {
				values = append(values, SQLiteText(string(data)))
			}
		}
	}
	return values
}

func (*sqlite) compare(_ *sqldb.Column, a, b []byte) int {
	if len(a) > 0 && len(b) > 0 && a[0] == KindNumber && b[0] == KindNumber {
		return compareNumbers(a[1:], b[1:])
	}
	return bytes.Compare(a, b)
}

// read keeps no statement: the pool closes an interrupted connection, and closing a statement after that would crash.
// Preparing costs no round trip here.
func (*sqlite) read(ctx context.Context, conn driver.Conn, t *Table, stmt statement, into *Page, wantsMore func() bool) error {
	prepared, err := conn.(driver.ConnPrepareContext).PrepareContext(ctx, stmt.text)
	if err != nil {
		return err
	}
	defer func() { _ = prepared.Close() }()
	return t.readPrepared(ctx, prepared, stmt.args, wantsMore, func(values []driver.Value) error {
		for i, value := range values {
			if value == nil {
				into.addNull()
			} else {
				typeID := t.Columns[i].BaseID
				asStored := t.isKey[i] || t.timesAsStored && typeID == pgtype.TimestampOID
				into.add(AppendSQLite(into.text, typeID, asStored, value))
			}
		}
		for _, i := range t.sortedApart {
			addSQLiteSortValue(into, values[i])
		}
		return nil
	})
}

func addSQLiteSortValue(into *Page, value driver.Value) {
	switch value := value.(type) {
	case string:
		into.add(append(append(into.text, KindText), value...))
	case []byte:
		into.add(append(append(into.text, KindBlob), value...))
	case int64:
		into.add(strconv.AppendInt(append(into.text, KindNumber), value, 10))
	case float64:
		into.add(strconv.AppendFloat(append(into.text, KindNumber), value, 'e', -1, 64))
	default:
		into.addNull()
	}
}
