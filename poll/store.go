package poll

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/mask"
	"cdc/internal/sqldb"
	"cdc/journal"
	"cdc/poll/internal/ledger"
)

const lostDeletes = "rows deleted since the last reconcile remain at the destination"

// store holds the tables' states and the ledger, as they will be after the next commit.
type store struct {
	header header
	states []*state
	ledger *ledger.Ledger // nil until there is one that fits the states

	path    string
	many    bool
	key     *mask.Key         // the states in the ledger are sealed with it; may be nil
	line    []byte            // the journal's copy as of the last commit, without the ledger's changes
	records map[*state][]byte // each state as the ledger has it
	touched []*state          // those that may have changed since; the last may be changing still
}

// loadStore takes up the last commit. What cannot be read is warned of and left out, so that its table is copied again.
func loadStore(recorder *capture.Recorder, settings capture.Settings, rules policy) (*store, error) {
	s := &store{path: filepath.Join(recorder.Capture.Path, "delivered.db"), many: rules.many, key: recorder.Masks().Key(), records: map[*state][]byte{}}
	restart := recorder.Restart()
	if restart == capture.First {
		return s, nil
	}
	blob, err := recorder.State()
	if err != nil && !errors.Is(err, journal.ErrDamaged) {
		return nil, err
	}
	var last stored
	var changes []byte
	if err == nil {
		last, changes, err = decodeStored(blob)
	}
	if fault.StatusOf(err) == fault.Usage {
		return nil, err
	}
	if err != nil {
		if restart == "" {
			warnOfUndecodable(err, tablesInWords(settings))
		}
		warnOfLostDeletes(rules)
		return s, nil
	}
	s.header, s.line = last.header, blob[:len(blob)-len(changes)]
	if last.only != nil {
		s.states = []*state{last.only}
		s.touch(last.only) // it moves into the ledger, if the capture now has many tables
	}
	if err = s.openLedger(changes); errors.Is(err, ledger.ErrLost) {
		s.loseLedger(err, last.only, rules)
	} else if err != nil {
		s.ledger.Close()
		return nil, err
	}
	if restart != "" {
		for _, one := range s.states {
			s.touch(one)
			one.Reset = restart
		}
	}
	return s, nil
}

func tablesInWords(settings capture.Settings) string {
	if namesMany(settings) {
		return "every table"
	}
	return settings.Table
}

func warnOfUndecodable(cause error, tables string) {
	console.Warn(fmt.Sprintf("the stored position cannot be decoded (%v); copying %s again", cause, tables))
}

// warnOfLostDeletes is for where a reconcile's ledger is given up. A mirror's copy removes those rows by itself.
func warnOfLostDeletes(rules policy) {
	if rules.reconciles() && !rules.mirror {
		console.Warn(lostDeletes)
	}
}

func (s *store) openLedger(changes []byte) (err error) {
	if s.ledger, err = ledger.Open(s.path, s.header.Ledger, changes); err != nil {
		return err
	}
	records, err := s.ledger.Records()
	if err != nil {
		return err
	}
	for _, record := range records {
		var one *state
		record, err := s.key.Unseal(record)
		if err == nil {
			one, err = decodeState(record)
		}
		if err != nil {
			return fmt.Errorf("%w: a table's position: %w", ledger.ErrLost, err)
		}
		s.states = append(s.states, one)
		s.records[one] = record
	}
	return nil
}

// loseLedger goes on without the ledger. Many tables lose their positions with it; the only table's is in the journal.
func (s *store) loseLedger(cause error, only *state, rules policy) {
	s.ledger.Close()
	s.ledger = nil
	if only == nil {
		s.states = nil
		console.Warn(fmt.Sprintf("%v; every table is copied again", cause))
		warnOfLostDeletes(rules)
		return
	}
	consequence := "recent rows are sent again"
	if only.Complete {
		consequence = "every row is sent again, and " + lostDeletes
	}
	console.Warn(fmt.Sprintf("%v; %s", cause, consequence))
	only.ReconciledAt = time.Time{}
	if only.Copy != nil {
		only.Copy.Again = true
	}
}

// newLedger replaces the ledger with an empty one.
func (s *store) newLedger() (err error) {
	s.ledger.Close()
	s.header.Ledger = ledger.Stamp{ID: rand.Uint64()}
	s.ledger, err = ledger.Create(s.path)
	return err
}

// emptyBook gives a table an empty part of the ledger, in place of any that it had.
func (s *store) emptyBook(of *state) error {
	isNew := !slices.Contains(s.states, of)
	if isNew {
		s.states = append(s.states, of)
	}
	s.touch(of)
	if !s.many {
		return s.newLedger()
	}
	if !isNew {
		s.ledger.Book(of.Book).Drop()
	}
	s.header.Books++
	of.Book = s.header.Books
	return nil
}

func (s *store) names() []sqldb.Name {
	names := make([]sqldb.Name, len(s.states))
	for i, one := range s.states {
		names[i] = one.name()
	}
	return names
}

// remove forgets a table.
func (s *store) remove(gone *state) {
	s.ledger.Book(gone.Book).Drop()
	isGone := func(one *state) bool { return one == gone }
	s.states, s.touched = slices.DeleteFunc(s.states, isGone), slices.DeleteFunc(s.touched, isGone)
	delete(s.records, gone)
}

// touch must come before a table's state is changed. It holds, through any commits, until another table is touched.
func (s *store) touch(one *state) {
	if len(s.touched) == 0 || s.touched[len(s.touched)-1] != one {
		s.touched = append(s.touched, one)
	}
}
