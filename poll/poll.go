// Package poll fills a capture from a table, with nothing but SELECT.
//
// It copies the table in key order, and then follows it in the order of (cursor, key):
//
//	settled           open spans          new        ahead
//	─────────────┤─────────┬──────────┼──────────┤─────────────
//	           floor                 head     ceiling
//
// New rows go out at once. A span is read a second time when the overlap has passed and the
// transactions then open have ended; the floor then rises past it. The head never passes the
// ceiling, which for a time is the source's clock, so a future-dated row hides no others.
//
// # Invariants
//
//  1. Every committed row at or below the floor has been delivered, or was skipped by --from.
//  2. The ledger knows the last delivered version of each row above the floor, and with
//     --reconcile of every row. A row goes out only if it differs from that.
//  3. Events, the state and the ledger's changes are one commit of the journal. The ledger's
//     file follows, and is at most that commit behind.
//  4. Rows are handled in the order in which they were read, so an old version never follows a newer one.
package poll

import (
	"context"
	"errors"
	"time"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// New returns the source for one run. Its settings are the capture's.
func New() capture.Source { return &source{} }

// source holds what outlasts an attempt.
type source struct {
	goal       position    // with --once, the last row at the start
	comparison *comparison // the reconcile under way
	reconciled bool
	warned     map[string]bool
}

// poller is one attempt.
type poller struct {
	*session
	run      *source
	recorder *capture.Recorder
	settings capture.Settings
	state    *state
	ledger   *ledger

	stored           []byte // the state at the last commit
	committedAt      time.Time
	polledAt         time.Time
	verifiedAt       time.Time // when the landmarks were last looked up
	fileVersion      int64     // SQLite's count of commits
	justDescribed    bool      // the first poll need not read the catalog again
	roomChecked      bool      // the page in hand may add events
	hasCommittedRows bool
	delivered        int64

	key, digest []byte
	sparePages  []*[2]page
}

// errAgain ends the work in hand, because the table's shape or the state has been replaced.
var errAgain = errors.New("start again")

// Attempt implements capture.Source.
func (s *source) Attempt(ctx context.Context, recorder *capture.Recorder) error {
	settings := recorder.Settings()
	if settings.Table == "" {
		return fault.New(fault.Usage, "capture %s is new, and needs --table", recorder.Name).Hint("to list a database's tables: cdc inspect --dsn DSN")
	}
	dsn, err := sqldb.ParseDSN(recorder.DSN())
	if err != nil {
		return err
	}
	session, err := connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer session.close()
	p := &poller{session: session, run: s, recorder: recorder, settings: settings}
	defer p.finish()
	if err = p.begin(ctx); err == nil {
		err = p.follow(ctx)
	}
	if !errors.Is(err, capture.ErrBacklogFull) {
		s.comparison = nil // only a pause commits all that was found
	}
	return p.explain(ctx, err)
}

func (p *poller) follow(ctx context.Context) error {
	for {
		err := p.round(ctx)
		if errors.Is(err, errAgain) {
			p.run.comparison = nil
			continue
		}
		if err != nil || p.recorder.Once {
			return err
		}
		p.recorder.Update(func(report *capture.Report) { report.CaughtUp = true })
		if sleep(ctx, p.interval()-time.Since(p.polledAt)); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (p *poller) round(ctx context.Context) error {
	if p.state.Copy != nil {
		p.recorder.Ready(capture.Snapshotting)
		if err := p.copyTable(ctx); err != nil {
			return err
		}
		p.recorder.Ready(capture.Polling)
	}
	if err := p.tick(ctx); err != nil || !p.reconcileDue() {
		return err
	}
	return p.reconcile(ctx)
}

func (p *poller) interval() time.Duration { return time.Duration(p.settings.Interval) }

// overlap is at least a second, so that a clock that counts in seconds has moved on from a span before it settles.
func (p *poller) overlap() time.Duration { return max(time.Duration(*p.settings.Overlap), time.Second) }

func (p *poller) compare(a, b []byte) int { return p.engine.compare(p.shape.cursor().column, a, b) }

// elapsed reports whether the duration has passed. A time in the future means that this machine's clock was set back.
func elapsed(since *time.Time, duration time.Duration) bool {
	if since.After(time.Now()) {
		*since = time.Now()
	}
	return time.Since(*since) >= duration
}
