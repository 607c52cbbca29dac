package binlog

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
)

// holdLimit is how much of a transaction is held back until its end shows what to make of it.
const holdLimit = 1 << 20

// witnessEvents is how many events of a transaction tell it from another: enough to reach its first rows.
const witnessEvents = 4

// phase is what becomes of a transaction's changes as they arrive.
type phase int

const (
	between  phase = iota // no transaction is open
	holding               // they are kept until its end
	passing               // they were too many to keep, and go straight to the handler
	skipping              // they are dropped, and will be read again if they are needed
)

// group is the transaction that is being read.
type group struct {
	Transaction
	phase  phase
	key    groupKey
	sum    uint32
	events int

	begun    bool   // it ends at a commit, and not with its first statement
	xa       bool   // its changes count only once another transaction commits it
	xid      string // its name then
	noEffect bool   // it only announces or withdraws an ALTER

	changes    int    // how many have come
	held       []byte // each change with its number
	savepoints map[string]int
	undone     []stretch
}

// groupKey outlasts a connection. A GTID alone would not do: one that a crash cut short is given again.
type groupKey struct {
	GTID
	sum uint32
}

// stretch is a run of a transaction's changes, by their numbers.
type stretch struct{ from, to int }

func (g *group) isUndone(change int) bool {
	return slices.ContainsFunc(g.undone, func(s stretch) bool { return s.from <= change && change < s.to })
}

// undoFrom takes back the changes from a number on. It reports whether that is news.
func (g *group) undoFrom(change int) bool {
	undone := stretch{change, g.changes}
	if change == g.changes || slices.Contains(g.undone, undone) {
		return false
	}
	g.undone = append(g.undone, undone)
	return true
}

func (g *group) count(e event) {
	if g.events++; g.events <= witnessEvents {
		g.sum = crc32.Update(g.sum, crc32.IEEETable, e)
	}
}

func (g *group) hold(number int, e event) {
	g.held = binary.LittleEndian.AppendUint32(g.held, uint32(number))
	g.held = append(binary.LittleEndian.AppendUint32(g.held, uint32(len(e))), e...)
}

// eachHeld visits the held changes that no rollback has undone.
func (g *group) eachHeld(visit func(event) error) error {
	for in := (cursor{rest: g.held}); len(in.rest) > 0; {
		number, e := int(in.little(4)), event(in.prefixed(4))
		if g.isUndone(number) {
			continue
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// savepointName undoes the quotes, which follow the session's settings, and the letter case, which the server ignores.
func savepointName(text []byte) string { return strings.ToLower(strings.Trim(string(text), "`\" ")) }
