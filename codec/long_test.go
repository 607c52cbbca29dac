package codec

import (
	"strings"
	"testing"

	"cdc/internal/buffer"
)

func TestALongValueIsPrintedInPiecesWithTheSameText(t *testing.T) {
	// The shifts move the end of a piece through characters of every width, escapes, and bytes that are not UTF-8.
	const awkward = "é€😀\"\n\x80\x80\x80\x80\x80\xf0\x9f"
	for shift := range len(awkward) + 1 {
		long := text(strings.Repeat("a", longValue-shift) + awkward + strings.Repeat("b", 3*longValue))
		stored := streamed(Event{Table: orders, Operation: Update, Before: []Value{text("1"), long, {}}, After: []Value{text("1"), long, text("last")}})
		frame, err := new(Decoder).Decode(stored)
		if err != nil {
			t.Fatal(err)
		}
		for _, format := range []Format{Batch, Rows} {
			var drained []byte
			renderer := Renderer{Format: format, Drain: func(text []byte) []byte {
				drained = append(drained, text...)
				return text[:0]
			}}
			rest := renderer.Close(renderer.Event(renderer.Open(nil, Heading{CaptureID: "orders", BatchID: "b", Receipt: "r"}), frame, 0, 0))
			if want, _ := render(stored, format); string(drained)+string(rest) != want || cap(rest) > 3*longValue {
				t.Fatalf("%s, shifted by %d: %d and %d bytes in a buffer of %d differ from the %d of the whole", format, shift, len(drained), len(rest), cap(rest), len(want))
			}
		}
	}
}

// A large value stays in the builder's buffer, around which the other records are moved.
func TestFramesAreTheSameAroundALargeValue(t *testing.T) {
	const short = "the value"
	printed := func(value string) (lines string) {
		builder := NewBuilder(testOrigin)
		take := func(stored []byte, _ int) {
			line, err := render(stored, Rows)
			if err != nil {
				t.Fatal(err)
			}
			lines += strings.ReplaceAll(line, value, short) + "|"
		}
		add := func(value string) { builder.Add(&Event{Table: orders, After: []Value{text("1"), text(value), {}}}) }
		builder.Begin(testTx)
		add("whole")
		builder.End(1)
		builder.Begin(testTx)
		add(value)
		take(builder.Take()) // it is kept
		builder.MarkLarge()
		take(builder.TakePart()) // it is taken, and its transaction goes on
		add(value)
		builder.End(2)
		builder.Begin(testTx)
		add("open")
		take(builder.Take()) // it is taken, and another transaction is kept
		builder.End(3)
		take(builder.Take())
		return lines
	}
	if got, want := printed(strings.Repeat("x", buffer.Large)), printed(short); got != want || strings.Count(got, short) != 2 {
		t.Fatalf("got %.2000s, want %s", got, want)
	}
}
