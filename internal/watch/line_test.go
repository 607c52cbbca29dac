package watch

import (
	"fmt"
	"strings"
	"testing"

	"cdc/codec"
)

func FuzzLine(f *testing.F) {
	f.Add(`table public."a""b": UPDATE: old-key: id[integer]:1 new-tuple: id[integer]:2 "N"["x]:"[]]:'it''s' b[bit]:B'1' t[text]:unchanged-toast-datum`)
	f.Add(`table a.b, c.d: TRUNCATE: restart_seqs cascade`)
	f.Add(`table a.b: DELETE: (no-tuple-data)`)
	f.Add(`' new-tuple: x[text]:'`)
	f.Fuzz(func(t *testing.T, text string) {
		var c change
		if c.parse([]byte(text)) == nil && len(c.tables) == 0 {
			t.Fatal("a change without a table")
		}
		_, _ = parseCommitTime([]byte(text))

		// The same text as a table's name, a column's, a type's and a value comes back as it was.
		name, value := `"`+strings.ReplaceAll(text, `"`, `""`)+`"`, "'"+strings.ReplaceAll(text, "'", "''")+"'"
		err := c.parse(fmt.Appendf(nil, "table s.%[1]s: UPDATE: old-key: %[1]s[%[1]s[]]:%[2]s new-tuple: n[integer]:null", name, value))
		if err != nil || len(c.old) != 1 || len(c.new) != 1 || c.tables[0].Table != text || c.new[0].value.State != codec.Null ||
			string(c.old[0].name) != text || string(c.old[0].typeName) != name+"[]" || string(c.old[0].value.Text) != text {
			t.Fatalf("%+v, %v", c, err)
		}
	})
}
