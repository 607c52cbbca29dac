package history

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/format"
	"cdc/internal/sqldb"
	"cdc/journal"
)

// commitDisorder bounds how much earlier a commit's time may be than that of one before it in PostgreSQL's log.
const commitDisorder = time.Minute

// LogOptions are the flags of cdc log.
type LogOptions struct {
	Dir, Name string
	Query     Query
	Format    format.Format
	Unbatched bool // the format is opened once, and not for each batch
}

// search is one run of cdc log.
type search struct {
	*kept
	filter  *filter
	printer *printer
	gaps    gaps
	picks   []pick

	atFront   bool // the search starts at the oldest segment
	begun     bool // a whole transaction has been read
	pastUntil bool // the journal is known to hold all up to --until
	damage    []error
}

// Log prints the changes that a query asks for, and says on standard error what the journal lacks of them.
func Log(ctx context.Context, out io.Writer, options LogOptions) error {
	c, err := capture.Open(options.Dir, options.Name)
	if err != nil {
		return err
	}
	head, err := c.Journal.Head()
	if err != nil {
		return c.Explain(err)
	}
	s := &search{filter: newFilter(options.Query), printer: newPrinter(out, c, options)}
	defer s.printer.close()
	s.gaps = gaps{capture: c, since: s.filter.since, until: s.filter.until}
	if s.kept, err = open(c, head); err != nil {
		return err
	}
	err = s.run(ctx)
	if err = cmp.Or(err, s.printer.finish()); err != nil {
		return err
	}
	s.filter.explain()
	if options.Query.IDs != nil && !s.filter.foundID && c.HasMasks() {
		console.Note("no change has that --id; where a mask hashes the key, give the hash",
			`printf %s ID | openssl dgst -r -sha256 -hmac "$CDC_MASK_KEY"`)
	}
	if !s.pastUntil {
		s.gaps.tellOfEnd()
	}
	return fault.Join(s.damage...)
}

func (s *search) run(ctx context.Context) error {
	var offset int64
	offset, s.atFront = s.seek(s.filter.since)
	for offset < s.head.End.Offset {
		failedAt, err := s.scan(ctx, offset)
		if err == nil {
			break
		}
		if !errors.Is(err, journal.ErrDamaged) {
			return err
		}
		if offset, err = s.getPast(failedAt, err); err != nil {
			return err
		}
	}
	if !s.begun && s.atFront {
		s.gaps.tellOfBeginning(beginning{s.head.End, s.head.StoredAt})
	}
	return nil
}

// scan reads on to the head, or until the query can match no more.
func (s *search) scan(ctx context.Context, from int64) (failedAt int64, err error) {
	for stored, err := range s.capture.Journal.Scan(from, s.head.End.Offset) {
		if err != nil {
			return stored.Start.Offset, err
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if stored.Continued && !s.begun {
			continue
		}
		read, err := s.decode(stored)
		if err != nil {
			return stored.Start.Offset, err
		}
		if !s.begun && s.atFront {
			s.gaps.tellOfBeginning(beginning{stored.Start, read.timeOf(0)})
		}
		s.begun = true
		s.gaps.pass(read)
		s.picks = s.filter.appendPicks(s.picks[:0], read)
		if err := s.printer.print(read, s.picks); err != nil {
			return stored.Start.Offset, err
		}
		if s.isPastUntil(read) {
			return 0, nil
		}
	}
	return 0, nil
}

// isPastUntil reports whether nothing after a frame can be as early as --until.
// A capture that is behind stores old commits late, so when a frame was stored does not prove that for a log.
// MySQL may date a transaction from the start of its statement, however long that ran, so nothing proves it there.
func (s *search) isPastUntil(read frame) bool {
	if read.StoredAt <= s.filter.until {
		return false
	}
	committedAt, _ := read.events.CommittedAt(0)
	polls := s.capture.Config.Command == capture.Poll
	s.pastUntil = s.pastUntil || polls || committedAt > s.filter.until
	return polls || s.capture.Config.Source.Type == sqldb.Postgres.SourceType() && committedAt-commitDisorder.Microseconds() > s.filter.until
}

// getPast returns where to go on after a frame that could not be read, because it has been trimmed or is damaged.
func (s *search) getPast(offset int64, cause error) (next int64, err error) {
	segments, err := s.capture.Journal.Segments(s.head)
	if err != nil {
		return 0, err
	}
	index, _ := slices.BinarySearch(segments, offset+1)
	next = s.head.End.Offset
	if index < len(segments) {
		next = segments[index]
	}
	switch trimmed := index == 0; {
	case trimmed && s.begun && s.gaps.lastAt >= s.filter.since:
		return 0, fault.New(fault.Continuity, "the output is incomplete: the changes after %s were trimmed while log was reading", spell(s.gaps.lastAt)).
			Hint("write it to a file, which is quicker than a pager; or keep more with --retain")
	case trimmed:
		s.begun, s.atFront = false, true
	default:
		s.damage = append(s.damage, fault.New(fault.Continuity, "%w; the rest of that segment is not shown", cause))
	}
	return next, s.printer.release(true)
}
