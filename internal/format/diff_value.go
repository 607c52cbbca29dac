package format

import (
	"bytes"
	"strconv"
	"unicode"
	"unicode/utf8"

	"cdc/codec"
	"cdc/internal/console"
)

// How many characters are shown. A key is what one pastes into a query, and a message is all of its line, so those get more.
const (
	longestValue = 60
	longestKey   = 200
	leadIn       = 12 // before the first difference between two long values
)

const boolOID = 16

// excerpt is the part of a text that is shown: so many characters, from a byte on.
type excerpt struct{ from, length int }

// excerptThatDiffers keeps two values from looking alike because they differ only where they are cut.
func excerptThatDiffers(was, is []byte) excerpt {
	shown := excerpt{length: longestValue}
	if len(firstCharacters(was, longestValue)) == len(was) && len(firstCharacters(is, longestValue)) == len(is) {
		return shown
	}
	for shown.from < min(len(was), len(is)) && was[shown.from] == is[shown.from] {
		shown.from++
	}
	if shown.from <= len(firstCharacters(was, longestValue/2)) {
		return excerpt{length: longestValue}
	}
	// The difference may lie inside a character, whose first bytes then count as characters here.
	for range leadIn {
		_, size := utf8.DecodeLastRune(was[:shown.from])
		shown.from -= size
	}
	return shown
}

func firstCharacters(text []byte, count int) []byte {
	end := 0
	for ; count > 0 && end < len(text); count-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

func appendValue(dst []byte, column *codec.Column, value codec.Value, shown excerpt) []byte {
	isBool := column.BaseID == boolOID && !column.Array
	switch {
	case value.State == codec.Null:
		return append(dst, "null"...)
	case value.State == codec.Unchanged:
		return append(dst, "…"...)
	case isBool && string(value.Text) == "t":
		return append(dst, "true"...)
	case isBool && string(value.Text) == "f":
		return append(dst, "false"...)
	}
	if shown.from > 0 {
		dst = append(dst, "…"...)
	}
	part := firstCharacters(value.Text[shown.from:], shown.length)
	dst = appendText(dst, part)
	if shown.from+len(part) < len(value.Text) {
		dst = append(dst, "… ("+console.Size(int64(len(value.Text)))+")"...)
	}
	return dst
}

func appendName(dst []byte, name string) []byte { return appendText(dst, []byte(name)) }

// appendText gives text as it is if it can be neither mistaken nor obeyed, and else in quotes, with escapes.
func appendText(dst, text []byte) []byte {
	plain := len(text) > 0 && string(text) != "null" && text[0] != '"' && text[0] != ' ' && text[len(text)-1] != ' ' &&
		!bytes.Contains(text, []byte(gap)) && !bytes.ContainsFunc(text, needsQuotes)
	if plain {
		return append(dst, text...)
	}
	return strconv.AppendQuote(dst, string(text))
}

func needsQuotes(char rune) bool {
	return char == '→' || char == '…' || char == utf8.RuneError || !unicode.IsPrint(char)
}
