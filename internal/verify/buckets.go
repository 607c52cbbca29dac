package verify

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"cdc/internal/scan"
)

// A bucket's hashes are added, modulo sumModulus. An exclusive or would let two equal rows cancel out.
const (
	sumBits    = 60
	sumModulus = 1 << sumBits
)

// A bucket goes by the hash of the key, and not by a range of it, so the two tables need not sort alike.
// Small buckets mean few rows to read where one differs; but each part sends every bucket's sum.
const (
	rowsInBucket  = 128
	fewestBuckets = 1 << 8
	usualBuckets  = 1 << 13 // without an estimate of the rows
	mostBuckets   = 1 << 14
)

// A part begins small, in case its rows are wide, and grows until it takes partTime.
const (
	firstPartRows = 16_000
	mostPartRows  = 4_000_000
	partGrowth    = 50
	partTime      = 2 * time.Second
)

// narrowing is the rows of a side that may differ from the other's.
type narrowing struct {
	parts     []summedPart
	condition string // empty if no row does
}

type summedPart struct {
	scan.Part
	rows int
}

// bucketSums is one side's table, as its server has summed it.
type bucketSums struct {
	bucket string // SQL for a row's bucket
	sums   []uint64
	parts  []summedPart
}

// canNarrow reports whether the two servers would give equal rows equal hashes.
func canNarrow(sides [2]*side) bool {
	source, copied := sides[sourceSide], sides[copySide]
	if source.db.hasher == nil || source.db.hasher != copied.db.hasher || source.isDeleted != nil {
		return false
	}
	for i, one := range source.columns {
		if !source.db.hasher.spellsAlike(one.Column, copied.columns[i].Column) {
			return false
		}
	}
	return true
}

// narrow has both servers sum their tables, and leaves each side with only the buckets that differ. It counts the source's rows.
func narrow(ctx context.Context, sides [2]*side, sourceRows *atomic.Int64) error {
	buckets := bucketsFor(max(sides[sourceSide].table.Described.Rows, sides[copySide].table.Described.Rows))
	seed := rand.Uint32()
	counters := [2]*atomic.Int64{sourceSide: sourceRows, copySide: new(atomic.Int64)}
	var summed [2]*bucketSums
	err := onBothSides(ctx, func(ctx context.Context, which int) (err error) {
		s := sides[which]
		// The fallbacks are far apart, so that rows which cannot be hashed make their bucket differ.
		hash := s.db.hasher.rowHash(s.catalogColumns(nil), seed, 1+uint32(which)<<31)
		summed[which], err = s.sumBuckets(ctx, hash, buckets, counters[which])
		return s.db.blame(err)
	})
	if err != nil {
		return err
	}

	var differing []string
	for bucket := range buckets {
		if (summed[sourceSide].sums[bucket]-summed[copySide].sums[bucket])%sumModulus != 0 {
			differing = append(differing, strconv.Itoa(bucket))
		}
	}
	for which, s := range sides {
		s.narrowed = &narrowing{parts: summed[which].parts}
		if differing != nil {
			s.narrowed.condition = summed[which].bucket + " IN (" + strings.Join(differing, ",") + ")"
		}
	}
	return nil
}

func bucketsFor(estimatedRows int64) int {
	if estimatedRows <= 0 {
		return usualBuckets
	}
	return min(max(1<<bits.Len64(uint64(estimatedRows/rowsInBucket)), fewestBuckets), mostBuckets)
}

func (s *side) sumBuckets(ctx context.Context, hash string, buckets int, counter *atomic.Int64) (*bucketSums, error) {
	summed := &bucketSums{bucket: s.db.hasher.bucket(s.catalogColumns(s.key), buckets), sums: make([]uint64, buckets)}
	summary := scan.Summary{OfEachRow: []string{summed.bucket + " AS bucket", hash + " AS hash"}, Around: s.db.hasher.sums, Width: 3}
	next, err := s.split(ctx)
	if err != nil {
		return nil, err
	}
	for size := firstPartRows; ; {
		size = s.db.pace.limit(size)
		start := time.Now()
		part, isLast, err := next(ctx, size)
		if err != nil {
			return nil, err
		}
		var rows int
		err = s.table.Summarize(ctx, part, summary, func(answer scan.Row) (err error) {
			rows, err = summed.add(answer)
			return err
		})
		if err != nil {
			return nil, err
		}
		summed.parts = append(summed.parts, summedPart{part, rows})
		counter.Add(int64(rows))
		size = nextPartRows(size, time.Since(start))
		if err := s.db.pace.pay(ctx, rows); err != nil || isLast {
			return summed, err
		}
	}
}

func nextPartRows(rows int, took time.Duration) int {
	factor := min(partTime.Seconds()/took.Seconds(), partGrowth)
	return min(max(int(float64(rows)*factor), 100), mostPartRows)
}

// add takes a part's answer to hasher.sums, and returns the part's rows.
func (b *bucketSums) add(answer scan.Row) (rows int, err error) {
	const entrySize = 10
	rows, rowsErr := strconv.Atoi(string(answer[0].Text))
	entries, entriesErr := strconv.Atoi(string(answer[1].Text))
	packed, packedErr := base64.StdEncoding.AppendDecode(nil, answer[2].Text)
	if errors.Join(rowsErr, entriesErr, packedErr) != nil || len(packed) != entries*entrySize {
		return 0, errors.New("the server cut its list of hashes short")
	}
	for ; len(packed) > 0; packed = packed[entrySize:] {
		b.sums[binary.BigEndian.Uint16(packed)] += binary.BigEndian.Uint64(packed[2:])
	}
	return rows, nil
}

// readNarrowed keeps to the parts that were summed, since the server passes over all of a part's rows to find a few.
func (s *side) readNarrowed(ctx context.Context, visit func(*scan.Page) error) error {
	if s.narrowed.condition == "" {
		return nil
	}
	for _, part := range s.narrowed.parts {
		if err := s.table.StreamPart(ctx, part.Where(s.narrowed.condition), visit); err != nil {
			return err
		}
		if err := s.db.pace.pay(ctx, part.rows); err != nil {
			return err
		}
	}
	return nil
}
