package codec

import (
	"strconv"
	"testing"
)

func BenchmarkRender(b *testing.B) {
	table := &Table{Schema: "public", Name: "orders", Key: []int{0}}
	var row []Value
	for i, sample := range []struct {
		typeID uint32
		text   string
	}{{20, "1234567"}, {23, "42"}, {25, "a note of some length, with a \"quote\""}, {1700, "19.90"}, {16, "t"}, {1184, "2026-10-26 10:00:00.123456+00"}} {
		table.Columns = append(table.Columns, Column{Name: "column_" + strconv.Itoa(i), TypeID: sample.typeID, BaseID: sample.typeID})
		row = append(row, text(sample.text))
	}
	builder := NewBuilder(testOrigin)
	for tx := range uint64(10) {
		builder.Begin(Transaction{CommitLSN: tx, CommittedAt: testTx.CommittedAt})
		for ordinal := range uint64(100) {
			builder.Add(&Event{Table: table, After: row, Ordinal: ordinal})
		}
		builder.End(tx + 1)
	}
	payload, _ := builder.Take()
	for _, format := range []Format{Batch, Rows} {
		b.Run(string(format), func(b *testing.B) {
			var decoder Decoder
			var out []byte
			renderer := Renderer{Format: format}
			for b.Loop() {
				frame, _ := decoder.Decode(payload)
				out = renderer.Open(out[:0], Heading{})
				for event := range frame.Len() {
					out = renderer.Event(out, frame, event, 0)
				}
				out = renderer.Close(out)
			}
		})
	}
}
