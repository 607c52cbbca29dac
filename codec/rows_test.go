package codec

import (
	"encoding/json"
	"testing"
)

func TestDifferentKeysHaveDifferentIDs(t *testing.T) {
	values := []Value{{}, text(""), text(","), text(`\`), text(`\N`), text(`\,`), text("a"), text("a,"), text(",a")}
	seen := map[string]bool{}
	for _, first := range values {
		for _, second := range values {
			id := (&layout{key: []int{0, 1}}).appendID(nil, []Value{first, second})
			if seen[string(id)] || !json.Valid(id) {
				t.Errorf("%s is repeated or invalid", id)
			}
			seen[string(id)] = true
		}
	}
}
