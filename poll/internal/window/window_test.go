package window

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(cursor byte) Position { return Position{{cursor}} }

// shown spells a window as "floor [top top] head". The bulk of a copy has a star.
func shown(w *Window) string {
	show := func(place Position) string { return string(bytes.Join(place, nil)) }
	var tops []string
	for _, span := range w.Spans {
		tops = append(tops, show(span.Top)+map[bool]string{true: "*"}[span.Copied])
	}
	return strings.TrimSpace(fmt.Sprint(show(w.Floor), " ", tops, " ", show(w.Head)))
}

func want(t *testing.T, w *Window, text string) {
	t.Helper()
	if got := shown(w); got != text {
		t.Fatalf("got %s, want %s", got, text)
	}
}

func TestASpanTakesRowsForAQuarterOfTheOverlapAndSettlesAfterAWholeOne(t *testing.T) {
	var w Window
	for i, cursor := range []byte("abc") {
		now := start.Add(time.Duration(i) * 10 * time.Second)
		w.CloseFillingIfOld(time.Minute, now)
		w.Advance(at(cursor), now)
	}
	want(t, &w, "[b c] c")
	if first := w.Spans[0]; first.Due(time.Minute, start.Add(69*time.Second)) || !first.Due(time.Minute, start.Add(70*time.Second)) {
		t.Fatal("the overlap does not count from the span's last row")
	}
	w.RaiseFloor()
	want(t, &w, "b [c] c")
}

func TestTheBulkOfACopyTakesNoNewRows(t *testing.T) {
	var w Window
	w.Reopen(at('c'), at('f'))
	want(t, &w, "[c* f] f")
	w.Reopen(nil, at('f'))
	want(t, &w, "[f] f")
	w.Reopen(at('f'), at('f'))
	w.StartOverlap(start)
	w.CloseFillingIfOld(time.Minute, start)
	w.Advance(at('g'), start)
	want(t, &w, "[f* g] g")
	w.Reopen(nil, nil)
	want(t, &w, "[]")
}

func TestAClockThatIsSetBackCostsOneMoreWait(t *testing.T) {
	span := Span{SeenAt: start.AddDate(1, 0, 0)}
	if span.Due(time.Minute, start) || !span.Due(time.Minute, start.Add(time.Minute)) {
		t.Fatal("the wait did not begin again")
	}
}

func TestOnlyTheWritersThatWereListedHoldASpan(t *testing.T) {
	var span Span
	a, b, later, prepared := Writer{ID: "a"}, Writer{ID: "b"}, Writer{ID: "later"}, Writer{ID: "p", Prepared: true}
	span.List([]Writer{a, b}, start)
	for _, step := range []struct {
		open []Writer
		left string
	}{
		{[]Writer{a, b, later, prepared}, "ab"},
		{[]Writer{b, later, prepared}, "bp"}, // a may have become p
		{[]Writer{later}, ""},
	} {
		span.Strike(step.open, start)
		var left string
		for _, w := range span.Writers {
			left += w.ID
		}
		if left != step.left {
			t.Fatalf("%q are left, want %q", left, step.left)
		}
	}
}

func TestALongWriterIsToldOfOnceInAPeriod(t *testing.T) {
	var span Span
	span.List([]Writer{{ID: "a"}}, start)
	var told []int
	for minutes := 0; minutes <= 150; minutes += 30 {
		if _, overdue := span.Overdue(time.Hour, start.Add(time.Duration(minutes)*time.Minute)); overdue {
			told = append(told, minutes)
		}
	}
	if fmt.Sprint(told) != "[60 120]" {
		t.Fatal(told)
	}
}

func TestTheSpansAlwaysReachFromTheFloorToTheHead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var w Window
		head := byte(100)
		for range 50 {
			switch step := random.IntN(6); {
			case step == 0:
				w.CloseFilling()
			case step == 1 && len(w.Spans) > 1:
				w.Merge(random.IntN(len(w.Spans) - 1))
			case step == 2 && len(w.Spans) > 0 && w.Spans[0] != w.FillingSpan():
				w.RaiseFloor()
			case step == 3 && w.Head != nil:
				head -= 2
				w.Lower([]Position{at(head), at(head), nil}[random.IntN(3)], bytes.Compare)
			default:
				head++
				w.Advance(at(head), start)
			}
			checkOrder(t, &w)
		}
	}
}

func checkOrder(t *testing.T, w *Window) {
	t.Helper()
	flat := func(place Position) []byte { return bytes.Join(place, nil) }
	for i, span := range w.Spans {
		if bytes.Compare(flat(w.Bottom(i)), flat(span.Top)) > 0 || span.Number > w.Filling || i > 0 && span.Number <= w.Spans[i-1].Number {
			t.Fatalf("the spans are out of order: %q", shown(w))
		}
	}
	if !w.Fits(1) || !bytes.Equal(flat(w.Bottom(len(w.Spans))), flat(w.Head)) {
		t.Fatalf("the spans do not end at the head: %q", shown(w))
	}
}
