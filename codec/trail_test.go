package codec

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var declaredOrders = &Table{Schema: "public", Name: "orders", Key: []int{0}, Columns: orders.Columns, Declared: &Declaration{
	Identity: 'f', PrimaryKey: []int{1, 0}, Columns: []DeclaredColumn{
		{Type: "bigint", Base: "int8", Modifier: -1, NotNull: true, Default: "7"}, {Type: "character varying(20)", Base: "varchar", Modifier: 24},
		{Type: "mood", Base: "mood", Modifier: -1, Labels: []string{"sad", ""}},
	},
}}

func message(lsn uint64, content string, transactional bool) Event {
	return Event{Table: &Table{}, Operation: Message, LSN: lsn, Message: &LogicalMessage{"billing", []byte(content), transactional}}
}

func TestADeclarationReadsBackFromAFrameOfTheFirstVersion(t *testing.T) {
	data := streamed(Event{Table: declaredOrders, Operation: Truncate, LSN: 9})
	frame, err := new(Decoder).Decode(data)
	if err != nil || data[0] != firstVersion || !reflect.DeepEqual(frame.Table(0), declaredOrders) {
		t.Fatalf("version %d: %v", data[0], err)
	}
}

func TestEveryChangeKeepsItsPlaceInTheLogHoweverFramesAreCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	builder := NewBuilder(testOrigin)
	var got, want []string
	show := func(event *Event, tx Transaction, opens, closes bool) string {
		return fmt.Sprint(event.Operation, event.LSN, event.Row, event.Refilled, event.Message, tx, opens, closes)
	}
	read := func(data []byte, events int) {
		frame, err := new(Decoder).Decode(data)
		if err != nil {
			t.Fatal(err)
		}
		for change := range new(Reader).Changes(frame, 0, events, 1) {
			if change.Place.Streamed {
				got = append(got, show(&change.Event, change.Place.Transaction, change.Opens, change.Closes))
			}
		}
	}
	for range 500 {
		tx := Transaction{CommitLSN: random.Uint64(), PriorEnd: random.Uint64(), Binlog: []Binlog{{}, {"binlog.000002", 7, 8}}[random.IntN(2)]}
		builder.AddRow(&keyChange, 1, 0)
		builder.Begin(tx)
		count, fate := 1+random.IntN(4), random.IntN(4)
		for i := range count {
			event := Event{Table: declaredOrders, LSN: random.Uint64(), Row: random.Uint32N(3), Refilled: [][]int{nil, {2}, {1, 2}}[random.IntN(3)]}
			if random.IntN(5) == 0 {
				event = message(random.Uint64(), "paid", true)
			}
			if fate == 1 && i > 0 {
				builder.Add(&described)
				read(builder.TakePart())
			}
			builder.Add(&event)
			if fate != 0 {
				want = append(want, show(&event, tx, i == 0, i == count-1))
			}
			if random.IntN(4) == 0 {
				read(builder.Take())
			}
		}
		if fate == 0 {
			builder.Abort()
		} else {
			builder.End(1)
		}
	}
	read(builder.Take())
	if !slices.Equal(got, want) {
		t.Fatalf("got %d changes, want %d:\n%q\n%q", len(got), len(want), got[:20], want[:20])
	}
}

func TestAMessageIsPrintedExactly(t *testing.T) {
	for _, test := range []struct {
		event  Event
		format Format
		want   string
	}{
		{message(0xAB, `"é"`, true), Rows, `{"EventId":"1016b3748-4146f7362c5d2970-mab","Operation":"message","Schema":"","Table":"","Id":null,"Key":null,"Before":null,"After":null,` +
			`"CommitTimestamp":"2026-10-26T10:00:00.123456Z","Message":{"Prefix":"billing","Transactional":true,"Content":"\"é\""}}`},
		{message(0xAB, "", true), Batch, `"TransactionId":7421,"EventOrdinal":null,"CommitTimestamp":"2026`},
		{message(0xAB, "\xff\x00", false), Batch, `"TransactionId":null,"EventOrdinal":null,"CommitTimestamp":null,"Position":{"CommitLsn":"1/16B3748","EndLsn":"1/16B3778"},` +
			`"Message":{"Prefix":"billing","Transactional":false,"Content":null,"ContentBase64":"/wA="}}`},
	} {
		frame := streamed(test.event)
		if got, err := render(frame, test.format); err != nil || frame[0] != secondVersion || !strings.Contains(got, test.want) {
			t.Errorf("%v\n got %swant %s", err, got, test.want)
		}
	}
}
