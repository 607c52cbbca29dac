package codec

import (
	"unicode/utf8"

	"cdc/internal/buffer"
	"cdc/internal/jsontext"
)

// longValue is the length past which a value is printed in pieces, and that of a piece before its escapes.
const longValue = 256 << 10

// drainer is a Renderer's Drain, and may be nil.
type drainer func(text []byte) []byte

// appendString is jsontext.AppendString for a long value.
func (drain drainer) appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for drain != nil && len(text) > longValue {
		end := runeBoundary(text, longValue)
		dst, text = drain(jsontext.AppendEscaped(dst, text[:end])), text[end:]
	}
	return append(jsontext.AppendEscaped(dst, text), '"')
}

// runeBoundary returns a place, at or just before at, that is inside no character.
func runeBoundary(text []byte, at int) int {
	for start := at; start > at-utf8.UTFMax; start-- {
		if utf8.RuneStart(text[start]) {
			return start
		}
	}
	return at
}

// appendPlain is the function of that name for a long value. One that is not plain text is known to fit its type only at its end, so it is held whole.
func (drain drainer) appendPlain(dst []byte, column *Column, value Value) []byte {
	if !column.Array && jsontext.IsText(column.BaseID) {
		return drain.appendString(dst, value.Text)
	}
	return appendPlain(buffer.Grow(dst, jsontext.EscapedLength(value.Text)), column, value)
}
