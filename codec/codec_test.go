package codec

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

var (
	testOrigin = Origin{Source: Source{Type: "postgresql", ID: "7001", Database: "shop"}, Publication: "pub", CaptureUID: "uid"}
	testTx     = Transaction{CommitLSN: 0x1_016B3748, CommittedAt: 1793008800123456, XID: 7421}
	orders     = &Table{Schema: "public", Name: "orders", Key: []int{0}, Cursor: []int{0}, Columns: []Column{
		{Name: "id", TypeID: 20, BaseID: 20}, {Name: "note", TypeID: 25, BaseID: 25}, {Name: "body", TypeID: 25, BaseID: 25},
	}}
)

func text(value string) Value { return Value{State: Present, Text: []byte(value)} }

func render(frameBytes []byte, format Format) (string, error) {
	frame, err := new(Decoder).Decode(frameBytes)
	if err != nil {
		return "", err
	}
	renderer := Renderer{Format: format}
	out := renderer.Open(nil, Heading{CaptureID: "orders", BatchID: "b", Receipt: "r"})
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
	f.Add(streamed(message(9, "paid", true), Event{Table: declaredOrders, Operation: Update, After: keyChange.After, LSN: 7, Refilled: []int{2}}))
	f.Add(polled(Event{Table: orders, Operation: Upsert, After: keyChange.Before}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		for _, format := range []Format{Batch, Rows} {
			output, _ := render(frame, format)
			wantJSONLines(t, []byte(output))
		}
	})
}
