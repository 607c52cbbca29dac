package poll

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// health keeps a table that fails from holding up the others. The zero value is a table that works.
type health struct {
	trouble  error
	since    time.Time
	retryAt  time.Time
	warnedOf string
}

const (
	longestRetry = 30 * time.Second
	// quietTrouble is how long a passing failure, such as a migration's lock, is no news.
	quietTrouble = 3 * time.Second
)

// fail notes a failure that took so long. The next try waits several times that, and longer as the trouble lasts.
func (h *health) fail(err error, took time.Duration) {
	if h.trouble == nil {
		h.since = time.Now()
	}
	h.trouble = err
	h.retryAt = time.Now().Add(min(max(3*took, time.Since(h.since)/4), longestRetry))
}

func (h *health) mayTry() bool { return h.trouble == nil || !time.Now().Before(h.retryAt) }

// warn names the trouble, once for each cause.
func (h *health) warn() {
	if h.trouble == nil || h.trouble.Error() == h.warnedOf || fault.IsTransient(h.trouble) && time.Since(h.since) < quietTrouble {
		return
	}
	h.warnedOf = h.trouble.Error()
	console.Warn(h.warnedOf+"; the other tables go on", fault.HintsOf(h.trouble)...)
}

// explain names the table in a statement's error, and finds its cause in the catalog where there is one.
func (f *follower) explain(ctx context.Context, seen *look, err error) error {
	known, isKnown := errors.AsType[*fault.Error](err)
	switch {
	case ctx.Err() != nil || !sqldb.FromServer(err):
		return err
	case isKnown && !f.env.rules.many:
		return err
	case isKnown:
		named := fault.New(known.Status, "reading table %s: %w", seen.table.Name, err)
		if fault.IsTransient(err) {
			named = fault.Transient("reading table %s: %w", seen.table.Name, err)
		}
		named.Hints = known.Hints
		if f.shape != nil {
			return f.shape.withGrant(ctx, f.env.engine, named)
		}
		return named
	}
	switch cause := f.env.finder.describeAgain(ctx, seen); {
	case errors.Is(cause, errAltered):
		return fmt.Errorf("%w: %w", errAltered, err)
	case cause != nil:
		return cause
	}
	return fmt.Errorf("reading table %s: %w", seen.table.Name, err)
}

// concernsOneTable reports whether the other tables can go on after an error.
func (e *environment) concernsOneTable(ctx context.Context, err error) bool {
	known, isKnown := errors.AsType[*fault.Error](err)
	isTables := sqldb.FromServer(err) || isKnown && known.Status == fault.Usage
	locksAll := e.engine.traits().isFile && fault.IsTransient(err)
	if !e.rules.many || !isTables || locksAll || e.outbox.failure != nil || ctx.Err() != nil {
		return false
	}
	return e.session.Exec(ctx, "SELECT 1") == nil && e.session.Check(ctx) == nil
}
