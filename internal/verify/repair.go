package verify

import (
	"slices"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
)

// The source keeps a request in its state until it has served it. Past these limits, a copy of the table is cheaper.
const (
	keysInRequest  = 5_000
	mostRepairKeys = 50_000
	mostRepairSize = 4 << 20
)

// repair gathers what the capture must send again of one table.
type repair struct {
	extra, wanted keyList
	wholeTable    bool
	hasNameless   bool // an extra row whose key no event can carry
}

type keyList struct {
	keys []packedKey
	size int
}

// add reports whether the list had room.
func (l *keyList) add(key packedKey) bool {
	if len(l.keys) == mostRepairKeys || l.size >= mostRepairSize {
		return false
	}
	l.keys, l.size = append(l.keys, key), l.size+len(key)
	return true
}

func (r *repair) add(one difference) {
	list := &r.wanted
	if one.verdict == extra {
		list = &r.extra
	}
	hasName := len(one.key) > 0 && !hasNull(one.key) && !one.sourceRefusesKey
	if !hasName || !list.add(one.keys[sourceSide]) {
		r.wholeTable = true
	}
	r.hasNameless = r.hasNameless || !hasName && one.verdict == extra
}

// request hands the repair to the capture, running or not.
//
// Extra rows go first: under a collation that ignores letter case, the delete of A would take a with it.
// They are named even beside a copy of the table, unless that copy is known to remove them.
func (r *repair) request(c *capture.Capture, table capture.Covered) error {
	settings := c.Config.Settings
	copyReplaces := settings.Mirror || slices.Contains(settings.Allow, "truncate") || slices.Contains(settings.Allow, "all")
	if len(table.Key) == 0 && !copyReplaces {
		return fault.New(fault.Usage, "it has no key, so only a fresh copy repairs it, which would repeat its rows unless a truncate leads it").
			Hint("run the capture with --allow truncate, and repair again")
	}
	if r.hasNameless && !copyReplaces {
		return fault.New(fault.Usage, "the copy has a row whose key the source could not hold, so no event can delete it").
			Hint("delete that row from the copy, and repair again")
	}
	keys := r.extra.keys
	switch {
	case !r.wholeTable:
		keys = append(keys, r.wanted.keys...)
	case copyReplaces:
		keys = nil
	}
	for some := range slices.Chunk(keys, keysInRequest) {
		request := capture.Resend{Schema: table.Schema, Table: table.Table, KeyColumns: table.Key, Keys: make([][]codec.Value, len(some))}
		for i, key := range some {
			request.Keys[i] = key.values()
		}
		if _, err := c.RequestResend(request); err != nil {
			return err
		}
	}
	if !r.wholeTable {
		return nil
	}
	_, err := c.RequestResend(capture.Resend{Schema: table.Schema, Table: table.Table})
	return err
}
