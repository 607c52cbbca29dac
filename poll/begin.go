package poll

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
	"cdc/journal"
)

// begin validates, binds, and takes up the state where the last commit left it.
func (p *poller) begin(ctx context.Context) (err error) {
	binding := capture.Binding{Source: p.identity, Driver: string(p.dsn.Driver), DSN: p.dsn.Redacted(), HadPassword: p.dsn.HasPassword()}
	if err := p.recorder.CheckSource(binding); err != nil {
		return err
	}
	if p.shape, err = p.describe(ctx); err != nil {
		return err
	}
	if err := p.recorder.CheckBinding(p.settings); err != nil {
		return err
	}
	if err := p.validate(ctx); err != nil {
		return err
	}
	if !p.recorder.Exists() {
		if _, err := p.readFrom(ctx); err != nil {
			return err
		}
	}
	if err := p.recorder.Bind(binding, p.settings); err != nil {
		return err
	}
	if err := p.load(ctx); err != nil {
		return err
	}
	if err := p.adopt(ctx); err != nil {
		return err
	}
	p.noteRowSecurity()
	if err := p.commit(); err != nil {
		return err
	}
	if p.state.Copy == nil {
		p.justDescribed = true
		p.recorder.Ready(capture.Polling)
	}
	return nil
}

func (p *poller) load(ctx context.Context) error {
	restart := p.recorder.Restart()
	if restart != "" && p.shape.hasCursor() {
		if err := p.warnOfCursor(ctx); err != nil {
			return err
		}
	}
	blob, err := p.recorder.State()
	if err != nil && !errors.Is(err, journal.ErrDamaged) {
		return err
	}
	var changes []byte
	if err == nil {
		p.state, changes, err = decodeState(blob)
	}
	switch {
	case restart == capture.First:
		return p.startFirst(ctx)
	case fault.StatusOf(err) == fault.Usage:
		return err
	case err == nil && p.state.Basis == p.shape.basis() && !p.state.fits(p.shape):
		err = errors.New("it does not fit the table's key")
	}
	if err != nil {
		if restart == "" {
			console.Warn(fmt.Sprintf("the stored position cannot be decoded (%v); copying %s again", err, p.shape.name()))
		}
		p.warnOfLostDeletes()
		return p.startAfresh(ctx, true)
	}
	if err := p.openLedger(changes); err != nil {
		return err
	}
	if restart == "" {
		p.stored = blob[:len(blob)-len(changes)]
		return nil
	}
	p.state.PrimaryKey = slices.Equal(p.shape.described.Key, p.settings.Key)
	if restart != capture.Resync {
		return nil
	}
	if !p.state.Complete || p.settings.Reconcile == nil {
		console.Warn(fmt.Sprintf("copying %s again; rows that were deleted in the gap remain at the destination", p.shape.name()))
	}
	p.state.Salt++
	return p.planCopy(ctx, true)
}

func (p *poller) ledgerPath() string { return filepath.Join(p.recorder.Path, "delivered.db") }

func (p *poller) openLedger(changes []byte) (err error) {
	if p.ledger, err = openLedger(p.ledgerPath(), p.state.Ledger, changes); !errors.Is(err, errLedgerLost) {
		return err
	}
	consequence := "recent rows are sent again"
	if p.state.Complete {
		consequence = "every row is sent again, and " + lostDeletes
	}
	console.Warn(fmt.Sprintf("%v; %s", err, consequence))
	p.state.ReconciledAt, p.run.reconciled = time.Time{}, false
	if p.state.Copy != nil {
		p.state.Copy.Again = true
	}
	return p.newLedger()
}

func (p *poller) newLedger() (err error) {
	p.ledger.close()
	p.state.Ledger, p.run.comparison = stamp{ID: rand.Uint64()}, nil
	p.ledger, err = createLedger(p.ledgerPath())
	return err
}

func (p *poller) blankState() *state {
	return &state{
		Basis: p.shape.basis(), Keys: p.shape.keySpelling(), Signature: p.shape.signature(), Storage: p.shape.storage,
		PrimaryKey: slices.Equal(p.shape.described.Key, p.settings.Key), Complete: p.settings.Reconcile != nil,
	}
}

func (p *poller) newState() error {
	p.state = p.blankState()
	return p.newLedger()
}

const lostDeletes = "rows deleted since the last reconcile remain at the destination"

// warnOfLostDeletes is for where a reconcile's ledger is given up.
func (p *poller) warnOfLostDeletes() {
	if p.settings.Reconcile != nil {
		console.Warn(lostDeletes)
	}
}

// changeBasis plans a copy. A reconcile's ledger is kept if its keys still hold, for it alone knows the rows that are gone.
func (p *poller) changeBasis(ctx context.Context) error {
	console.Warn(fmt.Sprintf("the key or the cursor of %s has changed, so the stored position means nothing; copying it again", p.shape.name()))
	old := p.state
	if !old.Complete || p.settings.Reconcile == nil || old.Keys != p.shape.keySpelling() {
		p.warnOfLostDeletes()
		return p.startAfresh(ctx, true)
	}
	p.state, p.run.comparison = p.blankState(), nil
	p.state.Ledger, p.state.Slots, p.state.Filling, p.state.Salt = old.Ledger, old.Slots, old.Filling, old.Salt+1
	return p.planCopy(ctx, true)
}

// startAfresh forgets everything, and plans a copy.
func (p *poller) startAfresh(ctx context.Context, snapshot bool) error {
	if err := p.newState(); err != nil {
		return err
	}
	err := p.planCopy(ctx, snapshot)
	if err == nil {
		p.state.Copy.Again = false
	}
	return err
}

func (p *poller) startFirst(ctx context.Context) error {
	from, err := p.readFrom(ctx)
	if err != nil {
		return err
	}
	if from == nil && !isNow(p.settings.From) {
		return p.startAfresh(ctx, true)
	}
	if err := p.newState(); err != nil {
		return err
	}
	p.state.Head, p.state.Given, p.state.Shown = from, from != nil, compactJSON(p.settings.From)
	if p.state.Floor = from; from == nil {
		if err := p.startNow(ctx); err != nil {
			return err
		}
	}
	p.state.TopKey, err = p.last(ctx, query{order: p.shape.byKey})
	return err
}

// adopt brings the state in line with the table's shape and the settings.
func (p *poller) adopt(ctx context.Context) error {
	if p.state.PrimaryKey && !slices.Equal(p.shape.described.Key, p.settings.Key) {
		key := strings.Join(p.settings.Key, ",")
		if !p.recorder.Given("key") && !isUnique(p.shape.described, p.settings.Key...) {
			return fault.New(fault.Usage, "the primary key of table %s, which was %s, was dropped or changed", p.shape.name(), key).
				Hint("if those columns are still unique: %s", p.pollCommand("key", key)).
				Hint("to copy the table again by its new key: %s --resync", p.recorder.Command("reset"))
		}
		if err := p.checkKey(ctx); err != nil {
			return err
		}
		p.state.PrimaryKey = false
	}
	switch {
	case p.state.Basis != p.shape.basis():
		return p.changeBasis(ctx)
	case p.settings.Reconcile != nil && !p.state.Complete:
		console.Note("--reconcile is new to this capture: every row is sent again, and earlier deletes cannot be seen")
		return p.startAfresh(ctx, p.state.Copy != nil && p.state.Copy.Snapshot)
	case p.state.Signature != p.shape.signature():
		p.state.Signature = p.shape.signature()
		for i := range p.state.Landmarks {
			p.state.Landmarks[i].Fingerprint = 0
		}
	}
	p.state.Complete, p.state.Keys = p.settings.Reconcile != nil, p.shape.keySpelling()
	return nil
}

// refresh reads the catalog again, and returns errAgain if the table has changed.
func (p *poller) refresh(ctx context.Context) error {
	if p.justDescribed {
		p.justDescribed = false
		return nil
	}
	found, err := p.describe(ctx)
	if err != nil {
		return err
	}
	if isAlike(p.shape.described, found.described) && p.shape.filtered == found.filtered {
		p.shape.storage = found.storage
		return nil
	}
	p.shape = found
	if err := p.adopt(ctx); err != nil {
		return err
	}
	p.noteRowSecurity()
	return errAgain
}

// explain finds the cause of a failed statement in the catalog, where there is one.
func (p *poller) explain(ctx context.Context, err error) error {
	if errors.Is(err, errLedgerLost) && p.ledger != nil {
		return fault.Join(p.ledger.discard(), fault.Transient("%w", err))
	}
	if _, known := errors.AsType[*fault.Error](err); known || p.shape == nil || ctx.Err() != nil || !sqldb.FromServer(err) {
		return err
	}
	found, cause := p.describe(ctx)
	switch {
	case cause != nil:
		return cause
	case found.signature() != p.shape.signature():
		return fault.Transient("table %s was altered: %w", p.shape.name(), err)
	}
	return fmt.Errorf("reading table %s: %w", p.shape.name(), err)
}

func (p *poller) finish() {
	p.ledger.close()
	console.Debug(fmt.Sprintf("read %d rows and delivered %d", p.rowsRead.Load(), p.delivered))
}
