package journal

import (
	"errors"
	"testing"
	"time"

	"cdc/internal/vfs"
)

// retaining is a journal with a frame in each segment, and a consumer "a".
type retaining struct {
	*Journal
	t      *testing.T
	policy Retention
	size   int64 // of a segment
}

func newRetaining(t *testing.T, policy Retention) *retaining {
	r := &retaining{Journal: Open(newDisk(t), testDir), t: t, policy: policy, size: 100 + frameHeaderSize}
	r.segmentSize = r.size
	r.Retain(func() (Retention, error) { return r.policy, nil })
	_, _, err := r.AddConsumer("a", false)
	r.must(err)
	return r
}

func (r *retaining) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *retaining) store(frames int) {
	w, err := r.NewWriter()
	r.must(err)
	for range frames {
		r.must(w.Append(Frame{Events: 1, Payload: make([]byte, 100)}))
	}
	r.must(errors.Join(w.Commit(Position{}, nil, nil), w.Close()))
}

// wantFirst wants the journal to begin at that frame, counted from zero.
func (r *retaining) wantFirst(frame int64) {
	r.t.Helper()
	bases, err := r.segments()
	if r.must(err); bases[0] != frame*r.size {
		r.t.Fatalf("the journal begins at frame %d, want %d", bases[0]/r.size, frame)
	}
}

func TestRetentionKeepsItsSizeAndGivesWay(t *testing.T) {
	r := newRetaining(t, Retention{Size: 6 * (100 + frameHeaderSize)})
	r.store(10)
	r.must(r.Discard("a"))
	r.wantFirst(4)

	r.store(5)
	r.policy.Shortfall = r.size + 1
	r.must(r.Trim())
	r.wantFirst(6)

	_, err := r.GiveWay()
	r.must(err)
	r.wantFirst(8)

	// However short the disk is, what is pending stays.
	r.policy.Shortfall = 1 << 40
	r.must(r.Trim())
	r.wantFirst(9)
	if freed, err := r.GiveWay(); freed || err != nil {
		t.Fatal(freed, err)
	}
}

func TestRetentionKeepsItsAgeAndPassesDamage(t *testing.T) {
	r := newRetaining(t, Retention{Age: time.Hour})
	r.store(4)
	time.Sleep(300 * time.Millisecond)
	between := time.Now()
	time.Sleep(time.Millisecond)
	r.store(4)
	r.must(r.Discard("a"))
	r.must(r.Purge())
	r.wantFirst(0)

	r.must(vfs.WriteFile(r.fs, r.segmentPath(r.size), []byte("damage")))
	r.Retain(func() (Retention, error) { return Retention{Age: time.Since(between) + 150*time.Millisecond}, nil })
	r.must(r.Trim())
	r.wantFirst(3) // only the next segment's first frame tells how new the last of this one may be
}

func TestWhatIsRetainedIsNoBacklog(t *testing.T) {
	r := newRetaining(t, Retention{Age: time.Hour})
	r.store(10)
	r.must(errors.Join(r.Discard("a"), r.DropConsumer("a")))
	if progress, _, err := r.AddConsumer("late", false); err != nil || progress.End.Event != 9 {
		t.Fatal("a new consumer starts at", progress.End, err)
	}

	past, _, err := r.AddConsumerAt("past", func(Head) (Point, error) { return Point{2 * r.size, 2}, nil })
	if r.must(err); r.BacklogStart(past) != 9*r.size {
		t.Fatal("the backlog starts at", r.BacklogStart(past))
	}
	r.policy = Retention{}
	r.must(r.Trim())
	r.wantFirst(1)
}
