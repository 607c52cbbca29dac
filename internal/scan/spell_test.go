package scan

import (
	"math"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/dbtest"
	"cdc/internal/sqldb"
)

func TestCursorsCompareAsOnTheServer(t *testing.T) {
	for id, ascending := range map[uint32]string{
		pgtype.NumericOID:     "-Infinity|-10|-9.5|0|9|10|9007199254740992.1|9007199254740992.2|18446744073709551614|18446744073709551615|1e+30|Infinity|NaN",
		pgtype.TimestamptzOID: "-infinity|0044-03-15 00:00:00+00 BC|0001-01-01 00:00:00+00 BC|2025-03-01 08:00:00+00|2025-03-01 08:00:00.05+00|2025-03-01 08:00:00.5+00|10000-01-01 00:00:00+00|infinity",
	} {
		column, values := &sqldb.Column{Column: codec.Column{TypeID: id, BaseID: id}}, strings.Split(ascending, "|")
		for i, a := range values {
			for j, b := range values {
				if got := compareTexts(column, []byte(a), []byte(b)); got != max(-1, min(1, i-j)) {
					t.Errorf("%s against %s: %d", a, b, got)
				}
			}
		}
	}
}

func TestFloatsAreSpeltAsOnPostgres(t *testing.T) {
	on(t, onlyPostgres, func(t *testing.T, db *dbtest.Database) {
		for bits, kind := range map[int]string{32: "float4", 64: "float8"} {
			for _, number := range []float64{0, -1.5, 1e-4, 9e-5, 999999, 1e6, 1234567.25, 1e14, 1e15, 1.0 / 3, 1e30, math.Inf(1), math.Inf(-1)} {
				if bits == 32 {
					number = float64(float32(number))
				}
				var want string
				dbtest.Must(t, db.SQL.QueryRow("SELECT $1::float8::"+kind+"::text", number).Scan(&want))
				if got := string(AppendFloat(nil, number, bits)); got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
		}
	})
}

func FuzzValuesStayOutOfTheSQL(f *testing.F) {
	f.Add("x,y", true)
	f.Add("1); DROP TABLE t", false)
	f.Fuzz(func(t *testing.T, text string, quoted bool) {
		for _, driver := range []sqldb.Driver{sqldb.Postgres, sqldb.MySQL, sqldb.SQLite} {
			for declared, id := range map[string]uint32{"bigint": pgtype.Int8OID, "blob": pgtype.ByteaOID, "set('x','y')": pgtype.TextOID, "timestamptz": pgtype.TimestamptzOID} {
				engine, column := newEngine(driver), &sqldb.Column{Column: codec.Column{TypeID: id, BaseID: id}, Type: declared}
				values := engine.readings(column, text)
				if value, err := engine.sortValue(column, text, quoted); err == nil {
					values = append(values, value)
				}
				for _, value := range values {
					if placeholder, _ := engine.bind(column, value, 1); placeholder != "$1" && placeholder != "?" && placeholder != "UNHEX(?)" {
						t.Fatalf("%q reaches the SQL as %s", value, placeholder)
					}
				}
			}
		}
	})
}
