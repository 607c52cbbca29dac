package verify

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"cdc/codec"
	"cdc/internal/scan"
)

// errAltered ends a comparison that a migration has overtaken. It is begun again, unless it has reported a difference.
var errAltered = errors.New("it was altered or dropped while it was compared")

// Suspects are rechecked in batches of at most so many, and so many bytes.
const (
	batchSuspects = 20_000
	batchMemory   = 12 << 20
	suspectBytes  = 250 // beside its keys and versions
)

// comparison is the rows of one pair on their way to a result.
type comparison struct {
	pair     *pair
	follower *follower
	// confirmShape returns errAltered if the pair's description no longer holds.
	confirmShape func(context.Context) error
	output       output
	repair       *repair // nil without --repair
	result       *tableResult

	batch      []*suspect
	batchBytes int
	// Most of the last batch differed. Millions of suspects may follow, and a false one among them would mislead nobody.
	isBadlyWrong bool
}

// run counts the source's rows in sourceRows as it goes.
func (c *comparison) run(ctx context.Context, sourceRows *atomic.Int64) error {
	sides, matchedRows := c.pair.sides, sourceRows
	if canNarrow(sides) {
		if err := narrow(ctx, sides, sourceRows); err != nil {
			return err
		}
		matchedRows = new(atomic.Int64)
	}
	unmatched := newTally(tallyMemory)
	defer unmatched.close()
	if err := match(ctx, sides, unmatched, matchedRows); err != nil {
		return err
	}
	c.result.Rows = sourceRows.Load()
	if err := unmatched.drain(func(one *suspect) error { return c.addSuspect(ctx, one) }); err != nil {
		return err
	}
	return c.settleBatch(ctx)
}

func (c *comparison) addSuspect(ctx context.Context, one *suspect) error {
	c.batch = append(c.batch, one)
	c.batchBytes += suspectBytes + 4*max(len(one.keys[sourceSide]), len(one.keys[copySide])) + 3*8*c.pair.versionWidth()
	if len(c.batch) < batchSuspects && c.batchBytes < batchMemory {
		return nil
	}
	return c.settleBatch(ctx)
}

func (c *comparison) settleBatch(ctx context.Context) error {
	suspects := c.batch
	c.batch, c.batchBytes = nil, 0
	if len(suspects) == 0 {
		return nil
	}
	findings, err := c.pair.recheck(ctx, suspects, c.follower, c.isBadlyWrong)
	if err != nil {
		return err
	}
	differing := slices.DeleteFunc(findings, func(found finding) bool { return !found.differs() })
	c.result.Changing += int64(len(findings) - len(differing))
	c.isBadlyWrong = 2*len(differing) > len(suspects)
	if len(differing) == 0 {
		return nil
	}
	if err := c.confirmShape(ctx); err != nil {
		return err
	}
	return c.report(ctx, differing)
}

func (c *comparison) report(ctx context.Context, findings []finding) error {
	differences := make([]difference, len(findings))
	for i, found := range findings {
		differences[i] = difference{finding: found, key: found.keys[sourceSide].values()}
	}
	slices.SortFunc(differences, func(a, b difference) int { return compareKeys(a.key, b.key) })
	for _, one := range differences {
		for _, index := range one.columns {
			one.names = append(one.names, c.pair.names[index])
		}
		if c.output.showsValues(c.result) && one.verdict == changed && c.pair.looksUpKeys() {
			if err := c.pair.readValues(ctx, &one); err != nil {
				return err
			}
		}
		c.result.count(one.finding)
		if c.repair != nil {
			c.repair.add(one)
		}
		if err := c.output.difference(c.result, one); err != nil {
			return err
		}
	}
	return c.output.flush()
}

// difference is a finding as it is reported.
type difference struct {
	finding
	key    []codec.Value    // as the source spells it
	names  []string         // of the columns that differ
	values [2][]codec.Value // of those columns, where they are shown and the row is still there
}

func (p *pair) readValues(ctx context.Context, into *difference) error {
	return onBothSides(ctx, func(ctx context.Context, which int) error {
		s := p.sides[which]
		keep := func(row scan.Row) error {
			if s.keyHash(row) != into.id {
				return nil
			}
			into.values[which] = nil
			for _, index := range into.columns {
				value := row[s.columns[index].index]
				into.values[which] = append(into.values[which], codec.Value{State: value.State, Text: slices.Clone(value.Text)})
			}
			return nil
		}
		return s.db.blame(p.lookUp(ctx, which, []*suspect{into.suspect}, func(page *scan.Page) error { return page.EachRow(keep) }))
	})
}
