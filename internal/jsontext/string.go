// Package jsontext appends text, and values that are spelt as PostgreSQL spells them, as JSON.
package jsontext

import (
	"encoding/binary"
	"unicode/utf8"
)

// AppendString writes a JSON string.
func AppendString(dst, text []byte) []byte {
	return append(AppendEscaped(append(dst, '"'), text), '"')
}

// AppendEscaped writes the inside of a JSON string. A byte that is not UTF-8 becomes U+FFFD.
func AppendEscaped(dst, text []byte) []byte {
	copied := 0
	for at := 0; at < len(text); {
		if at+8 <= len(text) && allPlain(binary.LittleEndian.Uint64(text[at:])) {
			at += 8
			continue
		}
		for at < len(text) && escapes[text[at]] == "" {
			at++
		}
		if at == len(text) {
			break
		}
		if text[at] >= utf8.RuneSelf {
			if _, size := utf8.DecodeRune(text[at:]); size > 1 {
				at += size
				continue
			}
		}
		dst = append(append(dst, text[copied:at]...), escapes[text[at]]...)
		at++
		copied = at
	}
	return append(dst, text[copied:]...)
}

// EscapedLength returns how many bytes AppendEscaped would add.
func EscapedLength(text []byte) (length int) {
	for len(text) > 0 {
		switch _, size := utf8.DecodeRune(text); {
		case len(text) >= 8 && allPlain(binary.LittleEndian.Uint64(text)):
			length, text = length+8, text[8:]
		case size > 1 || escapes[text[0]] == "":
			length, text = length+size, text[size:]
		default:
			length, text = length+len(escapes[text[0]]), text[1:]
		}
	}
	return length
}

// allPlain reports whether eight bytes are all ASCII that needs no escape.
func allPlain(word uint64) bool {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	return (word|(word-ones*' ')|((word^ones*'"')-ones)|((word^ones*'\\')-ones)|(word+ones))&tops == 0
}

// escapes holds what replaces each byte that cannot stand by itself in a string.
var escapes = func() (table [256]string) {
	const digits = "0123456789abcdef"
	for char := range table {
		switch {
		case char < ' ' || char == 0x7F:
			table[char] = `\u00` + string(digits[char>>4]) + string(digits[char&15])
		case char >= utf8.RuneSelf:
			table[char] = string(utf8.RuneError)
		}
	}
	table['"'], table['\\'], table['\n'], table['\r'], table['\t'] = `\"`, `\\`, `\n`, `\r`, `\t`
	return table
}()
