package postgres

import (
	"context"
	"slices"

	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/listen/internal/txn"
)

const (
	rangeBytes     = queueBytes * 7 / 8 // so that a range is read to its end without waiting
	firstRangeRows = 4096               // before the width of a row is known
	boundsEachJob  = 4                  // that one query finds
)

// splitter cuts what is left of a table into key ranges. It asks on the round's connection, which only walks the key's index.
type splitter struct {
	reader *tableReader
	upTo   txn.Key
	jobs   int

	after    txn.Key   // where the next range begins; nil for the table's start
	bounds   []txn.Key // the ends of the next ranges
	asked    int       // how many bounds the query that is under way is for; zero if there is none
	foundAll bool      // bounds ends with upTo
}

// ask sends the query for more bounds, if they are running short. The server works on it while rows are recorded.
func (s *splitter) ask(rowsEach, count int) error {
	if s.foundAll || s.asked > 0 || len(s.bounds) > s.jobs {
		return nil
	}
	from := s.after
	if len(s.bounds) > 0 {
		from = s.bounds[len(s.bounds)-1]
	}
	s.asked = count
	return s.reader.wire.Query(s.reader.key.Bounds(s.reader.from(), from, s.upTo, rowsEach, count))
}

// await reads the answer to ask, if one is due.
func (s *splitter) await(ctx context.Context) error {
	if s.asked == 0 {
		return nil
	}
	err := s.reader.wire.Await(ctx, func(values [][]byte) error {
		s.bounds, s.asked = append(s.bounds, cloneKey(values)), s.asked-1
		return nil
	}, s.reader.chores(ctx))
	if s.foundAll = s.asked > 0; s.foundAll {
		s.bounds = append(s.bounds, s.upTo)
	}
	s.asked = 0
	return err
}

// next returns the condition for the next range, or nothing if no more is known.
func (s *splitter) next(ctx context.Context) (condition string, err error) {
	if len(s.bounds) == 0 {
		if err := s.await(ctx); err != nil || len(s.bounds) == 0 {
			return "", err
		}
	}
	condition = s.reader.key.Between(s.after, s.bounds[0])
	s.after, s.bounds = s.bounds[0], s.bounds[1:]
	return condition, nil
}

func cloneKey(values [][]byte) (key txn.Key) {
	for _, value := range values {
		key = append(key, slices.Clone(value))
	}
	return key
}

// readRanges has the crew read the rest of the table, a range each, and records the ranges in order. jobs must be above zero.
// Unless it is done, the round is to read on by itself from after the key returned.
func (c *copier) readRanges(ctx context.Context, jobs int) (after txn.Key, done bool, err error) {
	after = cloneKey(c.progress.After)
	ranges := &splitter{reader: c.reader, upTo: c.progress.UpTo, jobs: jobs, after: c.progress.After}
	if err := ranges.ask(firstRangeRows, ranges.jobs); err != nil {
		return nil, false, err
	}
	if err := ranges.await(ctx); err != nil || len(ranges.bounds) == 1 {
		return after, false, err
	}

	readings, abandon := context.WithCancel(ctx)
	defer abandon()
	add := func(row [][]byte) error {
		after = c.keyInto(after, row)
		return c.addKeyed(row)
	}
	for running := []*rowQueue(nil); ; running = running[1:] {
		for len(running) < ranges.jobs {
			condition, err := ranges.next(ctx)
			if err != nil {
				return nil, false, err
			} else if condition == "" {
				break
			}
			running = append(running, c.crew.start(readings, func(wire *pg.Wire, queue *rowQueue) error {
				return c.reader.on(wire).readRange(readings, condition, func(row [][]byte) error { return queue.add(readings, row) })
			}))
		}
		if len(running) == 0 {
			return nil, true, nil
		}
		rowsEach, err := c.recordRange(ctx, running[0], add)
		if err != nil {
			return nil, false, err
		}
		if failure := running[0].failure; failure != nil {
			console.Debug("the rest of table " + c.progress.Name + " is read over one connection: " + failure.Error())
			abandon()
			if err := ranges.await(ctx); err != nil {
				return nil, false, err
			}
			return after, false, c.reader.checkIntact(ctx)
		}
		if err := ranges.ask(rowsEach, boundsEachJob*ranges.jobs); err != nil {
			return nil, false, err
		}
	}
}

// recordRange returns how many rows like those of this range make a range of the right size.
func (c *copier) recordRange(ctx context.Context, queue *rowQueue, add func([][]byte) error) (rowsEach int, err error) {
	const narrowest = 16 // bytes a row
	var rows, bytes int64
	err = queue.eachBlock(ctx, func(block *rowBlock) error {
		defer queue.release(block)
		rows, bytes = rows+int64(block.rows), bytes+int64(block.size())
		return block.eachRow(add)
	}, c.reader.chores(ctx))
	if rows == 0 {
		return firstRangeRows, err
	}
	return int(max(rangeBytes/max(bytes/rows, narrowest), 1)), err
}
