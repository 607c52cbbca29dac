package export

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/export/internal/datafile"
	"cdc/internal/export/internal/store"
	"cdc/internal/fault"
)

// These bound memory, whatever the number of tables. Past either of the last two, a commit is due.
const (
	groupBytes   = 8 << 20  // of one file's rows, which then leave memory as a row group
	mostWaiting  = 48 << 20 // of all files' rows
	mostWriters  = 8
	largestFile  = 4 << 30 // S3 takes 5 GiB in one request
	firstRollAge = 5 * time.Second
)

// Options say where a lake is, and how it is written.
type Options struct {
	To       string
	Delta    bool
	AsText   []string // TABLE.COLUMN
	RetryFor time.Duration

	RollSize  int64
	RollEvery time.Duration
	RollIdle  time.Duration
}

// Lake is a destination.Accumulator.
type Lake struct {
	options Options
	store   store.Store
	state   *state
	version string   // of the state in the store
	found   []string // what was in the lake's top folder at the start
	folders map[*destination.Table]*folder
	commits int

	publishedParts int // the parts up to this number have a file

	// What the next commit holds.
	changedAt     time.Time // when the first of it came; zero if there is nothing
	layoutChanged bool
	files         []*file
	waiting       int // bytes of rows in memory
	writers       int
	hasFullFile   bool

	failure error // of a write, after which memory and the store may disagree
}

// Address gives the form of a lake's address that means the same from any directory and environment.
func Address(to string) (string, error) {
	opened, err := store.Open(to)
	if err != nil {
		return "", err
	}
	return opened.Address(), nil
}

// IsBucket reports whether an address is one of S3.
func IsBucket(to string) bool { return store.IsBucket(to) }

// Open prepares a lake for writing, and finishes what an earlier run has left.
func Open(ctx context.Context, options Options) (*Lake, error) {
	if options.RollSize > largestFile {
		return nil, fault.New(fault.Usage, "--roll-size is at most 4GiB")
	}
	for _, named := range options.AsText {
		if !strings.Contains(strings.Trim(named, "."), ".") {
			return nil, fault.New(fault.Usage, "--as-text wants TABLE.COLUMN, and got %q", named)
		}
	}
	opened, err := store.Open(options.To)
	if err != nil {
		return nil, err
	}
	return openIn(ctx, opened, options)
}

func openIn(ctx context.Context, in store.Store, options Options) (*Lake, error) {
	l := &Lake{options: options, store: in, folders: map[*destination.Table]*folder{}}
	if err := in.Lock(); err != nil {
		return nil, err
	}
	staged, err := l.takeOver(ctx)
	if err == nil {
		err = l.recover(ctx, staged)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Lake) load(ctx context.Context) (err error) {
	if l.state, l.version, err = readState(ctx, l.store, stateFile); err != nil {
		return err
	}
	s := l.state
	if l.options.Delta && !s.Delta && s.LastPart > 0 {
		return fault.New(fault.Usage, "%s was begun without --delta, and its files may have types that Delta Lake lacks", l.store.Root()).
			Hint("leave out --delta, or export into a new place, from a capture that copies every table")
	}
	s.Delta = s.Delta || l.options.Delta
	s.AsText = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.AsText, l.options.AsText))))
	for name, f := range s.Folders {
		f.name = name
	}
	for _, t := range s.Tables {
		if f := s.Folders[folderName(t.Name)]; f != nil && !t.Displaced {
			f.holder = t
		}
	}
	l.found, err = l.store.List(ctx, "")
	return err
}

// Close lets go of the lake. What was not committed comes again.
func (l *Lake) Close() {
	for _, f := range l.files {
		f.close()
	}
	l.store.Close()
}

func (l *Lake) retry(ctx context.Context, attempt func() error) error {
	return destination.Retry(ctx, l.options.RetryFor, attempt)
}

// Store takes a batch for the next commit. If one of its events cannot be stored, those before it still can be committed.
func (l *Lake) Store(_ context.Context, batch *destination.Batch) error {
	span := batch.Span
	if l.state.Captures[span.Capture] < span.From {
		return destination.ErrBehind
	}
	for i := range batch.Events {
		e := &batch.Events[i]
		if e.Operation == codec.Message {
			continue // it belongs to no table
		}
		f, err := l.folderOf(e.Table)
		if err != nil {
			return err
		}
		if err := f.once(e, func() error { return l.add(f, e) }); err != nil {
			return fmt.Errorf("cannot export %s: %w", e, err)
		}
		if t := f.holder; t != nil && t.file != nil && int64(t.file.rows.Size()) >= min(groupBytes, l.options.RollSize) {
			if l.failure = l.spill(t.file); l.failure != nil {
				return l.failure
			}
		}
	}
	if span.To > l.state.Captures[span.Capture] {
		l.state.Captures[span.Capture] = span.To
		l.touch()
	}
	return nil
}

func (l *Lake) touch() {
	if l.changedAt.IsZero() {
		l.changedAt = time.Now()
	}
}

func (l *Lake) folderOf(of *destination.Table) (*folder, error) {
	if f := l.folders[of]; f != nil {
		return f, nil
	}
	name := folderName(nameOf(of))
	if l.state.Folders[name] == nil {
		if slices.Contains(l.found, name) {
			return nil, fault.New(fault.Usage, "%s/%s is there already, and %s does not know it", l.store.Root(), name, stateFile).
				Hint("move it away, or give --to a new place")
		}
		l.state.Folders[name] = &folder{name: name}
	}
	l.folders[of] = l.state.Folders[name]
	return l.folders[of], nil
}

func (l *Lake) spill(f *file) error {
	if f.writer == nil {
		l.writers++
	}
	l.waiting -= f.rows.Size()
	if err := f.writeGroup(l.store); err != nil {
		return err
	}
	if l.writers > 1 { // only the first keeps its memory for the next group, since nothing counts that
		f.rows = datafile.Rows{}
	}
	l.hasFullFile = l.hasFullFile || f.writer.Size() >= l.options.RollSize
	return nil
}

// Due reports whether it is time to commit, when no batch has come for that long.
// A run's first commit comes early, which shows whoever feeds it that the pipeline works.
func (l *Lake) Due(quiet time.Duration) bool {
	age := time.Since(l.changedAt)
	return l.changedAt.IsZero() || quiet >= l.options.RollIdle || age >= l.options.RollEvery || l.commits == 0 && age >= firstRollAge ||
		l.hasFullFile || l.waiting >= mostWaiting || l.writers > mostWriters
}
