package postgres

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// canonical are spelt as the server spells them, so each must be encoded.
func canonical(random *rand.Rand) map[uint32]string {
	digits := func(most int) string { return fmt.Sprintf("%018d", random.Int64N(1e18))[:1+random.IntN(most)] }
	at := time.Date(1+random.IntN(9999), 1, random.IntN(365)+1, 0, 0, random.IntN(86400), random.IntN(1e9), time.UTC)
	clock := at.Format(time.DateTime + ".999999"[:2+random.IntN(6)])
	return map[uint32]string{
		pgtype.Int2OID: fmt.Sprint(int16(random.Int())), pgtype.Int4OID: fmt.Sprint(int32(random.Int())), pgtype.Int8OID: fmt.Sprint(int64(random.Uint64()) >> random.IntN(64)),
		pgtype.Float4OID:  strconv.FormatFloat(float64(math.Float32frombits(1+random.Uint32N(0x7f7fffff))), 'g', -1, 32),
		pgtype.Float8OID:  strconv.FormatFloat(-math.Float64frombits(1+random.Uint64N(0x7fefffffffffffff)), 'g', -1, 64),
		pgtype.NumericOID: "-"[:random.IntN(2)] + digits(18) + []string{"", "." + digits(18), ".0000" + digits(3)}[random.IntN(3)],
		pgtype.DateOID:    at.Format(time.DateOnly), pgtype.TimestampOID: clock, pgtype.TimestamptzOID: clock + "+00",
		pgtype.UUIDOID: "a0eebc99-9c0b-4ef8-bb6d-" + fmt.Sprintf("%012x", random.Int64N(1<<48)), pgtype.ByteaOID: `\x` + hex.EncodeToString([]byte(digits(5)))[2:],
		pgtype.BoolOID: "tf"[random.IntN(2):][:1], pgtype.JSONBOID: `{"é": ` + digits(1) + "}", pgtype.BPCharOID: digits(3) + " ",
	}
}

var oddTexts = []string{
	"", " ", "-", "+1", "-0", "0", "00", "-0.00", "0.00000000", "1.", ".5", "1.2.3", "--1", "1e3", "1e-400", "1e400", "1e-46", "1_0", "0x10", "0x1p3", "NaN", "Infinity", "inf", "1e", "t", "true", "F",
	"32768", "-32769", "2147483648", "9223372036854775807", "-9223372036854775808", "9223372036854775808", "10000", "10000.00001",
	"0000-01-01", "2024-02-29", "2023-02-29", "2023-04-31", "2023-13-01", "2023-00-10", "2023-01-00", "2023-1-100", "0001-01-01 BC", "infinity",
	"2023-01-01 24:00:00", "2023-01-01 23:60:00", "2023-01-01 23:59:60", "2023-01-01 00:00:00.", "2023-01-01 00:00:00.1234567", "2023-01-01 00:00:00.-1",
	"2023-01-01 00:00:00", "2023-01-01 00:00:00+00", "2023-01-01 00:00:00+01", "2023-01-01T00:00:00", "1999-12-31 23:59:59.999999+00", "0001-01-01 00:00:00+00 BC",
	`\x`, `\x0`, `\xZZ`, `\x00 01`, `\000`, "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1g",
}

func TestTheServerReadsABinaryValueAsItReadsItsText(t *testing.T) {
	conn, err := pgconn.Connect(t.Context(), dbtest.PostgreSQL.Database(t).DSN())
	dbtest.Must(t, err)
	defer conn.Close(t.Context())
	read := func(typeID uint32, value []byte, format int16) string {
		result := conn.ExecParams(t.Context(), "SELECT $1", [][]byte{append([]byte{}, value...)}, []uint32{typeID}, []int16{format}, nil).Read()
		if result.Err != nil {
			return "refused"
		}
		return string(result.Rows[0][0])
	}
	check := func(typeID uint32, text string) (encoded bool) {
		value, encoded := encoders[typeID](nil, []byte(text))
		if encoded {
			if got, want := read(typeID, value, pgtype.BinaryFormatCode), read(typeID, []byte(text), pgtype.TextFormatCode); got != want {
				t.Errorf("type %d, %q: got %q, want %q", typeID, text, got, want)
			}
		}
		return encoded
	}
	for typeID := range encoders {
		for _, text := range oddTexts {
			check(typeID, text)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		for typeID, text := range canonical(random) {
			if !check(typeID, text) {
				t.Errorf("type %d declines %q", typeID, text)
			}
		}
	}
}

// FuzzEncoders has the driver read back what is encoded, where it has a form of its own to compare.
func FuzzEncoders(f *testing.F) {
	for _, text := range slices.Concat(oddTexts, slices.Sorted(maps.Values(canonical(rand.New(rand.NewPCG(3, 4)))))) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, encode := range encoders {
			encode(nil, text)
		}
		if value, ok := appendTimestamp(nil, text); ok {
			var got pgtype.Timestamp
			dbtest.Must(t, pgtype.NewMap().Scan(pgtype.TimestampOID, pgtype.BinaryFormatCode, value, &got))
			if want, err := time.Parse(time.DateTime, string(text)); err != nil || !want.Equal(got.Time) {
				t.Fatalf("%q is encoded as %v: %v", text, got.Time, err)
			}
		}
	})
}
