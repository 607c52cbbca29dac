package debezium

import (
	"encoding/json"
	"strings"
	"testing"

	"cdc/codec"
)

// FuzzValue gives every type any text, as a value and as a default. It must make JSON of it or refuse it.
func FuzzValue(f *testing.F) {
	for _, text := range []string{
		"", "-1.50", "NaN", "0101", `\x00ff`, "2026-05-24 02:49:32.35942+02 BC", "-838:59:59", "1 year -2 mons 04:05:06.7", "-$1,234.50",
		`[0:1]={{"a\"",NULL},{1,2}}`, `"a"=>NULL, "b"=>"c"`, "((1,2),(3,4))", `{"a": "b c\\"}`, "'it''s'::text",
	} {
		f.Add(text)
	}
	names := strings.Fields(`bool int4 float4 numeric money bytea varbit date time timetz timestamp timestamptz interval hstore text
		point line circle box lseg path polygon bigint decimal bit datetime json geometry`)
	modes := []Settings{
		{Decimals: "precise", Times: "adaptive", Binaries: "bytes", ValueSchemas: true},
		{Decimals: "string", Times: "isostring", Intervals: "string", Binaries: "hex", UnsignedBigints: "precise"},
		{Decimals: "double", Times: "nanoseconds"},
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, source := range []engine{postgres{}, mysql{}} {
			for _, name := range names {
				for i := range 2 * len(modes) {
					column := codec.Column{Array: i >= len(modes)}
					declared := codec.DeclaredColumn{Type: name + "(9,2) unsigned", Base: name, Modifier: -1, Default: text}
					source.defaultOf(column, declared)
					kind := source.typeOf(&modes[i%len(modes)], column, declared)
					if kind == nil {
						continue
					}
					if spelt, err := kind.encode(nil, []byte(text)); err == nil && !json.Valid(spelt) {
						t.Errorf("%T spells %q as the %s %s", source, text, name, spelt)
					}
				}
			}
		}
	})
}
