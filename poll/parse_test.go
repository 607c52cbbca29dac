package poll

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/window"
)

func columnOf(name, declared string, id uint32) sqldb.Column {
	return sqldb.Column{Column: codec.Column{Name: name, TypeID: id, BaseID: id}, Type: declared}
}

func sampleTable(driver sqldb.Driver) *scan.Table {
	table := &sqldb.Table{Name: "t", Columns: []sqldb.Column{
		columnOf("a", "bigint", pgtype.Int8OID), columnOf("b", "blob", pgtype.ByteaOID), columnOf("c", "set('x','y')", pgtype.TextOID), columnOf("u", "timestamptz", pgtype.TimestamptzOID),
	}}
	return must(scan.Offline(driver, scan.Spec{Table: table, Key: []string{"a", "b", "c"}, Cursor: "u"}))
}

func FuzzPosition(f *testing.F) {
	for _, seed := range []string{`{"cursor":"2026-10-26T10:00:00.123456+02:00","pk":[42,"AP8=","x,y"]}`, `{"cursor":7}`, `null`, `{"cursor":"","pk":["",true,""]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, driver := range []sqldb.Driver{sqldb.Postgres, sqldb.MySQL, sqldb.SQLite} {
			table := sampleTable(driver)
			place, err := parsePosition(table, driver == sqldb.SQLite, text)
			if err != nil || place == nil {
				continue
			}
			if len(place) != 1 && len(place) != 4 || table.CompareCursors(place[0], place[0]) != 0 {
				t.Fatalf("%s reads %q as %q", driver, text, place)
			}
		}
	})
}

func FuzzState(f *testing.F) {
	place := scan.Position{[]byte("2026-10-26 10:00:00+00"), []byte("1"), {}, {0xff}}
	open := window.Window{Head: place, Spans: []*window.Span{{Top: place, Writers: []window.Writer{{ID: "3/7"}}}}}
	f.Add(must(stored{only: &state{Basis: "t", Window: open, Copy: &copyPlan{}, Landmarks: []landmark{{At: place}}}}.encode()))
	f.Add(must(stored{header: header{Books: 2, Guarded: []guardedTable{{Columns: []guardedColumn{{Name: "a"}}}}}}.encode()))
	f.Add([]byte("\x01{\"Basis\":\"t\",\"Spans\":[null]}\nchanges"))
	f.Fuzz(func(t *testing.T, blob []byte) {
		decoded, _, err := decodeStored(blob)
		if err != nil || decoded.only == nil || !decoded.only.fits(sampleTable(sqldb.Postgres)) {
			return
		}
		encoded, err := decoded.encode()
		if err != nil {
			return
		}
		again, changes, err := decodeStored(encoded)
		if err != nil || len(changes) > 0 || !scan.SamePosition(again.only.Head, decoded.only.Head) || len(again.only.Spans) != len(decoded.only.Spans) {
			t.Fatalf("%q does not survive being stored: %v", blob, err)
		}
	})
}
