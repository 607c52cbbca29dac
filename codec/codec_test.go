package codec

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"
)

var (
	testOrigin = Origin{Source{"postgresql", "7001", "shop"}, "pub", "uid"}
	testTx     = Transaction{CommitLSN: 0x1_016B3748, CommittedAt: 1793008800123456, XID: 7421}
	orders     = &Table{Schema: "public", Name: "orders", Key: []int{0}, Cursor: []int{0}, Columns: []Column{
		{"id", 20, 20, false}, {"note", 25, 25, false}, {"body", 25, 25, false},
	}}
)

func text(value string) Value { return Value{Present, []byte(value)} }

func render(frameBytes []byte, format Format) (string, error) {
	frame, err := new(Decoder).Decode(frameBytes)
	if err != nil {
		return "", err
	}
	renderer := Renderer{Format: format}
	out := renderer.Open(nil, Heading{"orders", "b", "r", false})
	for event := range frame.Len() {
		out = renderer.Event(out, frame, event, 0)
	}
	return string(renderer.Close(out)), nil
}

func streamed(events ...Event) []byte {
	builder := NewBuilder(testOrigin)
	builder.Begin(testTx)
	for i := range events {
		builder.Add(&events[i])
	}
	builder.End(0x1_016B3778)
	frame, _ := builder.Take()
	return frame
}

func polled(events ...Event) []byte {
	builder := NewBuilder(testOrigin)
	for i := range events {
		builder.AddRow(&events[i], 5, 0)
	}
	frame, _ := builder.Take()
	return frame
}

var keyChange = Event{Table: orders, Operation: Update, KeyOnly: true, Ordinal: 3,
	Before: []Value{text("41"), {}, {}}, After: []Value{text("42"), {}, {State: Unchanged}}}

// These lines are a promise: a stored batch must read the same in every later version.
func TestOutputIsExact(t *testing.T) {
	id := `{"id":{"State":"Value","Value":"%s","TypeId":20}}`
	was, is := strings.Replace(id, "%s", "41", 1), strings.Replace(id, "%s", "42", 1)
	heading := `{"CaptureId":"orders","BatchId":"b","Receipt":"r","Partial":false,"Events":[{"ContractVersion":1,"SourceType":"postgresql","SourceId":"7001",`
	deleted := Event{Table: orders, Operation: Delete, KeyOnly: true, Snapshot: true, Before: keyChange.Before}
	for _, test := range []struct {
		frame  []byte
		format Format
		want   string
	}{
		{streamed(keyChange), Batch, heading + `"EventId":"1016b3748-4146f7362c5d2970-3","Database":"shop","Schema":"public","Table":"orders","Operation":"update",` +
			`"KeyBefore":` + was + `,"KeyAfter":` + is + `,"Before":` + was + `,"After":{"id":{"State":"Value","Value":"42","TypeId":20},` +
			`"note":{"State":"Null","Value":null,"TypeId":25},"body":{"State":"Unchanged","Value":null,"TypeId":25}},"BeforeImageKind":"key-only",` +
			`"TransactionId":7421,"EventOrdinal":3,"CommitTimestamp":"2026-10-26T10:00:00.123456Z","Position":{"CommitLsn":"1/16B3748","EndLsn":"1/16B3778"}}]}`},
		{streamed(keyChange), Rows, `{"EventId":"1016b3748-4146f7362c5d2970-3","Operation":"update","Schema":"public","Table":"orders","Id":"42","Key":{"id":42},` +
			`"OldId":"41","OldKey":{"id":41},"Before":null,"After":{"id":42,"note":null},"Unchanged":["body"],"CommitTimestamp":"2026-10-26T10:00:00.123456Z"}`},
		{polled(deleted), Batch, heading + `"EventId":"uid-5","Database":"shop","Schema":"public","Table":"orders","Operation":"delete",` +
			`"KeyBefore":` + was + `,"KeyAfter":null,"Before":` + was + `,"After":null,"BeforeImageKind":"key-only",` +
			`"TransactionId":null,"EventOrdinal":null,"CommitTimestamp":null,"Position":{"cursor":41,"pk":[41]},"Snapshot":true}]}`},
	} {
		if got, err := render(test.frame, test.format); err != nil || got != test.want+"\n" {
			t.Errorf("%v\n got %swant %s", err, got, test.want)
		}
	}
}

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
			column := columnLayout{Column: Column{BaseID: typeID, Array: isArray}}
			for i := 0; i < len(pairs); i += 2 {
				if got := column.appendPlain(nil, text(pairs[i])); string(got) != pairs[i+1] {
					t.Errorf("type %d: %q gives %s, want %s", typeID, pairs[i], got, pairs[i+1])
				}
			}
		}
	}
}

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

func TestAnyTextSurvivesAsAString(t *testing.T) {
	strings := rapid.String()
	for seed := range 2000 {
		want := strings.Example(seed)
		var got string
		if err := json.Unmarshal(appendString(nil, []byte(want)), &got); err != nil || got != want {
			t.Fatalf("%q became %q: %v", want, got, err)
		}
	}
}

func TestOpenTransactionStaysOutOfAFrame(t *testing.T) {
	builder := NewBuilder(testOrigin)
	other := &Table{Name: "other", Columns: orders.Columns[:1]}
	builder.Begin(testTx)
	builder.Add(&keyChange)
	builder.End(1)
	builder.Begin(testTx)
	builder.Add(&Event{Table: other, After: []Value{text("1")}})
	first, _ := builder.Take()
	if got, err := render(first, Rows); err != nil || strings.Count(got, "\n") != 1 || !strings.Contains(got, "orders") {
		t.Fatal(got, err)
	}
	builder.End(2)
	second, _ := builder.Take()
	if got, err := render(second, Rows); err != nil || strings.Count(got, "\n") != 1 || !strings.Contains(got, "other") {
		t.Fatal(got, err)
	}
}

func wantJSONLines(t *testing.T, output []byte) {
	for line := range bytes.Lines(output) {
		if !json.Valid(line) || !utf8.Valid(line) {
			t.Fatalf("not a line of JSON: %q", line)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(streamed(keyChange, Event{Table: orders, Operation: Truncate}))
	f.Add(streamed(described, keyChange))
	f.Add(polled(Event{Table: orders, Operation: Upsert, After: keyChange.Before}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		for _, format := range []Format{Batch, Rows} {
			output, _ := render(frame, format)
			wantJSONLines(t, []byte(output))
		}
	})
}

func FuzzValue(f *testing.F) {
	types := []uint32{pgtype.TextOID, pgtype.NumericOID, pgtype.BoolOID, pgtype.JSONOID, pgtype.ByteaOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.BoxOID}
	for kind, seed := range []string{`{"a\"",NULL}`, "{{1.5e3},{NaN}}", "t", `{"a": [1, "\u00e9"]}`, `\x00ff`, "2025-03-01 08:10:00.5", `{"2025-03-01 08:10:00+00"}`, "{(1,1);(2,2)}"} {
		f.Add(uint8(kind), seed)
	}
	f.Fuzz(func(t *testing.T, kind uint8, value string) {
		for _, isArray := range []bool{false, true} {
			column := columnLayout{Column: Column{BaseID: types[int(kind)%len(types)], Array: isArray}}
			wantJSONLines(t, append(column.appendPlain([]byte("["), text(value)), ']'))
		}
	})
}
