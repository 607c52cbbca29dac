package debezium

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
)

// integerType takes the source's digits as they are.
func integerType(kind string) *connectType {
	return &connectType{kind: kind, zero: "0", encode: func(dst, text []byte) ([]byte, error) {
		digits := text
		if len(digits) > 0 && digits[0] == '-' {
			digits = digits[1:]
		}
		if len(digits) == 0 || !allDigits(digits) || len(digits) > 1 && digits[0] == '0' {
			return nil, errMalformed
		}
		return append(dst, text...), nil
	}}
}

func allDigits(text []byte) bool {
	for _, char := range text {
		if char-'0' > 9 {
			return false
		}
	}
	return true
}

// floatType reads a number of one size in bits, and gives it as one of another.
func floatType(read, given int) *connectType {
	t := &connectType{kind: "double", zero: "0", encode: func(dst, text []byte) ([]byte, error) {
		number, err := strconv.ParseFloat(string(text), read)
		if err != nil && math.IsInf(number, 0) {
			return nil, &unfit{"is too large for a double", "-o decimal.handling.mode=string"}
		}
		return appendFloat(dst, number, given), err
	}}
	if given == 32 {
		t.kind = "float"
	}
	return t
}

// appendFloat spells a number as Java does: always with a point, and with an exponent outside 0.001 to 9999999.
func appendFloat(dst []byte, number float64, bits int) []byte {
	size, start := math.Abs(number), len(dst)
	switch {
	case math.IsNaN(number):
		return append(dst, `"NaN"`...)
	case math.IsInf(number, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(number, -1):
		return append(dst, `"-Infinity"`...)
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.AppendFloat(dst, number, 'f', -1, bits), start)
	}
	var scratch [32]byte
	digits, exponent, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], number, 'e', -1, bits), []byte("e"))
	power, _ := strconv.Atoi(string(exponent))
	return strconv.AppendInt(append(withPoint(append(dst, digits...), start), 'E'), int64(power), 10)
}

func withPoint(dst []byte, start int) []byte {
	if bytes.IndexByte(dst[start:], '.') < 0 {
		return append(dst, ".0"...)
	}
	return dst
}

// decimal is a number's text, in parts.
type decimal struct {
	negative        bool
	whole, fraction []byte
}

var (
	errNotFinite = &unfit{"is NaN or infinite, which a precise decimal cannot be", "-o decimal.handling.mode=string, or double"}
	errTooFine   = &unfit{"has more decimals than its schema's scale", "-o decimal.handling.mode=string"}
)

// specialDecimals has the names of Debezium's string mode.
var specialDecimals = map[string]string{"NaN": `"NAN"`, "Infinity": `"POSITIVE_INFINITY"`, "-Infinity": `"NEGATIVE_INFINITY"`}

func parseDecimal(text []byte) (d decimal, err error) {
	if d.whole = text; len(text) > 0 && text[0] == '-' {
		d.negative, d.whole = true, text[1:]
	}
	if point := bytes.IndexByte(d.whole, '.'); point >= 0 {
		d.whole, d.fraction = d.whole[:point], d.whole[point+1:]
	}
	switch {
	case len(d.whole) > 0 && allDigits(d.whole) && allDigits(d.fraction):
		return d, nil
	case specialDecimals[string(text)] != "":
		return d, errNotFinite
	}
	return d, errMalformed
}

// appendUnscaled gives the number times ten to the scale, in the fewest bytes of two's complement, as base64.
func (d decimal) appendUnscaled(dst []byte, scale int) ([]byte, error) {
	var scratch [40]byte
	digits := append(append(scratch[:0], d.whole...), d.fraction...)
	for range scale - len(d.fraction) {
		digits = append(digits, '0')
	}
	for surplus := len(d.fraction) - scale; surplus > 0 && len(digits) > 0; surplus-- {
		if digits[len(digits)-1] != '0' {
			return nil, errTooFine
		}
		digits = digits[:len(digits)-1]
	}

	var raw []byte
	var word [8]byte
	if len(digits) <= 18 {
		var number int64
		for _, digit := range digits {
			number = 10*number + int64(digit-'0')
		}
		if d.negative {
			number = -number
		}
		raw = binary.BigEndian.AppendUint64(word[:0], uint64(number))
	} else {
		number, _ := new(big.Int).SetString(string(digits), 10) // they are all digits
		size := number.BitLen()/8 + 1
		if d.negative && number.Sign() != 0 {
			number.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*size)), number)
		}
		raw = number.FillBytes(make([]byte, size))
	}
	for len(raw) > 1 && int8(raw[0]) == int8(raw[1])>>7 { // the first byte only repeats the sign
		raw = raw[1:]
	}
	return appendBase64(dst, raw), nil
}

// decimalType is for numbers with a fixed scale. A precision of zero is left out of the schema.
func decimalType(s *Settings, precision, scale int) *connectType {
	switch s.Decimals {
	case "double":
		return floatType(64, 64)
	case "string":
		return decimalStringType(s, scale)
	}
	return preciseType(s, precision, scale)
}

func preciseType(s *Settings, precision, scale int) *connectType {
	t := &connectType{kind: "bytes", zero: "0", unavailable: appendBase64(nil, []byte(s.Placeholder)), encode: func(dst, text []byte) ([]byte, error) {
		number, err := parseDecimal(text)
		if err != nil {
			return nil, err
		}
		return number.appendUnscaled(dst, scale)
	}}
	parameters := []string{"scale", strconv.Itoa(scale)}
	if precision > 0 {
		parameters = append(parameters, "connect.decimal.precision", strconv.Itoa(precision))
	}
	return t.named("org.apache.kafka.connect.data.Decimal", parameters...)
}

func decimalStringType(s *Settings, scale int) *connectType {
	t := stringType(s)
	t.zero, t.encode = "0", func(dst, text []byte) ([]byte, error) {
		number, err := parseDecimal(text)
		if err != nil {
			if special := specialDecimals[string(text)]; special != "" {
				return append(dst, special...), nil
			}
			return nil, err
		}
		if dst = append(append(dst, '"'), text...); number.fraction == nil && scale > 0 {
			dst = append(dst, '.')
		}
		for range scale - len(number.fraction) {
			dst = append(dst, '0')
		}
		return append(dst, '"'), nil
	}
	return t
}

// variableDecimalType is for numbers that each have a scale of their own.
func variableDecimalType(s *Settings) *connectType {
	if s.Decimals != "precise" {
		return decimalType(s, 0, 0)
	}
	t := structOf(required("int32", "scale"), required("bytes", "value")).named("io.debezium.data.VariableScaleDecimal")
	t.logical += `,"doc":"Variable scaled decimal"`
	t.zero, t.unavailable = "0", append(appendBase64([]byte(`{"scale":0,"value":`), []byte(s.Placeholder)), '}')
	t.encode = func(dst, text []byte) ([]byte, error) {
		number, err := parseDecimal(text)
		if err != nil {
			return nil, err
		}
		number.fraction = bytes.TrimRight(number.fraction, "0")
		dst = strconv.AppendInt(append(dst, `{"scale":`...), int64(len(number.fraction)), 10)
		dst, err = number.appendUnscaled(append(dst, `,"value":`...), len(number.fraction))
		return append(dst, '}'), err
	}
	return t
}
