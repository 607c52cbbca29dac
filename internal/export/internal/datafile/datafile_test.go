package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"
)

var (
	money = Type{Kind: Decimal, Precision: 5, Scale: 2}
	texts = Type{Kind: Text, List: true}
)

func write(t interface{ Fatal(...any) }, of Type, rows *Rows) *parquet.File {
	var content bytes.Buffer
	w := NewWriter(&content, []Field{{Name: "v", Type: of}})
	if err := errors.Join(w.WriteGroup(rows), w.Close()); err != nil {
		t.Fatal(err)
	}
	file, err := parquet.OpenFile(bytes.NewReader(content.Bytes()), int64(content.Len()))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// roundTrip returns the values that a file holds for one text.
func roundTrip(t interface{ Fatal(...any) }, of Type, text string) (parquet.Row, error) {
	var rows Rows
	if err := rows.Add(of, []byte(text)); err != nil {
		return nil, err
	}
	rows.EndRow()
	read := make([]parquet.Row, 2)
	if n, err := write(t, of, &rows).RowGroups()[0].Rows().ReadRows(read); n != 1 || err != nil && !errors.Is(err, io.EOF) {
		t.Fatal(n, err)
	}
	return read[0], nil
}

func TestAValueIsStoredExactlyOrRefused(t *testing.T) {
	for _, c := range []struct {
		of         Type
		text, want string
	}{
		{Type{Kind: Boolean}, "t", "true"}, {Type{Kind: Boolean}, "2", "no such value"},
		{Type{Kind: Int32}, "-2147483648", "-2147483648"}, {Type{Kind: Int32}, "2147483648", "out of range"},
		{Type{Kind: Int64}, "9223372036854775807", "9223372036854775807"}, {Type{Kind: Int64}, "1.5", "no such value"}, {Type{Kind: Int64}, "", "no such value"},
		{Type{Kind: Float}, "-Infinity", "-Inf"}, {Type{Kind: Double}, "NaN", "NaN"}, {Type{Kind: Double}, "0x1p2", "no such value"}, {Type{Kind: Float}, "1e39", "out of range"},
		{money, "-999.9", "-99990"}, {money, "0.010", "1"}, {money, "1000", "out of range"}, {money, "0.001", "rounded"}, {money, "NaN", "no such value"},
		{Type{Kind: Date}, "1969-12-31", "-1"}, {Type{Kind: Date}, "0001-12-31 BC", "-719163"}, {Type{Kind: Date}, "5874897-12-31", "2145042905"},
		{Type{Kind: Date}, "-infinity", "-2147483647"}, {Type{Kind: Date}, "0000-00-00", "no such value"}, {Type{Kind: Date}, "2023-02-29", "no such value"},
		{Type{Kind: Time}, "00:00:01.5", "1500000"}, {Type{Kind: Time}, "24:00:00", "out of range"}, {Type{Kind: Time}, "00:00:00.1234567", "no such value"},
		{Type{Kind: Timestamp}, "1969-12-31 23:59:59.999999", "-1"}, {Type{Kind: Timestamp}, "infinity", "9223372036854775807"},
		{Type{Kind: Timestamp}, "294276-12-31 23:59:59", "out of range"}, {Type{Kind: Timestamp}, "1970-01-01 00:00:00+00", "no such value"},
		{Type{Kind: Timestamptz}, "1970-01-02 00:00:00+00", "86400000000"}, {Type{Kind: Timestamptz}, "1970-01-01 00:00:00+02", "no such value"},
		{Type{Kind: UUID}, "30313233-3435-3637-3839-616263646566", "0123456789abcdef"}, {Type{Kind: UUID}, "3031", "no such value"},
		{Type{Kind: JSON}, `{"a": 1}`, `{"a": 1}`}, {Type{Kind: JSON}, `{"a"`, "no such value"},
		{Type{Kind: Bytes}, `\x6869`, "hi"}, {Type{Kind: Bytes}, `\x686`, "no such value"}, {Type{Kind: Bytes}, "6869", "no such value"},
		{texts, `{a,"b,\"c\\",NULL,"NULL",""}`, `a|b,"c\|<null>|NULL|`}, {Type{Kind: Int32, List: true}, "{1,x}", "no such value"},
		{texts, "{{a}}", "one dimension"}, {texts, "[0:0]={a}", "one dimension"}, {texts, `{"a}`, "no such value"}, {texts, "{a}b", "no such value"},
	} {
		row, err := roundTrip(t, c.of, c.text)
		var values []string
		for _, value := range row {
			values = append(values, value.String())
		}
		if got := strings.Join(values, "|"); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q as %s gives %q, %v; want %q", c.text, c.of, got, err, c.want)
		}
	}
}

func TestDecimalsOfEveryWidthKeepTheirDigits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		precision := rapid.IntRange(1, MaxPrecision).Draw(t, "precision")
		scale := rapid.IntRange(0, precision).Draw(t, "scale")
		want, _ := new(big.Int).SetString(rapid.StringMatching(fmt.Sprintf(`-?[0-9]{%d}`, precision)).Draw(t, "units"), 10)
		text := new(big.Rat).SetFrac(want, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		row, err := roundTrip(t, Type{Kind: Decimal, Precision: precision, Scale: scale}, text)
		if err != nil {
			t.Fatal(err)
		}
		got := new(big.Int)
		if value := row[0]; precision <= 18 {
			got.SetString(value.String(), 10)
		} else if got.SetBytes(value.ByteArray()); got.Bit(127) == 1 {
			got.Sub(got, new(big.Int).Lsh(big.NewInt(1), 128))
		}
		if got.Cmp(want) != 0 {
			t.Fatalf("%s gives %s", text, got)
		}
	})
}

func TestTimestampsAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Int64Range(-62_000e12, 250_000e12).Draw(t, "microseconds")
		text := time.UnixMicro(want).UTC().Format("2006-01-02 15:04:05.999999-07")
		if got, err := (Type{Kind: Timestamptz}).Number([]byte(text)); got != want || err != nil {
			t.Fatalf("%s gives %d, %v", text, got, err)
		}
	})
}

func TestAFileClaimsNoBoundsThatLeaveOutAValue(t *testing.T) {
	var rows Rows
	for _, text := range []string{"1", "NaN", "2"} {
		if err := rows.Add(Type{Kind: Double}, []byte(text)); err != nil {
			t.Fatal(err)
		}
		rows.EndRow()
	}
	chunk := write(t, Type{Kind: Double}, &rows).Metadata().RowGroups[0].Columns[0]
	if chunk.ColumnIndexOffset != 0 || chunk.MetaData.Statistics.MaxValue != nil || chunk.MetaData.NumValues != 3 {
		t.Fatalf("%+v", chunk)
	}
}

func FuzzAValueIsRefusedOrReadsBack(f *testing.F) {
	types := []Type{money, {Kind: Decimal, Precision: 38, Scale: 9}}
	for _, kind := range []Kind{Boolean, Int32, Int64, Float, Double, Date, Time, Timestamp, Timestamptz, UUID, JSON, Bytes, Text} {
		types = append(types, Type{Kind: kind})
	}
	for _, seed := range []string{"-1.50", `{"a\"",NULL}`, "{1,2}", "0044-03-15 12:00:00.5+00 BC", `\x00ff`, "2026-01-31", "23:59:59"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, of := range types {
			for _, of.List = range []bool{false, true} {
				if row, err := roundTrip(t, of, text); err == nil && !of.List && row[0].IsNull() {
					t.Errorf("%q as %s is null", text, of)
				}
			}
		}
	})
}
