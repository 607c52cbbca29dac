package codec

import (
	"errors"
	"strings"
	"testing"
)

var described = Event{Table: orders, Operation: Schema, Ordinal: 5, Description: []byte(`{"Key":["id"]}`)}

func TestANoticeReadsAlikeInsideATransactionAndOutside(t *testing.T) {
	builder := NewBuilder(testOrigin)
	builder.AddRow(&described, 5, testTx.CommitLSN)
	outside, _ := builder.Take()
	for format, want := range map[Format]string{
		Batch: `"EventId":"uid-5","Database":"shop","Schema":"public","Table":"orders","Operation":"schema","KeyBefore":null,"KeyAfter":null,` +
			`"Before":null,"After":null,"BeforeImageKind":"unavailable","TransactionId":null,"EventOrdinal":null,"CommitTimestamp":null,` +
			`"Position":{"CommitLsn":"1/16B3748","EndLsn":"1/16B3748"},"Description":{"Key":["id"]}}`,
		Rows: `{"EventId":"uid-5","Operation":"schema","Schema":"public","Table":"orders","Id":null,"Key":null,` +
			`"Before":null,"After":null,"CommitTimestamp":null,"Description":{"Key":["id"]}}`,
	} {
		for _, frame := range [][]byte{outside, streamed(described, keyChange)} {
			if got, err := render(frame, format); err != nil || !strings.Contains(got, want) {
				t.Errorf("%v\n got %swant %s", err, got, want)
			}
		}
	}
	alone, _ := render(streamed(keyChange), Rows)
	if after, _ := render(streamed(described, keyChange), Rows); !strings.HasSuffix(after, alone) {
		t.Errorf("the notice changed the event after it:\n%s", after)
	}
}

func TestAFrameHasTheOldestVersionThatHoldsIt(t *testing.T) {
	builder := NewBuilder(testOrigin)
	want := func(version byte, take func() ([]byte, int)) string {
		t.Helper()
		frame, _ := take()
		output, err := render(frame, Batch)
		if err != nil || frame[0] != version {
			t.Fatalf("version %d, want %d: %v", frame[0], version, err)
		}
		return output
	}
	builder.AddRow(&keyChange, 1, 0)
	builder.Begin(testTx)
	builder.Add(&described)
	want(1, builder.Take)
	builder.End(1)
	want(2, builder.Take)

	builder.AddRow(&keyChange, 1, 0)
	builder.Begin(testTx)
	builder.Add(&described)
	builder.Abort()
	want(1, builder.Take)

	builder.Begin(Transaction{CommitLSN: 42, GTID: "0-1-42"})
	builder.Add(&keyChange)
	want(2, builder.TakePart)
	builder.Add(&keyChange)
	builder.End(43)
	if got := want(2, builder.Take); !strings.Contains(got, `"Position":{"CommitLsn":"0/2A","EndLsn":"0/2B","Gtid":"0-1-42"}`) {
		t.Error(got)
	}
}

func TestANewerFrameIsNotTakenForDamage(t *testing.T) {
	frame := streamed(keyChange)
	frame[0] = 3
	if _, err := render(frame, Batch); !errors.Is(err, ErrNewerFrame) {
		t.Fatal(err)
	}
}
