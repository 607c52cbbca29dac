package poll

import (
	"math"
	"time"
)

// pace decides when a table is next compared as a whole.
type pace struct {
	comparedAt time.Time // when the last whole comparison of this run began
	finishedAt time.Time
	cost       time.Duration
	mark       string    // the database's change mark from before that; empty if unknown
	neededFrom time.Time // one is wanted that begins no earlier
}

// restPerWork keeps a mirror's comparisons to a tenth of the time, where --reconcile does not say how often.
const restPerWork = 9

// weight is a table's claim on that tenth.
//
// A table that costs c rests for restPerWork × √c × Σ√c, with the sum over all tables. Together they then work
// for one part in restPerWork of their rest, and a small table is compared far more often than a large one.
func (p *pace) weight() float64 { return math.Sqrt(p.cost.Seconds()) }

func (p *pace) isRested(totalWeight float64) bool {
	return time.Since(p.finishedAt).Seconds() >= restPerWork*p.weight()*totalWeight
}

// demand asks for a comparison that begins from now on.
func (p *pace) demand() { p.neededFrom = time.Now() }

func (p *pace) isDemanded() bool { return p.comparedAt.Before(p.neededFrom) }

func (p *pace) finish(startedAt time.Time, cost time.Duration, mark string) {
	p.comparedAt, p.finishedAt, p.cost, p.mark = startedAt, time.Now(), cost, mark
}

// timeSlice is how long a table may work on one job before the others get their turn. Zero is without limit.
type timeSlice time.Duration

func (s timeSlice) deadline() time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(s))
}
