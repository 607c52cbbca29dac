package binlog

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"cdc/internal/dbtest"
)

const someUUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562"

func TestPositionsReadAsTheServersSpellThem(t *testing.T) {
	for _, c := range []struct {
		text, want string
		count      uint64
	}{
		{"", "", 0},
		{"1-2-7, 0-1-58", "0-1-58,1-2-7", 65},
		{strings.ToUpper(someUUID) + ":1-58:60:job:1-2,\n" + someUUID + ":59", someUUID + ":1-60," + someUUID + ":job:1-2", 62},
	} {
		p, err := ParsePosition(c.text)
		if err != nil || p.String() != c.want || p.Count() != c.count {
			t.Errorf("%q reads as %q, of %d transactions; error %v", c.text, p, p.Count(), err)
		}
	}
	for _, text := range []string{"0-1", "0-1-2'", someUUID, someUUID + ":0", someUUID + ":5-4", "x:1"} {
		if _, err := ParsePosition(text); err == nil {
			t.Errorf("%q is taken for a position", text)
		}
	}
}

func TestAPositionIsTheSetOfWhatWasAdded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p Position
		added := map[uint64]bool{}
		for _, number := range rapid.SliceOf(rapid.Uint64Range(1, 20)).Draw(t, "numbers") {
			p.Add(GTID{Source: someUUID, Number: number})
			added[number] = true
		}
		for number := uint64(1); number <= 20; number++ {
			g := GTID{Source: someUUID, Number: number}
			before := p.before(g, GTID{})
			if p.Has(g) != added[number] || before.Has(g) || !p.Contains(before) || before.Contains(p) == added[number] {
				t.Fatalf("%s, and %s before %d", p, before, number)
			}
		}
		if p.Count() != uint64(len(added)) {
			t.Fatalf("%s counts %d", p, p.Count())
		}
	})
}

func TestAMarkStaysShortHoweverManyServersThereHaveBeen(t *testing.T) {
	mark := Mark{Offset: 1 << 60}
	for server := range 50 {
		last := GTID{Source: fmt.Sprintf("%s%02x:%s", someUUID[:34], server, strings.Repeat("t", 32)), Number: 1 << 62}
		mark.Position.Add(last)
		mark.Last = Witness{GTID: last, Previous: GTID{Source: last.Source}, Time: 1 << 62, Sum: 1<<32 - 1, SentBy: 1<<32 - 1}
	}
	if _, fits := mark.Encode(Position{}); fits {
		t.Fatal("fifty servers fit")
	}
	base := mark.Position.Clone()
	mark.Position.Add(GTID{Source: someUUID, Number: 1})
	packed, fits := mark.Encode(base)
	decoded, err := DecodeMark(packed, base)
	dbtest.Must(t, err)
	if !fits || len(packed) > 400 || !reflect.DeepEqual(decoded, mark) {
		t.Errorf("%d bytes, which fit: %v, read as %+v", len(packed), fits, decoded)
	}
}

func TestAPlaceOutgrowsFourGibibytes(t *testing.T) {
	ending := func(size, end uint32) event {
		e := make(event, headerSize)
		for i := range 4 {
			e[9+i], e[13+i] = byte(size>>(8*i)), byte(end>>(8*i))
		}
		return e
	}
	var p place
	p.advance("binlog.999999", ending(50, 100))
	for range 9 {
		p.advance("binlog.999999", ending(1<<30, 0)) // as MariaDB 11.4 leaves it
	}
	p.advance("binlog.999999", ending(31, 1<<30+131))
	if p.offset != 9<<30+131 || !(place{"binlog.1000000", 4}).reaches(p) || (place{"binlog.999999", 2 << 30}).reaches(p) {
		t.Errorf("at %+v", p)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add("0-1-58,1-2-7")
	f.Add(someUUID + ":1-58:job:1-2")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = DecodeMark([]byte(text), Position{})
		p, err := ParsePosition(text)
		if err != nil {
			return
		}
		if again, err := ParsePosition(p.String()); err != nil || again.String() != p.String() || !again.Contains(p) {
			t.Errorf("%q reads as %q, and that as %q: %v", text, p, again, err)
		}
	})
}
