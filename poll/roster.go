package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// roster keeps a follower for each table that the settings mean.
type roster struct {
	env      *environment
	in       *invocation
	chooser  chooser
	store    *store
	memories map[sqldb.Name]*memory
	options  Options

	checkBinding func(capture.Settings) error

	followers []*follower
	absent    []absence
}

// review is what one reading of the catalog calls for. Making it changes nothing that is stored.
type review struct {
	findings
	entries  []*entry // one for each look
	suspects []suspect
}

// entry is one table in a review.
type entry struct {
	look     *look
	follower *follower
	next     *shape // nil if the table stays as it is, or cannot be read
}

// review reads the catalog, and prepares a shape for each table that is new or altered.
func (r *roster) review(ctx context.Context, found findings) (*review, error) {
	if err := r.requireTheOnlyTable(found); err != nil {
		return nil, err
	}
	v := &review{findings: found}
	v.suspects = r.holdBackSuspects(found.looks)
	if err := showToMasks(r.env.outbox.recorder.Masks(), r.in.settings, found.looks); err != nil {
		return nil, err
	}
	for _, one := range found.looks {
		r.chooser.refuseIfVanished(r.store.header.Guarded, one, r.options)
	}
	v.entries = r.match(found.looks)
	for _, e := range v.entries {
		f, excluded := e.follower, excludedOf(r.in.settings, e.look.table)
		isSame := f.shape != nil && e.look.sameAs(f.shape.look) && slices.Equal(excluded, f.shape.method.excluded)
		if isSame || f.shape == nil && !f.health.mayTry() {
			continue
		}
		began := time.Now()
		var err error
		if e.next, err = r.prepare(ctx, e, excluded); err == nil {
			f.health = health{}
			continue
		}
		f.shape, f.name, e.next = nil, nameOf(e.look.table), nil
		if err = f.explain(ctx, e.look, err); errors.Is(err, errAltered) || !r.env.concernsOneTable(ctx, err) {
			return nil, err
		}
		f.health.fail(err, time.Since(began))
	}
	return v, nil
}

func (r *roster) requireTheOnlyTable(found findings) error {
	if r.env.rules.many || len(found.looks) > 0 {
		return nil
	}
	return fault.New(fault.Usage, "table %s no longer exists in %s: it was dropped or renamed, or this user may no longer read it", r.in.settings.Table, r.in.settings.Schema).
		Hint("%s", r.env.advice.listTables()).Hint("to poll it under another name: %s --accept-gap", r.env.advice.reset())
}

func (r *roster) prepare(ctx context.Context, e *entry, excluded []string) (*shape, error) {
	m, err := r.chooser.choose(e.look, excluded)
	if err = cmp.Or(err, e.look.refusal); err != nil {
		return nil, err
	}
	if !r.env.rules.many { // its key and its cursor bind the capture
		if err := r.checkBinding(r.in.settings); err != nil {
			return nil, err
		}
	}
	next, err := openShape(ctx, r.env.session, e.look, m, r.env.rules.mirror)
	if err != nil {
		return nil, err
	}
	if err := next.useMasks(r.env.outbox.recorder.Masks()); err != nil {
		return nil, err
	}
	return next, e.follower.vet(ctx, next, r.in)
}

// holdBackSuspects excludes the columns that may be excluded ones under another name.
func (r *roster) holdBackSuspects(looks []*look) []suspect {
	had := func(table sqldb.Name, column string) bool {
		return slices.ContainsFunc(r.store.states, func(s *state) bool { return s.name() == table && s.Look.Description.Column(column) != nil })
	}
	settings := &r.in.settings
	var held []suspect
	for _, one := range findSuspects(*settings, r.store.header.Guarded, looks, had) {
		entry := exclusionName(*settings, one.table, one.column)
		if !r.options.includes(one.table, one.column) && !slices.Contains(settings.ExcludeColumns, entry) {
			settings.ExcludeColumns = append(slices.Clone(settings.ExcludeColumns), entry)
			held = append(held, one)
		}
	}
	return held
}

// apply carries out a review. Its notices and the states that they describe go into one commit.
func (r *roster) apply(v *review) error {
	for _, one := range v.suspects {
		console.Warn(fmt.Sprintf("column %s of %s is excluded too, since it may be what was %s", one.column, one.table.Table, one.was),
			"to let it out: "+r.env.advice.pollWith("include-column", exclusionName(r.in.settings, one.table, one.column)))
	}
	r.store.header.Guarded = guardedNow(r.in.settings, r.store.header.Guarded, v.looks)
	r.followers, r.absent = nil, absences(v.findings, r.in.settings.Schema, r.env.rules.many)
	for _, e := range v.entries {
		r.followers = append(r.followers, e.follower)
	}
	if err := r.releaseOthers(); err != nil {
		return err
	}
	for _, e := range v.entries {
		if e.next == nil {
			continue
		}
		if err := e.follower.adopt(e.next); err != nil {
			return r.env.outbox.fail(err)
		}
	}
	return nil
}

// commitOrders commits the copies that have been ordered. Format version 1 knows only copies that are planned, so the only table plans its own first.
func (r *roster) commitOrders(ctx context.Context) error {
	if !r.env.rules.many && r.followers[0].state.phase() == planning {
		if err := r.followers[0].planCopy(ctx); err != nil {
			return err
		}
	}
	return r.env.outbox.commit()
}

func (r *roster) named(name sqldb.Name) *follower {
	if i := slices.IndexFunc(r.followers, func(f *follower) bool { return f.name == name }); i >= 0 {
		return r.followers[i]
	}
	return nil
}

// failsTheRun reports whether a table's trouble is an error. It is only a warning for one that nobody named, and that the settings give no way to follow.
func (r *roster) failsTheRun(trouble error) bool {
	return trouble != nil && (!r.in.settings.AllTables || !errors.Is(trouble, errNoMethod))
}
