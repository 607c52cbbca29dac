package verify

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/schema"
)

// packedKey is a key's values in one string, as one side spells them. It is empty where the key is not known, or there is none.
type packedKey string

func appendPacked(dst []byte, value codec.Value) []byte {
	if value.State != codec.Present {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(value.Text))+1), value.Text...)
}

func (k packedKey) values() (values []codec.Value) {
	for rest := []byte(k); len(rest) > 0; {
		size, width := binary.Uvarint(rest)
		rest = rest[width:]
		if size == 0 {
			values = append(values, codec.Value{State: codec.Null})
			continue
		}
		values = append(values, codec.Value{State: codec.Present, Text: rest[:size-1]})
		rest = rest[size-1:]
	}
	return values
}

func hasNull(key []codec.Value) bool {
	return slices.ContainsFunc(key, func(value codec.Value) bool { return value.State != codec.Present })
}

var idEscapes = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

// spellID gives a key as the Id of the rows format, where nil is null.
func spellID(key []codec.Value) *string {
	switch {
	case len(key) == 0, len(key) == 1 && hasNull(key):
		return nil
	case len(key) == 1:
		return new(string(key[0].Text))
	}
	texts := make([]string, len(key))
	for i, value := range key {
		texts[i] = `\N`
		if value.State == codec.Present {
			texts[i] = idEscapes.Replace(string(value.Text))
		}
	}
	return new(strings.Join(texts, ","))
}

// compareKeys orders keys for a reader: whole numbers by their value and before the rest, which go by their bytes.
func compareKeys(a, b []codec.Value) int {
	digits := func(text []byte) int {
		if len(bytes.TrimLeft(text, "0123456789")) > 0 {
			return 1 << 30
		}
		return len(text)
	}
	return slices.CompareFunc(a, b, func(x, y codec.Value) int {
		return cmp.Or(cmp.Compare(digits(x.Text), digits(y.Text)), bytes.Compare(x.Text, y.Text))
	})
}

// guessSourceText undoes the ways in which a copy commonly respells a key. The caller checks the guess.
func guessSourceText(base schema.Base, copied string) string {
	switch base.TypeID {
	case pgtype.BoolOID:
		return cmp.Or(map[string]string{"0": "f", "1": "t"}[copied], copied)
	case pgtype.TimestamptzOID:
		return strings.TrimSuffix(strings.TrimSuffix(copied, "+00:00"), "+00") + "+00"
	case pgtype.NumericOID:
		whole, decimals, _ := strings.Cut(copied, ".")
		decimals = strings.TrimRight(decimals, "0")
		if base.Scale != nil {
			decimals += strings.Repeat("0", max(*base.Scale-len(decimals), 0))
		}
		return strings.TrimSuffix(whole+"."+decimals, ".")
	case pgtype.BPCharOID:
		return copied + strings.Repeat(" ", max(base.Length-utf8.RuneCountInString(copied), 0))
	case pgtype.BitOID:
		if number, err := strconv.ParseUint(copied, 10, 64); err == nil {
			bits := strconv.FormatUint(number, 2)
			return strings.Repeat("0", max(base.Length-len(bits), 0)) + bits
		}
	}
	return copied
}
