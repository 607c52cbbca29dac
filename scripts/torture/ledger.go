package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pglogrepl"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// ledger remembers all that cdc has handed out, and checks each batch against it.
// Batches are numbered from 1 in the order of their first arrival.
type ledger struct {
	scenario

	mu      sync.Mutex
	batches []handedOut
	replays int
	// Batches up to acknowledged certainly are; those past offered certainly are not.
	acknowledged, offered int

	events     map[string]bool
	versions   map[string]map[string]int // by table, then key
	notes      map[string]string         // the event that brought each write
	lastCommit pglogrepl.LSN
	replica    cdctest.Replica
}

type handedOut struct {
	id, receipt string
	sum         [sha256.Size]byte
}

func newLedger(s scenario) *ledger {
	return &ledger{scenario: s, events: map[string]bool{}, versions: map[string]map[string]int{}, notes: map[string]string{}}
}

func (l *ledger) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.batches)
}

// reading is one run's place in the ledger.
type reading struct {
	settled int // acknowledged before the run began
	last    int
}

func (l *ledger) beginRun() *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &reading{settled: l.acknowledged}
}

// offer notes that an acknowledgement up to batch n may now succeed, and returns the receipts still owed for it.
func (l *ledger) offer(n int) (receipts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offered = max(l.offered, n)
	for _, batch := range l.batches[min(l.acknowledged, n):n] {
		receipts = append(receipts, batch.receipt)
	}
	return receipts
}

func (l *ledger) acknowledge(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = max(l.acknowledged, n)
}

// receive checks one line of output and moves the reading to it.
func (l *ledger) receive(r *reading, line string) error {
	parsed, err := cdctest.ParseLines[cdctest.Batch](line)
	if err != nil {
		return err
	}
	batch, sum := parsed[0], sha256.Sum256([]byte(line))

	l.mu.Lock()
	defer l.mu.Unlock()
	index, known := slices.BinarySearchFunc(l.batches, batch.BatchID, func(b handedOut, id string) int { return strings.Compare(b.id, id) })
	n := index + 1
	switch {
	case !known && index < len(l.batches):
		return fmt.Errorf("new batch %s sorts before %s, which came earlier", batch.BatchID, l.batches[index].id)
	case known && l.batches[index].sum != sum:
		return fmt.Errorf("batch %s came back altered", batch.BatchID)
	case n <= r.settled:
		return fmt.Errorf("batch %s came back after it was acknowledged", batch.BatchID)
	case n < r.last:
		return fmt.Errorf("batch %s came after a later one", batch.BatchID)
	case n > max(r.last, l.offered)+1:
		return fmt.Errorf("batch %s did not come back, though it was never acknowledged", l.batches[index-1].id)
	}
	r.last = n
	if known {
		l.replays++
		return nil
	}
	l.batches = append(l.batches, handedOut{batch.BatchID, batch.Receipt, sum})
	for _, event := range batch.Events {
		if err := l.check(event); err != nil {
			return fmt.Errorf("event %s (%.100s) in batch %s %w", event.EventID, event, batch.BatchID, err)
		}
		l.replica.Apply(event)
	}
	return nil
}

func (l *ledger) check(event cdctest.Event) error {
	if l.events[event.EventID] {
		return errors.New("was in an earlier batch too")
	}
	l.events[event.EventID] = true
	note := event.After["note"].String()
	switch {
	case note == rolledBack:
		return errors.New("was rolled back")
	case l.snapshot:
		return nil // a copy may show a row at any version, so only the final tables can be checked
	case l.listen:
		return l.checkSequence(event)
	case event.Operation == "upsert":
		if first, repeated := l.notes[note]; repeated {
			return fmt.Errorf("repeats the write that %s brought", first)
		}
		l.notes[note] = event.EventID
	}
	return nil
}

// checkSequence wants commits in order, and every version of every row.
func (l *ledger) checkSequence(event cdctest.Event) error {
	// A GTID has no order to check. There the count of each writer's commits shows one that is out of place.
	if l.engine == dbtest.PostgreSQL {
		commit, err := pglogrepl.ParseLSN(event.Position.CommitLSN)
		if err != nil || commit < l.lastCommit {
			return fmt.Errorf("has commit position %q after %s", event.Position.CommitLSN, l.lastCommit)
		}
		l.lastCommit = commit
	}

	if l.versions[event.Table] == nil || event.Operation == "truncate" {
		l.versions[event.Table] = map[string]int{}
	}
	rows, want := l.versions[event.Table], 0
	if event.KeyBefore != nil {
		version, exists := rows[event.KeyBefore.String()]
		if !exists {
			return errors.New("changes a row that never arrived: a change was lost")
		}
		delete(rows, event.KeyBefore.String())
		want = version + 1
	}
	if event.After == nil {
		return nil
	}
	if _, exists := rows[event.KeyAfter.String()]; exists {
		return errors.New("takes the key of a row that was never deleted: a change was lost")
	}
	if got := event.After["version"].String(); got != strconv.Itoa(want) {
		return fmt.Errorf("has version %s where %d is next: a change was lost or repeated", got, want)
	}
	rows[event.KeyAfter.String()] = want
	return nil
}
