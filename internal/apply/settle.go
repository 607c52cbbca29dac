package apply

import (
	"context"
	"fmt"
	"slices"

	"cdc/internal/apply/internal/engine"
)

// settle makes the catalog agree with a table's definition. It can stop after any statement, and be called again.
func (s *session) settle(ctx context.Context, t *table) error {
	if t.definition.MovingTo != nil {
		if err := s.resumeMove(ctx, t); err != nil || t.definition == nil {
			return err
		}
	}
	d := t.definition
	if (d.Phase == staging || d.Phase == merging) && d.Stage.Ready && !t.stage.Exists() {
		d.Phase = awaiting
		if err := s.reportLoss(t, fmt.Sprintf("%s was dropped while it held a copy for %s, which so does not follow its source", d.StageName, t.name)); err != nil {
			return err
		}
	}
	var err error
	switch {
	case d.Gone:
	case d.Phase == staging:
		err = s.reshapeStage(ctx, t)
	case d.Phase == merging:
		err = s.merge(ctx, t)
	default:
		err = s.reshapeShown(ctx, t)
	}
	if err == nil {
		err = s.dropStages(ctx, t)
	}
	d.Unsettled, t.edited = false, true
	clear(t.bindings)
	return err
}

// reshapeShown leaves a table that waits for a copy as it is, so that its readers see no half of a migration.
// Without --create it is checked at once, since nothing would mend it later.
func (s *session) reshapeShown(ctx context.Context, t *table) error {
	d := t.definition
	if d.Phase == awaiting && s.create {
		if empty, err := s.isEmptyOrMissing(ctx, t); err != nil || !empty {
			return err
		}
	}
	d.Predecessor = nil
	r, err := s.reshaper(ctx, t, d.Shown)
	if err != nil {
		return err
	}
	return r.reshape(ctx)
}

// reshapeStage gives each column of the stage the type that the table's own will have,
// so that a value which does not fit is refused with its key as it arrives, and not rounded by the merge.
func (s *session) reshapeStage(ctx context.Context, t *table) error {
	shown, err := s.reshaper(ctx, t, t.definition.Shown)
	if err != nil {
		return err
	}
	if !s.create || !t.shown.Exists() {
		if err := shown.reshape(ctx); err != nil {
			return err
		}
	}
	stage := *shown
	stage.layout, stage.mayAlter, stage.types = t.definition.Stage, true, shown.typesToBe()
	return stage.reshape(ctx)
}

func (s *session) dropStages(ctx context.Context, t *table) error {
	d := t.definition
	stages := []**name{&d.StaleStage}
	if d.Phase != staging {
		stages = append(stages, &d.StageName)
		d.Stage = nil
	}
	for _, stage := range stages {
		if *stage == nil {
			continue
		}
		if err := s.books.alter(ctx, t, func() error { return s.db.engine.Exec(ctx, "DROP TABLE IF EXISTS "+s.db.quote(**stage)) }); err != nil {
			return err
		}
		*stage = nil
	}
	if d.StageName == nil {
		t.stage = nil
	}
	return nil
}

func (s *session) isEmptyOrMissing(ctx context.Context, t *table) (bool, error) {
	if !t.shown.Exists() {
		return true, nil
	}
	return s.db.isEmpty(ctx, t.shown)
}

// finishLoading gives its key to a table that was filled without one.
func (s *session) finishLoading(ctx context.Context, t *table) error {
	written, l := t.written()
	var key []*engine.Column
	for _, part := range t.definition.Description.Key {
		key = append(key, written.Column(l.linkOf(part).Name))
	}
	l.Loading, t.edited = false, true
	if len(key) == 0 || slices.Contains(key, nil) || written.Catalog.Key != nil {
		return nil
	}
	l.Keyed, l.Rekey = true, false
	return s.books.alter(ctx, t, func() error { return s.db.engine.AddKey(ctx, written, key, true) })
}
