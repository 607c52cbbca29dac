package binlog

import (
	"cmp"
	"strings"
)

// place is a file of the log and an offset in it. It holds for one server only.
type place struct {
	file   string
	offset uint64
}

// advance follows an event's end. The header has only its lowest 32 bits, and inside a transaction MariaDB 11.4 leaves it zero.
func (p *place) advance(file string, e event) {
	if file != p.file {
		*p = place{file: file}
	}
	if e.end() == 0 {
		p.offset += uint64(e.size())
		return
	}
	p.offset += uint64(e.end() - uint32(p.offset))
}

// reaches compares names by length first, since the number in them outgrows its six digits.
func (p place) reaches(other place) bool {
	return cmp.Or(cmp.Compare(len(p.file), len(other.file)), strings.Compare(p.file, other.file), cmp.Compare(p.offset, other.offset)) >= 0
}
