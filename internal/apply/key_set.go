package apply

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"cdc/internal/destination"
)

// keySet tells whether a statement may already have a key. It may take two keys for one, which only ends the statement early.
//
// It is asked for every row and emptied for every statement, where a map took a tenth of the time.
type keySet struct {
	slots    []keySlot // as many as a power of two, and at most half of them in use
	round    uint32    // a slot of any other is free
	identity []byte
}

type keySlot struct{ hash, round uint32 }

// empty makes room for that many keys.
func (s *keySet) empty(room int) {
	if s.round++; len(s.slots) <= 2*room || s.round == 0 {
		s.slots, s.round = make([]keySlot, 2<<bits.Len(uint(room))), 1
	}
}

// add reports whether the key is new.
func (s *keySet) add(key destination.Row) bool {
	s.identity = key.AppendIdentity(s.identity[:0])
	hash := xxhash.Sum64(s.identity)
	wanted := keySlot{uint32(hash >> 32), s.round}
	for place := hash; ; place++ {
		if slot := &s.slots[place&uint64(len(s.slots)-1)]; *slot == wanted {
			return false
		} else if slot.round != s.round {
			*slot = wanted
			return true
		}
	}
}
