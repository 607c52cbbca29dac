package poll

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/cespare/xxhash/v2"

	"cdc/codec"
	"cdc/internal/scan"
)

// Ledgers hold fingerprints that were made from one buffer with every value in it.
func TestALongValueHasTheFingerprintThatALedgerHolds(t *testing.T) {
	s := &sender{state: &state{}, shape: &shape{}, seeds: []uint32{1, 2, 3, 4, 5}}
	var row scan.Row
	whole := make([]byte, 8) // the salt
	for i, length := range []int{3, 100_000, 70_001, 0, 5} {
		text := bytes.Repeat([]byte{byte('a' + i)}, length)
		row = append(row, codec.Value{State: codec.Present, Text: text})
		whole = append(binary.LittleEndian.AppendUint64(whole, uint64(s.seeds[i])<<32|uint64(length)), text...)
	}
	if got, want := s.fingerprint(row), xxhash.Sum64(whole); got != want {
		t.Errorf("the fingerprint is %x, want %x", got, want)
	}
}
