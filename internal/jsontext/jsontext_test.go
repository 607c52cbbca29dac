package jsontext

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"
)

func TestPlainValues(t *testing.T) {
	deep := strings.Repeat("[", maxNesting+1) + strings.Repeat("]", maxNesting+1)
	scalars := map[uint32][]string{
		pgtype.Int8OID:        {"9007199254740993", "9007199254740993", "007", `"007"`, "", `""`, "-", `"-"`},
		pgtype.NumericOID:     {"1.500", "1.500", "NaN", `"NaN"`, "1.", `"1."`},
		pgtype.Float8OID:      {"-1e-07", "-1e-07", "-Infinity", `"-Infinity"`, "1e", `"1e"`},
		pgtype.BoolOID:        {"t", "true", "f", "false", "7", `"7"`},
		pgtype.ByteaOID:       {`\x00ff`, `"AP8="`, `\x`, `""`, `\x0`, `"\\x0"`},
		pgtype.JSONOID:        {"{\"k\":\n 9007199254740993, \"s\": \"a <b\"}", `{"k":9007199254740993,"s":"a <b"}`, "{", `"{"`, "1 2", `"1 2"`, deep, `"` + deep + `"`, deep[1 : len(deep)-1], deep[1 : len(deep)-1]},
		pgtype.TimestampOID:   {"2025-03-01 08:10:00.5", `"2025-03-01T08:10:00.5"`, "0000-00-00 00:00:00", `"0000-00-00 00:00:00"`, "0044-03-15 12:00:00 BC", `"0044-03-15 12:00:00 BC"`},
		pgtype.TimestamptzOID: {"2025-03-01 08:10:00+00", `"2025-03-01T08:10:00Z"`, "infinity", `"infinity"`},
		pgtype.TextOID:        {"a\x00\"\\\n\x7f\xffé", `"a\u0000\"\\\n\u007f�é"`},
	}
	arrays := map[uint32][]string{
		pgtype.TextOID:  {`{"p,q",NULL,"NULL","","r\"\\"}`, `["p,q",null,"NULL","","r\"\\"]`, "{}", "[]", `{"a`, `"{\"a"`},
		pgtype.Int4OID:  {"{{5,6},{7,NULL}}", "[[5,6],[7,null]]", "[0:1]={8,9}", `"[0:1]={8,9}"`, "1 2", `"1 2"`},
		pgtype.BoxOID:   {"{(1,1),(0,0);(2,2),(1,1)}", `["(1,1),(0,0)","(2,2),(1,1)"]`},
		pgtype.JSONBOID: {`{"{\"a\": 1}"}`, `[{"a":1}]`},
	}
	for isArray, types := range map[bool]map[uint32][]string{false: scalars, true: arrays} {
		for typeID, pairs := range types {
			for i := 0; i < len(pairs); i += 2 {
				if got := AppendPlain(nil, typeID, isArray, []byte(pairs[i])); string(got) != pairs[i+1] {
					t.Errorf("type %d: %q gives %s, want %s", typeID, pairs[i], got, pairs[i+1])
				}
			}
		}
	}
}

func TestAnyTextSurvivesAsAString(t *testing.T) {
	strings := rapid.String()
	for seed := range 2000 {
		want := strings.Example(seed)
		var got string
		if err := json.Unmarshal(AppendString(nil, []byte(want)), &got); err != nil || got != want {
			t.Fatalf("%q became %q: %v", want, got, err)
		}
	}
}

// Text is looked at eight bytes at a time, so each byte is tried at each place, before one that could disturb it.
func TestEveryByteIsEscapedAlikeAtEveryPlace(t *testing.T) {
	for char := range 256 {
		alone := escapes[char]
		if alone == "" {
			alone = string(rune(char))
		}
		for place := range 20 {
			before, after := strings.Repeat("a", place), "!é"+strings.Repeat("b", 19-place)
			text, want := append(append([]byte(before), byte(char)), after...), before+alone+after
			if got := AppendEscaped(nil, text); string(got) != want || EscapedLength(text) != len(want) {
				t.Fatalf("%q gives %q and a length of %d, want %q", text, got, EscapedLength(text), want)
			}
		}
	}
}

func FuzzValue(f *testing.F) {
	types := []uint32{pgtype.TextOID, pgtype.NumericOID, pgtype.BoolOID, pgtype.JSONOID, pgtype.ByteaOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.BoxOID}
	for kind, seed := range []string{`{"a\"",NULL}`, "{{1.5e3},{NaN}}", "t", `{"a": [1, "\u00e9"]}`, `\x00ff`, "2025-03-01 08:10:00.5", `{"2025-03-01 08:10:00+00"}`, "{(1,1);(2,2)}"} {
		f.Add(uint8(kind), seed)
	}
	f.Fuzz(func(t *testing.T, kind uint8, value string) {
		for _, isArray := range []bool{false, true} {
			line := append(AppendPlain([]byte("["), types[int(kind)%len(types)], isArray, []byte(value)), ']')
			if !json.Valid(line) || !utf8.Valid(line) || bytes.Contains(line, []byte("\n")) {
				t.Fatalf("not a line of JSON: %q", line)
			}
		}
	})
}
