package poll

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/dbtest"
	"cdc/internal/sqldb"
)

func columnOf(name, declared string, id uint32) sqldb.Column {
	return sqldb.Column{Column: codec.Column{Name: name, TypeID: id, BaseID: id}, Type: declared}
}

func sampleShape(driver sqldb.Driver) *shape {
	table := &sqldb.Table{Name: "t", Columns: []sqldb.Column{
		columnOf("a", "bigint", pgtype.Int8OID), columnOf("b", "blob", pgtype.ByteaOID), columnOf("c", "set('x','y')", pgtype.TextOID), columnOf("u", "timestamptz", pgtype.TimestamptzOID),
	}}
	return newShape(driver, table, []string{"a", "b", "c"}, "u", "", nil)
}

func FuzzPosition(f *testing.F) {
	for _, seed := range []string{`{"cursor":"2026-10-26T10:00:00.123456+02:00","pk":[42,"AP8=","x,y"]}`, `{"cursor":7}`, `null`, `{"cursor":"","pk":["",true,""]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for driver, engine := range map[sqldb.Driver]engine{sqldb.Postgres: &postgres{}, sqldb.MySQL: &mysql{}, sqldb.SQLite: &sqlite{}} {
			shape := sampleShape(driver)
			place, err := parsePosition(engine, shape, text)
			if err != nil || place == nil {
				continue
			}
			if len(place) != 1 && len(place) != 4 || engine.compare(shape.cursor().column, place[0], place[0]) != 0 {
				t.Fatalf("%s reads %q as %q", driver, text, place)
			}
			for i, value := range place {
				if placeholder, _ := engine.bind(shape.byCursor[i].column, value, 1); !slices.Contains([]string{"$1", "?", "UNHEX(?)"}, placeholder) {
					t.Fatalf("%q reaches the SQL as %s", value, placeholder)
				}
			}
		}
	})
}

func FuzzState(f *testing.F) {
	place := position{[]byte("2026-10-26 10:00:00+00"), []byte("1"), {}, {0xff}}
	f.Add(must((&state{Basis: "t", Head: place, Spans: []*span{{Top: place, Writers: []writer{{ID: "3/7"}}}}, Copy: &copyPlan{}, Landmarks: []landmark{{At: place}}}).encode()))
	f.Add([]byte("\x01{\"Basis\":\"t\",\"Spans\":[null]}\nchanges"))
	f.Fuzz(func(t *testing.T, blob []byte) {
		decoded, _, err := decodeState(blob)
		if err != nil || !decoded.fits(sampleShape(sqldb.Postgres)) {
			return
		}
		encoded, err := decoded.encode()
		if err != nil {
			return
		}
		again, changes, err := decodeState(encoded)
		if err != nil || len(changes) > 0 || !again.Head.equal(decoded.Head) || len(again.Spans) != len(decoded.Spans) {
			t.Fatalf("%q does not survive being stored: %v", blob, err)
		}
	})
}

func FuzzLedgerRecords(f *testing.F) {
	f.Add([]byte("key"), entry{1, 2, spanAhead, true}.append(nil))
	f.Add([]byte{}, chunk{position{[]byte("9"), {}}, []uint64{1, 2}}.append(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		sealed := seal(slices.Clone(value), 0, key)
		if e, ok := decodeEntry(key, sealed); ok {
			if again, ok := decodeEntry(key, seal(e.append(nil), 0, key)); !ok || again != e {
				t.Fatalf("%v reads back as %v", e, again)
			}
		}
		if c, ok := decodeChunk(key, sealed); ok {
			if again, ok := decodeChunk(key, seal(c.append(nil), 0, key)); !ok || !again.through.equal(c.through) || !slices.Equal(again.fingerprints, c.fingerprints) {
				t.Fatalf("%v reads back as %v", c, again)
			}
		}
		sealed[0] ^= 1
		if _, intact := unseal(key, sealed); intact {
			t.Fatal("a flipped bit passes")
		}
	})
}

func TestCursorsCompareAsOnTheServer(t *testing.T) {
	for id, ascending := range map[uint32]string{
		pgtype.NumericOID:     "-Infinity|-10|-9.5|0|9|10|9007199254740992.1|9007199254740992.2|18446744073709551614|18446744073709551615|1e+30|Infinity|NaN",
		pgtype.TimestamptzOID: "-infinity|0044-03-15 00:00:00+00 BC|0001-01-01 00:00:00+00 BC|2025-03-01 08:00:00+00|2025-03-01 08:00:00.05+00|2025-03-01 08:00:00.5+00|10000-01-01 00:00:00+00|infinity",
	} {
		column, values := columnOf("u", "", id), strings.Split(ascending, "|")
		for i, a := range values {
			for j, b := range values {
				if got := compareTexts(&column, []byte(a), []byte(b)); got != max(-1, min(1, i-j)) {
					t.Errorf("%s against %s: %d", a, b, got)
				}
			}
		}
	}
}

func TestFloatsAreSpeltAsOnPostgres(t *testing.T) {
	on(t, onlyPostgres, func(b *bench) {
		for bits, kind := range map[int]string{32: "float4", 64: "float8"} {
			for _, number := range []float64{0, -1.5, 1e-4, 9e-5, 999999, 1e6, 1234567.25, 1e14, 1e15, 1.0 / 3, 1e30, math.Inf(1), math.Inf(-1)} {
				if bits == 32 {
					number = float64(float32(number))
				}
				var want string
				dbtest.Must(b, b.db.SQL.QueryRow("SELECT $1::float8::"+kind+"::text", number).Scan(&want))
				b.equal(string(appendFloat(nil, number, bits)), want)
			}
		}
	})
}
