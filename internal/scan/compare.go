package scan

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/goccy/go-json"

	"cdc/internal/sqldb"
)

// IsNumber reports whether the text is a number in plain decimal digits.
func IsNumber(text string) bool {
	return text != "" && strings.Trim(text, "-.0123456789") == "" && json.Valid([]byte(text))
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
