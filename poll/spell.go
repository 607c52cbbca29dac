package poll

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"cdc/internal/sqldb"
)

// appendFloat spells a float as PostgreSQL does: the shortest exact digits, with an exponent only if they are far from the point.
func appendFloat(dst []byte, number float64, bits int) []byte {
	if math.IsInf(number, 0) {
		return append(dst, strings.TrimPrefix(strconv.FormatFloat(number, 'f', 0, bits), "+")+"inity"...)
	}
	low, high := 1e-4, 1e15
	if bits == 32 {
		low, high = float64(float32(low)), 1e6
	}
	if size := math.Abs(number); size != 0 && (size < low || size >= high) {
		return strconv.AppendFloat(dst, number, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, number, 'f', -1, bits)
}

// trimFraction drops the zeros that pad a time's fraction.
func trimFraction(text []byte) []byte {
	if bytes.IndexByte(text, '.') < 0 {
		return text
	}
	return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
}

// appendStoredTime respells a time that SQLite holds as text. One that does not fit its column's type stays as it is.
func appendStoredTime(dst []byte, text string, zoned bool) []byte {
	if len(text) < len(time.DateTime) || text[4] != '-' || text[10] != ' ' && text[10] != 'T' || text[16] != ':' {
		return append(dst, text...)
	}
	start, fraction := len(dst), text[len(time.DateTime):]
	zone := strings.TrimLeft(strings.TrimPrefix(fraction, "."), "0123456789")
	if zone != "" {
		for _, layout := range []string{"Z07:00", "Z07", "Z0700"} {
			if instant, err := time.Parse(time.DateTime+layout, text[:10]+" "+text[11:]); zoned && err == nil {
				return instant.UTC().AppendFormat(dst, time.DateTime+".999999999+00")
			}
		}
		return append(dst, text...)
	}
	dst = append(dst, text...)
	dst[start+10] = ' '
	return dst[:start+len(trimFraction(dst[start:]))]
}

// compareTexts orders two times or two numbers in PostgreSQL's spelling.
func compareTexts(column *sqldb.Column, a, b []byte) int {
	if !column.IsTime() {
		return compareNumbers(a, b)
	}
	return cmp.Or(cmp.Compare(yearOf(a), yearOf(b)), bytes.Compare(a, b))
}

func yearOf(text []byte) int {
	year := 0
	for _, char := range text {
		if char-'0' > 9 {
			break
		}
		year = 10*year + int(char-'0')
	}
	switch {
	case string(text) == "infinity":
		return math.MaxInt
	case string(text) == "-infinity":
		return math.MinInt
	case bytes.HasSuffix(text, []byte(" BC")):
		return -year
	}
	return year
}

// compareNumbers is exact for any number of digits. NaN is the highest, as on PostgreSQL.
func compareNumbers(a, b []byte) int {
	x, errX := strconv.ParseInt(string(a), 10, 64)
	y, errY := strconv.ParseInt(string(b), 10, 64)
	if errX == nil && errY == nil {
		return cmp.Compare(x, y)
	}
	roughX, _ := strconv.ParseFloat(string(a), 64)
	roughY, _ := strconv.ParseFloat(string(b), 64)
	if order := cmp.Compare(-roughY, -roughX); order != 0 || bytes.Equal(a, b) {
		return order
	}
	exactX, okX := new(big.Rat).SetString(string(a))
	exactY, okY := new(big.Rat).SetString(string(b))
	if !okX || !okY {
		return 0
	}
	return exactX.Cmp(exactY)
}
