package postgres

import (
	"context"
	"slices"
	"time"

	"cdc/internal/catalog"
	"cdc/internal/pg"
	"cdc/internal/setup"
	"cdc/listen/internal/txn"
)

// Looks are spaced so that they take a fiftieth of the time at most, within these bounds.
const (
	lookShare         = 50
	mirrorLookMinimum = time.Second
	lookMinimum       = 5 * time.Second
	lookMaximum       = 20 * time.Second
)

// visibleWithin bounds the wait for a transaction that is in the WAL to show in the catalog. It waits for synchronous standbys first.
const visibleWithin = 5 * time.Second

// lookout looks at the catalog, since the stream says nothing of a migration or of a change to the publication.
// It does so at the start, every few seconds, and when the stream shows something that the last look may not have seen.
type lookout struct {
	session  *pg.Session
	slot     *slotKeeper
	surveyor *surveyor
	keeper   *setup.Keeper
	state    *txn.State
	filter   *txn.Filter
	watch    *txn.Watch
	reviewer *reviewer

	survey     *survey
	views      map[uint32]viewed
	seenBefore uint64 // the last look saw the transactions that committed before this
	cost       time.Duration
	due        time.Time
}

// viewed is what the filter has made of a table. Its view is nil if the table does not pass.
type viewed struct {
	sent *catalog.Table
	view *txn.View
}

// begin takes in the survey with which the attempt was validated. opens says that an epoch begins with it.
func (l *lookout) begin(ctx context.Context, first *survey, opens bool) error {
	l.schedule(0)
	if opens {
		return l.takeIn(ctx, first, openingLook)
	}
	made, err := l.withSuccessors(ctx, first)
	if err != nil {
		return err
	}
	return l.takeIn(ctx, made, startingLook)
}

func (l *lookout) lookIfDue(ctx context.Context) error {
	if time.Now().Before(l.due) {
		return nil
	}
	return l.look(ctx)
}

func (l *lookout) look(ctx context.Context) error {
	start := time.Now()
	if _, err := l.keeper.Maintain(ctx, l.slot.recorder, l.session.Conn); err != nil {
		return err
	}
	made, err := l.newSurvey(ctx)
	if err != nil {
		return err
	}
	if made, err = l.withSuccessors(ctx, made); err != nil {
		return err
	}
	err = l.takeIn(ctx, made, runningLook)
	l.schedule(time.Since(start))
	return err
}

func (l *lookout) newSurvey(ctx context.Context) (*survey, error) {
	settings := l.slot.recorder.Settings()
	made, err := l.surveyor.survey(ctx, l.session, l.slot.server, settings)
	switch {
	case err != nil:
		return nil, err
	case made == nil:
		return nil, pg.MissingPublication(settings.Publication)
	case l.state.Mirror:
		return made, made.checkForMirror()
	}
	return made, nil
}

// withSuccessors replaces a survey that shows a renamed table with one that also has the table which took its name, if there is one.
// Under --setup that may not have joined the publication yet, having come a moment ago or being locked.
// A mirror that followed the rename alone would leave its readers without a table of that name.
func (l *lookout) withSuccessors(ctx context.Context, made *survey) (*survey, error) {
	renamed := func(table *surveyed) bool {
		last := l.watch.Latest(table.id())
		return last != nil && last.Look.Name != table.sent.Name
	}
	if !l.state.Mirror || !l.slot.recorder.Settings().MadePublication || !slices.ContainsFunc(made.tables, renamed) {
		return made, nil
	}
	if _, err := l.keeper.MaintainFirmly(ctx, l.slot.recorder, l.session.Conn); err != nil {
		return nil, err
	}
	return l.newSurvey(ctx)
}

// schedule goes by the cheaper of the last two looks, since one that finds a migration costs more than those after it.
func (l *lookout) schedule(cost time.Duration) {
	minimum := lookMinimum
	if l.state.Mirror {
		minimum = mirrorLookMinimum
	}
	l.due = time.Now().Add(min(max(lookShare*min(cost, l.cost), minimum), lookMaximum))
	l.cost = cost
}

func (l *lookout) saw(tx pg.Begin) bool { return tx.CommitLSN < l.seenBefore }

// lookAfter makes sure that the last look has seen what a transaction of the stream did, and all before it.
func (l *lookout) lookAfter(ctx context.Context, tx pg.Begin) error {
	if l.saw(tx) {
		return nil
	}
	// A transaction is in the WAL, and may be streamed, a moment before other sessions can see it.
	for start := time.Now(); time.Since(start) < visibleWithin; time.Sleep(2 * time.Millisecond) {
		open, err := l.session.OpenWrites(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(open, func(write pg.OpenWrite) bool { return write.XID == tx.XID }) {
			break
		}
	}
	err := l.look(ctx)
	l.seenBefore = max(l.seenBefore, tx.CommitLSN+1)
	return err
}

func (l *lookout) takeIn(ctx context.Context, made *survey, occasion occasion) error {
	l.survey, l.seenBefore = made, max(l.seenBefore, made.after)
	if err := l.slot.readFigures(ctx); err != nil { // a stop, or a step, lies at the WAL's end as it is after the look
		return err
	}
	if err := made.showTo(l.slot.recorder.Masks()); err != nil {
		return err
	}
	passing, sightings := l.applyFilter()
	accepted, err := l.reviewer.review(made, passing, sightings, l.slot.walEnd(), occasion)
	if accepted {
		// The position of the look may lie past the last whole record, where no stream arrives until more is written.
		l.watch.See(min(made.at, l.slot.walEnd()), sightings, occasion == openingLook)
	}
	return err
}

// applyFilter returns the tables that pass, and a sighting of each.
func (l *lookout) applyFilter() (passing []*surveyed, sightings []txn.Sighting) {
	views := make(map[uint32]viewed, len(l.survey.tables))
	for _, table := range l.survey.tables {
		known := l.views[table.published.OID]
		if known.sent != table.sent {
			known = viewed{sent: table.sent}
			if l.filter.Passes(table.candidate()) {
				known.view = txn.NewView(table.id(), table.sent, l.filter)
				known.view.Look = known.view.Look.Masked(l.slot.recorder.Masks())
				known.view.KeyCut = table.keyCut || len(known.view.Look.Description.Key) < len(table.sent.Description.Key)
			}
		}
		views[table.published.OID] = known
		if known.view != nil {
			passing = append(passing, table)
			sightings = append(sightings, txn.Sighting{ID: table.id(), View: known.view, Rows: table.published.Rows, Filled: table.published.Listed})
		}
	}
	l.views = views
	return passing, sightings
}
