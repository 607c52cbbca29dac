package codec

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

// The Id that the format rows prints finds its row, and no other.
func FuzzID(f *testing.F) {
	f.Add("1", "2", "1,2")
	f.Add(`a,b`, `\N`, `a\,b,\N`)
	f.Add("", `\`, `,\`)
	f.Fuzz(func(t *testing.T, first, second, other string) {
		if !utf8.ValidString(first) || !utf8.ValidString(second) {
			return
		}
		row := []Value{{Present, []byte("not of the key")}, {Present, []byte(second)}, {Present, []byte(first)}, {}}
		for _, key := range [][]int{{2}, {2, 1}, {3, 2}} {
			builder := NewBuilder(Origin{})
			table := &Table{Columns: make([]Column, len(row)), Key: key}
			changed := []Value{row[0], row[1], {Present, []byte(first + "x")}, row[3]}
			for _, event := range []Event{{After: row}, {Before: row}, {Before: changed, After: row}, {Before: row, After: changed}, {After: changed}} {
				event.Table = table
				builder.AddRow(&event, 1, 0)
			}
			payload, _ := builder.Take()
			frame, err := new(Decoder).Decode(payload)
			if err != nil {
				t.Fatal(err)
			}
			var printed struct{ ID string }
			if err := json.Unmarshal((&Renderer{Format: Rows}).Event(nil, frame, 0, 0), &printed); err != nil {
				t.Fatal(err)
			}
			for event := range frame.Len() {
				if found := frame.HasID(event, ParseID(printed.ID)); found != (event < 4) {
					t.Fatalf("key %v, id %q, event %d: found is %v", key, printed.ID, event, found)
				}
				frame.HasID(event, ParseID(other))
			}
		}
	})
}
