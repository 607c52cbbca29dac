package window

import (
	"slices"
	"time"
)

// Writer is an open transaction of the source, which could still commit a row into a span.
type Writer struct {
	Pid         int
	User        string
	Application string
	SeenAt      time.Time // when it was first found open
	ID          string
	Prepared    bool
}

// Listed reports whether the span's writers are known. They are listed once its overlap has passed,
// and a transaction that begins later cannot write into it.
func (s *Span) Listed() bool { return !s.ListedAt.IsZero() }

// List takes the transactions that are open now for the span's writers.
func (s *Span) List(open []Writer, now time.Time) {
	s.Writers, s.ListedAt = open, now
	for i := range open {
		open[i].SeenAt = now
	}
}

// Strike removes the writers that are no longer open.
//
// One that seems to have ended may only have been prepared, and then goes on under another name.
// Nothing tells which, so every prepared transaction takes its place.
func (s *Span) Strike(open []Writer, now time.Time) {
	hasEnded := func(w Writer) bool { return !isAmong(open, w) }
	mayBePrepared := slices.ContainsFunc(s.Writers, func(w Writer) bool { return !w.Prepared && hasEnded(w) })
	s.Writers = slices.DeleteFunc(s.Writers, hasEnded)
	for _, w := range open {
		if mayBePrepared && w.Prepared && !isAmong(s.Writers, w) {
			w.SeenAt = now
			s.Writers = append(s.Writers, w)
		}
	}
}

func isAmong(writers []Writer, w Writer) bool {
	return slices.ContainsFunc(writers, func(other Writer) bool { return other.ID == w.ID })
}

// Overdue returns the writer that has held the span for this long, if there is one. It does so once in each such period.
func (s *Span) Overdue(period time.Duration, now time.Time) (Writer, bool) {
	if len(s.Writers) == 0 || !Elapsed(&s.Writers[0].SeenAt, period, now) || !Elapsed(&s.WarnedAt, period, now) {
		return Writer{}, false
	}
	s.WarnedAt = now
	return s.Writers[0], true
}
