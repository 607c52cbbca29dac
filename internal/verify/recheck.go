package verify

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"cdc/internal/capture"
)

// A row can flip between two values, so that the source shows one whenever it is read and the copy the other.
// To be reported, a difference must therefore outlast several rounds, each with several samples at uneven times.
const (
	rounds         = 6
	samplesInRound = 4
	longestPause   = 30 * time.Millisecond
)

// recheck gives each suspect a verdict. It returns those that are not equal.
//
// Each round waits until the copy has all that the source had at its last sample, and samples both again.
// Only such samples of the copy count, since an earlier one may just be behind.
//
// In haste, one round settles a row that held still during it, and without a key there is no second reading at all.
func (p *pair) recheck(ctx context.Context, suspects []*suspect, copyProgress *follower, inHaste bool) ([]finding, error) {
	if len(p.key) == 0 && (inHaste || !copyProgress.mayMove()) {
		return firstFindings(suspects), nil
	}
	p.completeKeys(suspects)
	if inHaste && !copyProgress.mayMove() && !slices.ContainsFunc(suspects, (*suspect).isOnBothSides) {
		return firstFindings(suspects), nil // there is nothing to wait for, and no column to name
	}
	stored := copyProgress.storedEvents()
	open, err := p.sampleAfresh(ctx, suspects)
	if err != nil {
		return nil, err
	}
	var settled []finding
	for round := 1; round <= rounds && len(open) > 0; round++ {
		suspects = suspectsOf(open)
		caughtUp, err := copyProgress.catchUp(ctx, p.question(suspects))
		switch {
		case err != nil:
			return nil, err
		case !caughtUp && round > 1:
			open, err = p.sampleAfresh(ctx, suspects)
			return append(settled, open...), err
		case !caughtUp:
			return open, nil
		}

		storedEarlier := stored
		stored = copyProgress.storedEvents()
		if err := p.sampleRound(ctx, suspects, round); err != nil {
			return nil, err
		}
		// A log that has brought nothing since before the last round's sample proves that no row has flipped.
		open, settled = sortOut(suspects, settled, inHaste || copyProgress.logIsStillAt(storedEarlier))
	}
	return append(settled, open...), nil
}

// sampleAfresh judges by one sample alone, and returns the suspects that differ in it.
func (p *pair) sampleAfresh(ctx context.Context, suspects []*suspect) ([]finding, error) {
	for _, one := range suspects {
		one.seen = [2][]version{}
	}
	if err := p.sample(ctx, suspects); err != nil {
		return nil, err
	}
	open, _ := sortOut(suspects, nil, false)
	return open, nil
}

// sampleRound takes one sample in the first round, which is enough for most suspects, and where each means a reading of both tables.
func (p *pair) sampleRound(ctx context.Context, suspects []*suspect, round int) error {
	if round == 1 {
		for _, one := range suspects {
			one.seen[copySide] = nil
		}
	}
	for taken := 1; ; taken++ {
		if err := p.sample(ctx, suspects); err != nil || round == 1 || !p.looksUpKeys() || taken == samplesInRound {
			return err
		}
		if err := sleep(ctx, rand.N(longestPause)); err != nil {
			return err
		}
	}
}

// sortOut drops the suspects that have proved equal, and adds to settled those that need no further round.
func sortOut(suspects []*suspect, settled []finding, nothingFlipped bool) (open, _ []finding) {
	for _, one := range suspects {
		switch found := one.judge(); {
		case found.verdict == equal:
		case found.verdict == changing, nothingFlipped && len(one.seen[sourceSide]) == 1:
			settled = append(settled, found)
		default:
			open = append(open, found)
		}
	}
	return open, settled
}

func suspectsOf(findings []finding) []*suspect {
	suspects := make([]*suspect, len(findings))
	for i, found := range findings {
		suspects[i] = found.suspect
	}
	return suspects
}

// firstFindings takes the first reading at its word. It is for suspects that only one side had.
func firstFindings(suspects []*suspect) []finding {
	findings := make([]finding, len(suspects))
	for i, one := range suspects {
		findings[i] = one.countsDiffer(one.surplus[sourceSide] - one.surplus[copySide])
	}
	return findings
}

// question asks the source to catch up on some suspects, or without any on the whole table.
func (p *pair) question(suspects []*suspect) capture.CatchUp {
	question := capture.CatchUp{Schema: p.covered.Schema, Table: p.covered.Table}
	if len(suspects) == 0 || !p.looksUpKeys() {
		return question
	}
	question.KeyColumns = p.covered.Key
	for _, one := range suspects {
		if !one.sourceRefusesKey {
			question.Keys = append(question.Keys, one.keys[sourceSide].values())
		}
	}
	return question
}
