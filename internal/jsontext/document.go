package jsontext

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// maxNesting keeps a line within what jq parses.
const maxNesting = 100

// appendDocument nests a json value, on one line and with every digit kept.
// The standard library does all but the common kind, since its check is strict and the text may come from a column of any type.
func appendDocument(dst, text []byte) ([]byte, bool) {
	if !utf8.Valid(text) || tooDeep(text) {
		return nil, false
	}
	if nested, ok := appendCommonDocument(dst, text); ok {
		return nested, true
	}
	compact := bytes.NewBuffer(dst)
	err := json.Compact(compact, text)
	return compact.Bytes(), err == nil
}

func tooDeep(text []byte) bool {
	if len(text) <= 2*maxNesting {
		return false
	}
	depth, inString := 0, false
	for at := 0; at < len(text) && depth <= maxNesting; at++ {
		switch char := text[at]; {
		case char == '"':
			inString = !inString
		case char == '\\':
			at++
		case inString:
		case char == '[' || char == '{':
			depth++
		case char == ']' || char == '}':
			depth--
		}
	}
	return depth > maxNesting
}
