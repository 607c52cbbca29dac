package jsontext

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgtype"
)

// maxDimensions is PostgreSQL's own limit.
const maxDimensions = 6

// appendArray nests PostgreSQL's text of an array. One with bounds of its own, "[0:1]={8,9}", does not fit.
func appendArray(dst []byte, elementID uint32, text []byte) ([]byte, bool) {
	parser := arrayParser{rest: text, elementID: elementID, ends: ",}"}
	if elementID == pgtype.BoxOID {
		parser.ends = ";}"
	}
	dst, fits := parser.list(dst, 1)
	return dst, fits && len(parser.rest) == 0
}

type arrayParser struct {
	rest      []byte
	elementID uint32
	ends      string // the delimiter and the closing brace
	unquoted  []byte
}

func (p *arrayParser) skip(char byte) bool {
	found := len(p.rest) > 0 && p.rest[0] == char
	if found {
		p.rest = p.rest[1:]
	}
	return found
}

func (p *arrayParser) list(dst []byte, depth int) (_ []byte, fits bool) {
	if depth > maxDimensions || !p.skip('{') {
		return nil, false
	}
	if dst = append(dst, '['); p.skip('}') {
		return append(dst, ']'), true
	}
	for {
		if dst, fits = p.element(dst, depth); !fits {
			return nil, false
		}
		if !p.skip(p.ends[0]) {
			return append(dst, ']'), p.skip('}')
		}
		dst = append(dst, ',')
	}
}

func (p *arrayParser) element(dst []byte, depth int) ([]byte, bool) {
	if bytes.HasPrefix(p.rest, []byte("{")) {
		return p.list(dst, depth+1)
	}
	if p.skip('"') {
		for p.unquoted = p.unquoted[:0]; !p.skip('"'); p.rest = p.rest[1:] {
			if p.skip('\\'); len(p.rest) == 0 {
				return nil, false
			}
			p.unquoted = append(p.unquoted, p.rest[0])
		}
		return appendScalar(dst, p.elementID, p.unquoted), true
	}
	end := bytes.IndexAny(p.rest, p.ends)
	if end <= 0 {
		return nil, false
	}
	text := p.rest[:end]
	if p.rest = p.rest[end:]; string(text) == "NULL" {
		return append(dst, "null"...), true
	}
	return appendScalar(dst, p.elementID, text), true
}
