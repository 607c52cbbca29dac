package sqlite

import (
	"slices"
	"strings"
	"testing"
)

const awkwardTable = `CREATE TABLE "a(,""b" ([c,)] DECIMAL(9,2) DEFAULT ',)''', ` + "`d,`" + " /* , ) */ -- , )\n, CHECK (f(1, (2)))) STRICT"

func TestDefinitionsAreSplitOnlyAtTheirOwnCommas(t *testing.T) {
	definitions, options := splitDefinitions(awkwardTable)
	want := []string{`[c,)] DECIMAL(9,2) DEFAULT ',)'''`, " `d,` /* , ) */ -- , )\n", " CHECK (f(1, (2)))"}
	if !slices.Equal(definitions, want) || options != " STRICT" {
		t.Fatalf("got %q and %q", definitions, options)
	}
}

func FuzzSplitDefinitions(f *testing.F) {
	f.Add(awkwardTable)
	f.Fuzz(func(t *testing.T, create string) {
		if definitions, options := splitDefinitions(create); definitions != nil && !strings.HasSuffix(create, "("+strings.Join(definitions, ",")+")"+options) {
			t.Fatalf("%q and %q do not make up %q", definitions, options, create)
		}
	})
}
