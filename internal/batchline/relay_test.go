package batchline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/lines"
)

const sampleEvent = `{"ContractVersion":1,"SourceType":"postgresql","SourceId":"7","EventId":"16B3748-0123456789ab-3",` +
	`"Database":"shop","Schema":"public","Table":"orders","Operation":"update",` +
	`"KeyBefore":{"id":{"State":"Value","Value":"41","TypeId":20}},"KeyAfter":{"id":{"State":"Value","Value":"42","TypeId":20}},"Before":null,` +
	`"After":{"id":{"State":"Value","Value":"42","TypeId":20},"note":{"State":"Null","Value":null,"TypeId":25},` +
	`"body":{"State":"Unchanged","Value":null,"TypeId":25},"tag":{"State":"Value","Value":"é \"\ud83d\ude00\"\n\u0000","TypeId":25}},` +
	`"BeforeImageKind":"unavailable","TransactionId":7421,"EventOrdinal":3,"CommitTimestamp":"2026-10-26T10:00:00.123456Z",` +
	`"Position":{"CommitLsn":"1/16B3748","EndLsn":"1/16B3778"}}`

const sample = `{"CaptureId":"orders","BatchId":"b1","Receipt":"r1","Partial":false,"Events":[` + sampleEvent + `]}`

const sampleRead = `event 16B3748-0123456789ab-3 (update, table public.orders, key id=42) moved=true at 1016b3748.3 1793008800123456 ` +
	`id:20:2:"42" note:25:0:"" body:25:1:"" tag:25:2:"é \"😀\"\n\x00"` + "\nr1\n"

// relayed returns a description of each event, and the receipts, in the order that they came.
func relayed(t *testing.T, input string) (string, error) {
	var out bytes.Buffer
	err := Relay(t.Context(), strings.NewReader(input), &out, 1<<20, func(batch *destination.Batch) error {
		for _, e := range batch.Events {
			fmt.Fprintf(&out, "%s moved=%t at %x.%d %d", &e, e.ChangesKey(), e.CommitLSN, e.Ordinal, e.CommitTime)
			for i, column := range e.After.Shape.Columns {
				fmt.Fprintf(&out, " %s:%d:%d:%q", column.Name, column.TypeID, e.After.Values[i].State, e.After.Values[i].Text)
			}
			out.WriteString("\n")
		}
		return nil
	})
	return out.String(), err
}

func TestALineReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample + "\r\n")
	for name, input := range map[string]string{
		"as printed":    sample + "\n",
		"no newline":    sample,
		"BOM and CRLF":  "\uFEFF\r\n  " + sample + " \r\n\r\n",
		"UTF-16":        utf16,
		"spaces":        strings.NewReplacer(`":`, `" : `, `,"`, ",\t\"").Replace(sample),
		"other order":   strings.ReplaceAll(sample, `"State":"Value","Value":"42","TypeId":20`, `"TypeId":20,"Value":"42","State":"Value"`),
		"added fields":  strings.ReplaceAll(sample, `"TypeId":20`, `"TypeId":20,"x":[-1.5e+3,{"a":true},null]`),
		"other escapes": strings.NewReplacer("é", `\u00E9`, "1/16", `1\/16`, `"note"`, `"n\u006fte"`).Replace(sample),
	} {
		if got, err := relayed(t, input); err != nil || got != sampleRead {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestABadLineIsRefusedWithItsCauseAfterTheGoodOnes(t *testing.T) {
	edit := func(old, new string) string { return strings.Replace(sample, old, new, 1) }
	for line, want := range map[string]string{
		"{":                                  "jq -c",
		"[" + sample + "]":                   "jq -c '.[]'",
		sampleEvent:                          "--format batch",
		"r1":                                 "want '{'",
		sample + sample:                      "end of the line",
		`{"Receipt":"r"}`:                    "no Events",
		edit(`"r1"`, `"r1\nr2"`):             "no valid Receipt",
		edit(`-3"`, `-3\r\nX: y"`):           "no valid EventId",
		edit("é", "\xe9"):                    "UTF-8",
		edit(`\ude00`, ""):                   "surrogate",
		edit(`Version":1`, `Version":2`):     "ContractVersion 2",
		edit(`"update"`, `"merge"`):          `Operation "merge"`,
		edit(`"After"`, `"Later"`):           "no After",
		edit(`"KeyAfter"`, `"Other"`):        "neither a key",
		edit(`"note"`, `"id"`):               `"id" twice`,
		edit(`"Value":"41"`, `"Value":41`):   "want a string",
		edit(`"Value":"41"`, `"Value":null`): "does not go with",
		edit(`"EventOrdinal":3,`, ""):        "lacks one of",
		edit("1/16B3748", "16B3748"):         "not an LSN",
		edit("2026-10-26T", "10/26/2026 "):   "RFC 3339",
		`{"x":` + strings.Repeat("[", 1e5):   "nests",
		strings.Repeat("x", 2<<20):           "--max-line",
	} {
		got, err := relayed(t, sample+"\n"+line+"\n"+sample+"\n")
		if message := fmt.Sprint(err, fault.HintsOf(err)); got != sampleRead || fault.StatusOf(err) != fault.Refused ||
			!strings.Contains(message, "line 2") || !strings.Contains(message, want) {
			t.Errorf("want %q: got %q, %s", want, got, message)
		}
	}
}

func TestEveryPrefixOfALineIsCutShort(t *testing.T) {
	for end := 1; end < len(sample); end++ {
		if err := newParser().parse([]byte(sample[:end]), &parsedLine{}); !errors.Is(err, errCutShort) {
			t.Fatalf("%s: %v", sample[:end], err)
		}
	}
}

func TestABatchThatIsNotStoredGetsNoReceipt(t *testing.T) {
	var receipts bytes.Buffer
	full := errors.New("full")
	err := Relay(t.Context(), strings.NewReader(sample+"\n"+sample), &receipts, 1<<20, func(*destination.Batch) error { return full })
	if !errors.Is(err, full) || receipts.Len() > 0 {
		t.Fatalf("got %q, %v", &receipts, err)
	}
}

func TestTextComesBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text")
		quoted, _ := json.Marshal(want)
		var batch parsedLine
		if err := newParser().parse([]byte(strings.Replace(sample, `"41"`, string(quoted), 1)), &batch); err != nil {
			t.Fatal(err)
		}
		if got := batch.Events[0].KeyBefore.Values[0]; got.State != codec.Present || string(got.Text) != want {
			t.Fatalf("got %q", got.Text)
		}
	})
}

// FuzzParse checks that whatever is accepted is JSON, by the standard library's stricter judgement.
func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`{"Receipt":"r","x":[-0.5E-1,{"a":false}],"Events":[]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var batch parsedLine
		if newParser().parse(line, &batch) != nil {
			return
		}
		if !json.Valid(line) {
			t.Fatal("accepted a line that is not JSON")
		}
		for _, event := range batch.Events {
			if !json.Valid(event.JSON) {
				t.Fatalf("%s is not JSON", &event)
			}
			event.ChangesKey()
		}
	})
}

func BenchmarkParse(b *testing.B) {
	line := []byte(strings.Replace(sample, sampleEvent, sampleEvent+strings.Repeat(","+sampleEvent, 999), 1))
	parser, batch := newParser(), &parsedLine{}
	b.SetBytes(int64(len(line)))
	for b.Loop() {
		if err := parser.parse(line, batch); err != nil {
			b.Fatal(err)
		}
	}
}

func TestALongLineReadsLikeAShortOne(t *testing.T) {
	count := 2*lines.Window/len(sampleEvent) + 1
	long := strings.Replace(sample, sampleEvent, strings.Repeat(sampleEvent+" , ", count)+sampleEvent, 1)
	describe := func(e *destination.Event) string {
		return fmt.Sprint(e, e.KeyBefore.Values, e.After.Values, e.CommitLSN, e.CommitTime, string(e.JSON))
	}
	var want string
	var sizes []int
	err := Relay(t.Context(), strings.NewReader(sample+"\n"+long+"\r\n"+sample+"\n"+long[:len(long)-1]), io.Discard, 0, func(batch *destination.Batch) error {
		want, sizes = cmp.Or(want, describe(&batch.Events[0])), append(sizes, len(batch.Events))
		for i := range batch.Events {
			if got := describe(&batch.Events[i]); got != want {
				return fmt.Errorf("event %d is %s", i, got)
			}
		}
		return nil
	})
	if !errors.Is(err, errCutShort) || !strings.Contains(err.Error(), "line 4") || !slices.Equal(sizes, []int{1, count + 1, 1}) {
		t.Fatal(sizes, err)
	}
}
