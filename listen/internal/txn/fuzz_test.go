package txn

import (
	"testing"

	"github.com/goccy/go-json"

	"cdc/internal/fault"
)

func FuzzState(f *testing.F) {
	known := &Table{Shape: Shape{"public", "t", []Column{{Name: "id", TypeID: 23, Modifier: -1}}, []string{"id"}}, Since: 7, Entries: []uint32{9}}
	seed, err := json.Marshal(State{
		Version: stateVersion, Publication: "1/2", Tables: map[ID]*Table{"1": known},
		Copies: []*Copy{{Table: "1", Started: true, OrderBy: []string{"id"}, After: [][]byte{{'5'}}, Again: [][][]byte{{{'1'}}}}},
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	for _, text := range []string{"", "null", `{"Version":2}`, `{"Version":1,"Tables":{"1":null}}`, `{"Version":1,"Tables":{},"Copies":[null]}`,
		`{"Version":1,"Tables":{},"Copies":[]}`, `{"Version":1,"Tables":{},"Copies":[{"OrderBy":["id"],"After":["",""]}]}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		decoded, err := DecodeState(stored)
		if status := fault.StatusOf(err); status == fault.Continuity || status == fault.Usage {
			return
		} else if err != nil {
			t.Fatalf("refused with status %d: %v", status, err)
		}
		for _, progress := range decoded.Copies {
			if progress.After != nil && len(progress.After) != len(progress.OrderBy) {
				t.Fatalf("a key of the wrong length is accepted: %s", stored)
			}
		}
		first, _ := json.Marshal(decoded)
		again, err := DecodeState(first)
		if err != nil || len(again.Copies) != len(decoded.Copies) || again.StopAt != decoded.StopAt || len(again.Tables) != len(decoded.Tables) {
			t.Fatalf("%s does not survive being stored: %v", first, err)
		}
	})
}
