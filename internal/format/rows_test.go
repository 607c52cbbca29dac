package format

import (
	"encoding/json"
	"testing"

	"cdc/internal/events"
)

func text(value string) events.Value { return events.Value{State: events.Present, Text: []byte(value)} }

func TestDifferentKeysHaveDifferentIDs(t *testing.T) {
	values := []events.Value{{}, text(""), text(","), text(`\`), text(`\N`), text(`\,`), text("a"), text("a,"), text(",a")}
	seen := map[string]bool{}
	for _, first := range values {
		for _, second := range values {
			id := (&layout{key: []int{0, 1}}).appendID(nil, []events.Value{first, second})
			if seen[string(id)] || !json.Valid(id) {
				t.Errorf("%s is repeated or invalid", id)
			}
			seen[string(id)] = true
		}
	}
}
