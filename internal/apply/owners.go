package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// This file keeps track of whose rows a table holds, since several tables of several sources may lead to one.

var errCopiedTwice = errors.New("it starts a new copy of a table without a key, and the destination holds rows that the copy may repeat")

// outdated is what an event puts out of date, beyond its own row.
type outdated int

const (
	nothing      outdated = iota
	plannedRows           // what the same batch has brought of its source table
	everyRowHeld          // the whole table
)

// noteRows records whose rows the table holds after a new event of s.
// A second copy of a table without a key, as after a reset, would repeat its rows. It replaces them where
// they are known to be its capture's, and is refused where they may be: another capture may read other rows of that table.
// A copy between copy-begin and copy-end, which is bracketed, replaces them by itself.
func (p *progress) noteRows(s *stream, e *destination.Event, bracketed bool) (outdated, error) {
	if e.Operation == codec.Truncate {
		for _, each := range p.Streams {
			if each.sameTable(s.origin) {
				each.emptiedBy = nil
			} else if each.HasRows {
				each.emptiedBy = e
			}
			each.HasRows = false
		}
		return everyRowHeld, nil
	}
	hadRows, startsCopy := s.HasRows, e.Snapshot && e.CommitLSN != s.CopiedAt
	s.HasRows = true
	if startsCopy {
		s.CopiedAt = e.CommitLSN
	}
	if !startsCopy || bracketed || e.Key().Exists() {
		return nothing, nil
	}
	for _, other := range p.Streams {
		// A capture outlives its source's identity, which an upgrade changes.
		sameTable := other.origin == s.origin || (other.Capture == s.Capture || other.beganInBatch) && other.sameTable(s.origin)
		switch {
		case other == s:
		case sameTable && other.beganInBatch:
			other.HasRows = false
		case other.HasRows && (sameTable || hadRows):
			return nothing, errCopiedTwice
		}
	}
	if hadRows {
		return everyRowHeld, nil
	}
	return plannedRows, nil
}

// checkMerge refuses to mix tables of one source that only the loss of their schema or letter case gave one name.
func (p *progress) checkMerge(source *destination.Table) error {
	for _, s := range p.Streams {
		if s.SourceID == source.Source.ID && s.claims() && (s.Schema != source.Schema || s.Table != source.Name) {
			return fmt.Errorf("its destination already holds the rows of %s", s.name())
		}
	}
	return nil
}

func (s *stream) claims() bool { return s.HasRows || s.Described }

// differsOnlyInCase reports whether two tables of one schema have names that differ, and in nothing but letter case.
func (o origin) differsOnlyInCase(other origin) bool {
	isAlike := o.Table != other.Table && strings.EqualFold(o.Table, other.Table)
	other.Table = o.Table
	return isAlike && o == other
}

// disown records that the rows under this name have left with their table.
func (p *progress) disown() {
	for _, s := range p.Streams {
		s.HasRows, s.Described = false, false
	}
}

// otherOwner returns a stream of another source table that has a claim to the table of s, or nil.
func (p *progress) otherOwner(s *stream) *stream {
	// An upgrade gives a server a new identity, but its capture goes on.
	isOwn := func(from origin) bool {
		return from == s.origin || from.sameTable(s.origin) &&
			slices.ContainsFunc(p.Streams, func(earlier *stream) bool { return earlier.origin == from && earlier.Capture == s.Capture })
	}
	if i := slices.IndexFunc(p.Streams, func(other *stream) bool { return other.claims() && !isOwn(other.origin) }); i >= 0 {
		return p.Streams[i]
	}
	return nil
}

func (p *progress) hasRowsOf(from origin) bool {
	return slices.ContainsFunc(p.Streams, func(s *stream) bool { return s.HasRows && s.origin == from })
}

// admit records an event in the table's progress. It returns no stream for an event that the table has had.
func (t *table) admit(e *destination.Event, mapped bool) (s *stream, stale outdated, err error) {
	s, err = t.progress.advance(e)
	if s != nil && !mapped && !s.claims() {
		if err := t.progress.checkMerge(e.Table); err != nil {
			return nil, nothing, fault.New(fault.Usage, "%w", err).
				Hint("give it a table of its own, or name that one to merge them: --map %s", console.ShellWord(e.Table.String()+"=TABLE"))
		}
	}
	if s != nil && !e.Operation.IsNotice() {
		stale, err = t.progress.noteRows(s, e, t.phase() != following || s.Described)
	}
	switch {
	case errors.Is(err, errNeverApplied):
		err = fault.New(fault.Destination, "%w", err).Hint("to apply it and all that follows, even what was applied before: %s", t.forgetProgress)
	case errors.Is(err, errCopiedTwice):
		err = fault.New(fault.Destination, "%w", err).
			Hint("to replace them: DELETE FROM %s; %s", t.shown.Quoted, t.forgetProgress).Hint("to keep them, run only the second statement")
	}
	return s, stale, err
}

// checkTruncates refuses a batch that empties a merged table for only some of the tables that it holds.
func (t *table) checkTruncates() error {
	for _, s := range t.progress.Streams {
		if s.emptiedBy != nil {
			return blame(s.emptiedBy, fault.New(fault.Destination, "it would also remove the rows of %s from %s", s.name(), t.name).
				Hint("to keep them, delete the truncated table's rows yourself, and pass the batch through: %s", leavingOut(s.emptiedBy)).
				Hint("to remove them too: %s", t.forgetProgress))
		}
	}
	return nil
}

// leavingOut is the filter that drops one event from a pipeline.
func leavingOut(e *destination.Event) string {
	return fmt.Sprintf(`jq -c --unbuffered '.Events |= map(select(.EventId != "%s"))'`, e.ID)
}
