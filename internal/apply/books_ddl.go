package apply

import (
	"context"
	"errors"

	"cdc/internal/apply/internal/engine"
)

// lockSchema must come before any decision to alter a table. Where DDL commits, the locks on the progress do not last through it,
// so this takes a lock that does. It reports whether it has ended the transaction for that, lest the two kinds of lock wait for each other.
func (b *books) lockSchema(ctx context.Context) (ended bool, err error) {
	if !b.traits.DDLCommits || b.schemaLocked {
		return false, nil
	}
	if err := b.commit(ctx); err != nil {
		return false, err
	}
	b.schemaLocked = true
	return true, b.db.engine.LockSchema(ctx, true)
}

// finish ends the work on a batch.
func (b *books) finish(ctx context.Context) error {
	if err := b.commit(ctx); err != nil || !b.schemaLocked {
		return err
	}
	b.schemaLocked = false
	return b.db.engine.LockSchema(ctx, false)
}

// alter runs DDL on a table or its stage, and reads them again.
// Where DDL commits, the definition is saved first, as unsettled: whoever finds it so carries on from what the catalog shows.
func (b *books) alter(ctx context.Context, t *table, ddl func() error) error {
	t.edited = true
	b.alterations++
	if b.traits.DDLCommits {
		t.definition.Unsettled = true
		if err := b.commit(ctx); err != nil {
			return err
		}
	}
	if err := ddl(); err != nil {
		// The caller may have another way, for which it needs the transaction back.
		if errors.Is(err, engine.ErrValues) || errors.Is(err, engine.ErrIndex) {
			return errors.Join(err, b.hold(ctx, t))
		}
		return err
	}
	if err := b.hold(ctx, t); err != nil {
		return err
	}
	t.edited = true
	return b.describe(ctx, t)
}
