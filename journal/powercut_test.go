package journal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"cdc/internal/vfs"
	"cdc/internal/vfs/crashfs"
)

const testDir = "/capture"

// openSmall has segments and rings so small that a short workload rolls, trims and grows them.
func openSmall(fsys vfs.FS) *Journal {
	j := Open(fsys, testDir)
	j.segmentSize, j.ringCapacity = 150, 2
	return j
}

func newDisk(t testing.TB) *crashfs.FS {
	disk := crashfs.New()
	if err := errors.Join(vfs.MkdirAll(disk, testDir), Create(disk, testDir)); err != nil {
		t.Fatal(err)
	}
	return disk
}

// Commit n has the position n, and adds events 2n-1 and 2n as one transaction in two frames.
func payloadOf(event uint64) []byte { return fmt.Appendf(nil, "event %d", event) }

func stateOf(commit uint64) []byte {
	if commit < 2 {
		return nil
	}
	return bytes.Repeat(fmt.Appendf(nil, "state %d ", commit/2), int(5-commit/2%3))
}

// promises is what the world outside has been told, and so must survive.
type promises struct {
	commit       uint64
	cuts         map[string][]Cut
	acknowledged map[string]uint64
}

func newPromises() *promises {
	return &promises{cuts: map[string][]Cut{}, acknowledged: map[string]uint64{}}
}

func (p *promises) commitNext(w *Writer) error {
	commit := w.Head().Position.LSN + 1
	var state []byte
	if commit%2 == 0 {
		state = stateOf(commit)
	}
	err := errors.Join(
		w.Append(Frame{Events: 1, Continues: true, Payload: payloadOf(2*commit - 1)}),
		w.Append(Frame{Events: 1, Payload: payloadOf(2 * commit)}),
		w.Commit(Position{1, commit}, payloadOf(commit), state))
	if err == nil {
		p.commit = commit
	}
	return err
}

// deliver hands out every pending batch, old and new, of one frame each.
func (p *promises) deliver(j *Journal, name string) error {
	progress, _, err := j.AddConsumer(name, false)
	if err != nil {
		return err
	}
	head, err := j.Head()
	if err != nil {
		return err
	}
	p.commit, p.acknowledged[name] = head.Position.LSN, progress.Number
	consumer, err := j.OpenConsumer(name)
	if err != nil {
		return err
	}
	reader := j.NewReader()
	for number, at := progress.Number+1, progress.End; at != head.End; number++ {
		frame, err := reader.Read(at.Offset, nil)
		if err != nil {
			return err
		}
		if !bytes.Equal(frame.Payload, payloadOf(at.Event+1)) {
			return fmt.Errorf("event %d reads %q", at.Event+1, frame.Payload)
		}
		var cut Cut
		if number <= consumer.Last() {
			cut, err = consumer.Recall(number)
		} else {
			cut, err = consumer.Cut(at, frame.End(), Position{}, progress.Number)
		}
		switch {
		case err != nil:
			return err
		case number > uint64(len(p.cuts[name])):
			p.cuts[name] = append(p.cuts[name], cut)
		case cut != p.cuts[name][number-1]:
			return fmt.Errorf("batch %d of %s was %v and is %v", number, name, p.cuts[name][number-1], cut)
		}
		at = cut.End
	}
	return nil
}

func (p *promises) acknowledge(j *Journal, name string, leave int) error {
	number := uint64(len(p.cuts[name]) - leave)
	err := j.Acknowledge(name, number, true)
	if err == nil {
		p.acknowledged[name] = max(p.acknowledged[name], number)
	}
	return err
}

// work appends, cuts, acknowledges and trims, and abandons a transaction that spans segments.
func (p *promises) work(j *Journal) error {
	for round := range 3 {
		w, err := j.NewWriter()
		if err != nil {
			return err
		}
		steps := []func() error{
			func() error { return p.commitNext(w) },
			func() error { return p.commitNext(w) },
			func() error { return p.deliver(j, "early") },
			func() error { return p.acknowledge(j, "early", 1) },
			func() error { return w.Append(Frame{Events: 1, Continues: true, Payload: make([]byte, 200)}) },
			func() error { return w.Append(Frame{Events: 1, Continues: true, Payload: []byte("abandoned")}) },
			w.Close,
		}
		if round > 0 {
			steps = append(steps, func() error { return p.deliver(j, "late") }, func() error { return p.acknowledge(j, "late", 0) })
		}
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

// check holds a rebooted disk to the promises, and then makes it work on.
func (p *promises) check(disk *crashfs.FS) error {
	j := openSmall(disk)
	head, err := j.Head()
	if err != nil {
		return err
	}
	commit := head.Position.LSN
	if commit < p.commit || commit > p.commit+1 || head.End.Event != 2*commit || commit > 0 && !bytes.Equal(head.Mark, payloadOf(commit)) {
		return fmt.Errorf("after commit %d the head is %+v", p.commit, head)
	}
	if state, err := j.State(head); err != nil || !bytes.Equal(state, stateOf(commit)) {
		return fmt.Errorf("at commit %d the state is %q: %w", commit, state, err)
	}
	after := newPromises()
	for name, number := range p.acknowledged {
		progress, err := j.Progress(name)
		if err != nil || progress.Number < number {
			return fmt.Errorf("%s acknowledged batch %d, and is at %d: %w", name, number, progress.Number, err)
		}
		if last, err := j.LastCut(name, progress); err != nil || last < uint64(len(p.cuts[name])) {
			return fmt.Errorf("%s was handed %d batches, and has %d: %w", name, len(p.cuts[name]), last, err)
		}
		after.cuts[name] = append([]Cut{}, p.cuts[name]...)
	}
	return after.work(j)
}

// eachCut interrupts the workload at each of its filesystem operations in turn.
func eachCut(t *testing.T, then func(disk *crashfs.FS, told *promises, operation int) error) {
	for operation := 0; ; operation++ {
		disk, told := newDisk(t), newPromises()
		disk.CutAfter(operation)
		err := told.work(openSmall(disk))
		if err != nil && !errors.Is(err, crashfs.ErrCut) {
			t.Fatalf("cut at operation %d: %v", operation, err)
		}
		if err := then(disk, told, operation); err != nil {
			t.Fatalf("cut at operation %d: %v", operation, err)
		}
		if err == nil {
			if segments, _ := disk.List(testDir + "/log"); operation < 200 || len(segments) > 2 {
				t.Fatalf("the workload has only %d operations, or leaves %v untrimmed", operation, segments)
			}
			return
		}
	}
}

func TestPowerCutLosesNothingPromised(t *testing.T) {
	eachCut(t, func(disk *crashfs.FS, told *promises, operation int) error {
		err := told.check(disk.Reboot(nil))
		for seed := uint64(0); err == nil && seed < 8; seed++ {
			err = told.check(disk.Reboot(rand.New(rand.NewPCG(seed, uint64(operation)))))
		}
		return err
	})
}

// A killed process leaves writes in the page cache. Whoever acts on them must sync them first.
func TestPowerCutAfterKillLosesNothingPromised(t *testing.T) {
	eachCut(t, func(disk *crashfs.FS, told *promises, _ int) error {
		disk.CutAfter(-1)
		if err := told.deliver(openSmall(disk), "early"); err != nil {
			return err
		}
		return told.check(disk.Reboot(nil))
	})
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	disk := newDisk(t)
	w, err := openSmall(disk).NewWriter()
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Append(Frame{Events: 1, Payload: payloadOf(1)}); err != nil {
		t.Fatal(err)
	}
	disk.CutAfter(0)
	first := w.Commit(Position{1, 1}, nil, nil)
	disk.CutAfter(-1)
	if second := w.Commit(Position{1, 1}, nil, nil); !errors.Is(first, crashfs.ErrCut) || !errors.Is(second, crashfs.ErrCut) {
		t.Fatalf("the commits returned %v and %v", first, second)
	}
}
