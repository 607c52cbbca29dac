package apply

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	"cdc/internal/console"
	"cdc/internal/destination"
)

const stagePrefix = "cdc_copy_"

func copyAgainHint(t *table) string { return snapshotCommand(t.definition.Source) }

func snapshotCommand(source origin) string {
	return "cdc snapshot -c NAME --table " + console.ShellWord(source.name().String())
}

// warnOfOpenCopies is for the end of the input. A table whose copy is never finished would stay as it is without a word.
func (s *session) warnOfOpenCopies() {
	for _, t := range s.tables {
		if t.phase() == awaiting || t.phase() == staging {
			console.Warn(fmt.Sprintf("%s shows its old rows until its fresh copy has ended", t.name),
				"run the same pipeline again; or if its capture is gone, copy the table with a new one that has --mirror")
		}
	}
}

func (s *session) beginCopy(ctx context.Context, t *table, e *destination.Event) error {
	d := t.definition
	d.Stage, d.Gone, d.Source = nil, false, originOf(e.Table)
	empty, err := s.isEmptyOrMissing(ctx, t)
	if err != nil {
		return err
	}
	d.Phase = filling
	if !empty {
		d.Phase, d.Stage = staging, &layout{}
		d.Stage.follow(d.Description, true)
		d.StaleStage = cmp.Or(d.StageName, d.StaleStage)
		d.StageName = &name{Schema: t.name.Schema, Name: fmt.Sprintf("%s%016x", stagePrefix, rand.Uint64())}
		if err := s.books.describe(ctx, t); err != nil {
			return err
		}
	}
	return s.settle(ctx, t)
}

func (s *session) endCopy(ctx context.Context, t *table) error {
	d := t.definition
	if d.Phase == awaiting {
		return s.reportLoss(t, fmt.Sprintf("%s waits for a copy that has not begun, and does not follow its source until then", t.name))
	}
	if t.isLoading() {
		if err := s.finishLoading(ctx, t); err != nil {
			return err
		}
	}
	t.edited = true
	if d.Phase == staging {
		d.Phase = merging
		if err := s.settle(ctx, t); err != nil {
			return err
		}
	}
	d.Phase = following
	s.noteSequencesDue(t)
	return nil
}
