package pgoutput

import (
	"bytes"
	"encoding/binary"
	stdjson "encoding/json"
	"slices"
	"testing"

	"cdc/codec"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

const (
	beginMessage    = "B\x00\x00\x00\x00\x01\x00\x00\x00\x00\x02\xe0\x00\x00\x00\x00\x00\x00\x00\x02\xe5"
	relationMessage = "R\x00\x00\x40\x00public\x00t\x00d\x00\x03\x01id\x00\x00\x00\x00\x17\xff\xff\xff\xff\x00j\x00\x00\x00\x0e\xda\xff\xff\xff\xff\x00a\x00\x00\x00\x03\xef\xff\xff\xff\xff"
	typeMessage     = "Y\x00\x00\x40\x01\x00int4\x00"
	fullRow         = "\x00\x03t\x00\x00\x00\x011t\x00\x00\x00\x07{\"a\":1}t\x00\x00\x00\x05{1,2}"
	keyRow          = "\x00\x03t\x00\x00\x00\x011nn"
	logicalFields   = "\x00\x00\x00\x00\x00\xff\x00\x00p\x00\x00\x00\x00\x02\xff!"
	commitMessage   = "C\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x30\x00\x02\xe0\x00\x00\x00\x00\x00"
)

var wholeTransaction = []string{
	beginMessage, "O", typeMessage, relationMessage, "I\x00\x00\x40\x00N" + fullRow, "U\x00\x00\x40\x00K" + keyRow + "N\x00\x03t\x00\x00\x00\x012un",
	"U\x00\x00\x40\x00O" + fullRow + "N\x00\x03uuu", "D\x00\x00\x40\x00K" + keyRow, "T\x00\x00\x00\x01\x00\x00\x00\x40\x00",
	"M\x01" + logicalFields, commitMessage, "M\x00" + logicalFields,
}

// framed joins messages, each after its length.
func framed(messages ...string) (stream []byte) {
	for _, text := range messages {
		stream = append(binary.BigEndian.AppendUint16(stream, uint16(len(text))), text...)
	}
	return stream
}

// render takes framed messages all the way to the rows format, and stops at the first that is refused.
func render(t *testing.T, stream []byte) (lines []byte, err error) {
	catalog := &Catalog{types: map[uint32]sqldb.Type{}, builtins: map[uint32]string{}, typeNames: map[uint32]string{}}
	reader := NewReader(catalog, func(described Relation, _ pg.Begin) (*Table, error) {
		for _, column := range described.Columns {
			catalog.types[column.TypeID] = sqldb.Type{BaseID: column.TypeID, Array: column.TypeID == 1007}
		}
		return catalog.Table(t.Context(), described, nil)
	})
	reader.Prefixes = Prefixes{"p"}
	builder := codec.NewBuilder(codec.Origin{})
	for in := (message{rest: stream}); err == nil && len(in.rest)+len(reader.truncated.rest) > 0; {
		var taken Step
		if len(reader.truncated.rest) > 0 {
			taken, err = reader.nextTruncated()
		} else {
			taken, err = reader.decode(in.take(uint32(in.uint16())), 1)
		}
		for reader.owed != Nothing {
			reader.nextOwed()
		}
		if err == nil && taken == Event {
			builder.Begin(reader.Transaction())
			builder.Add(&reader.Event)
			builder.End(reader.Begin.CommitLSN)
		}
	}
	payload, events := builder.Take()
	if events == 0 {
		return nil, err
	}
	frame, failed := new(codec.Decoder).Decode(payload)
	if failed != nil {
		t.Fatalf("messages that were accepted make a frame that is not: %v", failed)
	}
	renderer := codec.Renderer{Format: codec.Rows}
	for event := range events {
		lines = renderer.Event(lines, frame, event, 0)
	}
	return lines, err
}

func TestAMessageThatIsCutShortIsRefused(t *testing.T) {
	if lines, err := render(t, framed(wholeTransaction...)); err != nil || bytes.Count(lines, []byte("\n")) != 6 {
		t.Fatalf("the whole transaction gives %v and\n%s", err, lines)
	}
	for place, whole := range wholeTransaction {
		for size := range len(whole) {
			if _, err := render(t, framed(append(slices.Clone(wholeTransaction[:place]), whole[:size])...)); err == nil {
				t.Errorf("%q, the start of %q, is accepted", whole[:size], whole)
			}
		}
	}
}

func FuzzReplicationMessages(f *testing.F) {
	f.Add(framed(wholeTransaction...))
	f.Add(framed(beginMessage, relationMessage, "I\x00\x00\x40\x00N\x00\x03t\xff\xff\xff\xff"))
	f.Add(framed(beginMessage, "T\xff\xff\xff\xff\x00", commitMessage))
	f.Fuzz(func(t *testing.T, stream []byte) {
		lines, _ := render(t, stream)
		for line := range bytes.Lines(lines) {
			if !stdjson.Valid(line) { // a parser other than the product's
				t.Fatalf("not JSON: %q", line)
			}
		}
	})
}
