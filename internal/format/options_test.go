package format

import (
	"fmt"
	"strings"
	"testing"

	"cdc/internal/fault"
)

func TestOptionsAreReadAsPeopleTypeThemOrRefusedByName(t *testing.T) {
	for typed, want := range map[string]string{
		"":                         "false precise none",
		"xids":                     "true precise none",
		"mode= String |XIDS=On":    "true string none",
		"xids=1|xids=off":          "false precise none",
		"prefix=a=b,c|mode=string": "false string a=b,c",
		"prefix=":                  "false precise ",
		"xids=maybe":               "-o xids: it must be true or false",
		"mode=exact":               "-o mode: it must be one of precise, string",
		"prefix":                   "-o prefix: it needs a value, as in -o prefix=VALUE",
		"password=hunter2":         `--format f has no option "password"`,
	} {
		options := ParseOptions("f", strings.FieldsFunc(typed, func(r rune) bool { return r == '|' }))
		got := fmt.Sprint(options.Bool("xids", false), " ", options.Choice("mode", "precise", "string"), " ", options.Text("prefix", "none"))
		if err := options.Err(); fault.StatusOf(err) == fault.Usage {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}

func FuzzWal2jsonOptions(f *testing.F) {
	f.Add(`add-tables=public.t, *.a\ b\,c`, "filter-tables=o.*")
	f.Add("actions=insert", `add-msg-prefixes=a\`)
	f.Fuzz(func(t *testing.T, first, second string) {
		if _, err := New(Spec{Wal2json, []string{first, second}}); err != nil && fault.StatusOf(err) != fault.Usage {
			t.Error(err)
		}
	})
}
