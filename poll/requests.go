package poll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// desk serves what other processes ask of a capture: to send tables or rows again, and to say when a table has caught up.
type desk struct {
	capture    *capture.Capture
	env        *environment
	roster     *roster
	keysServed map[string]int

	resends   []capture.Resend
	questions []capture.CatchUp
	seen      map[string]bool      // the ids of both
	askedAt   map[string]time.Time // when each question was put to its table
}

// isolation is attempt.isolate.
type isolation func(ctx context.Context, f *follower, work func() error) error

func newDesk(of *capture.Capture, env *environment, tables *roster, keysServed map[string]int) *desk {
	return &desk{capture: of, env: env, roster: tables, keysServed: keysServed, askedAt: map[string]time.Time{}}
}

// collect reads the requests, and reports whether any is new. The catalog must then be read before it is served.
func (d *desk) collect() (hasNews bool, err error) {
	// The questions come first, since an answer vouches for the requests made before it was asked for.
	if d.questions, err = d.capture.CatchUps(); err != nil {
		return false, err
	}
	if d.resends, err = d.capture.Resends(); err != nil {
		return false, err
	}
	ids := map[string]bool{}
	for _, question := range d.questions {
		ids[question.ID], hasNews = true, hasNews || !d.seen[question.ID]
	}
	for _, request := range d.resends {
		ids[request.ID], hasNews = true, hasNews || !d.seen[request.ID]
	}
	for id := range d.askedAt {
		if !ids[id] {
			delete(d.askedAt, id)
		}
	}
	d.seen = ids
	return hasNews, nil
}

// serve takes the requests to resend, and sets the tables to work on new questions.
func (d *desk) serve(ctx context.Context, isolate isolation) error {
	var waiting []capture.Resend
	for _, request := range d.resends {
		taken, err := d.take(ctx, request, isolate)
		if err != nil {
			return err
		}
		if !taken {
			waiting = append(waiting, request)
			continue
		}
		if err := d.roster.commitOrders(ctx); err != nil {
			return err
		}
		if err := d.capture.RemoveResend(request.ID); err != nil {
			return err
		}
		delete(d.keysServed, request.ID)
	}
	d.resends = waiting
	for _, question := range d.questions {
		if _, asked := d.askedAt[question.ID]; !asked {
			d.ask(question)
		}
	}
	return nil
}

func (d *desk) take(ctx context.Context, request capture.Resend, isolate isolation) (taken bool, err error) {
	const reason = "it was asked for"
	if request.Table == "" {
		for _, f := range d.roster.followers {
			if err := f.wantCopy(reason); err != nil {
				return false, err
			}
		}
		return true, nil
	}
	f := d.roster.named(sqldb.Name{Schema: request.Schema, Table: request.Table})
	if f == nil {
		console.Warn(fmt.Sprintf("table %s was to be sent again, but it is not among the capture's tables", request.Table))
		return true, nil
	}
	keys := f.keysInOrder(request.KeyColumns, request.Keys)
	if keys == nil || f.health.trouble != nil {
		return true, f.wantCopy(reason)
	}
	if f.state.phase() != following {
		return false, nil // the copy would not know of these rows
	}
	err = isolate(ctx, f, func() error {
		served, err := sendKeys(ctx, f.sender, keys[d.keysServed[request.ID]:], resendAll)
		d.keysServed[request.ID] += served
		if isRefusedValue(err) {
			err = f.wantCopy("a key that was asked for does not fit its column")
		}
		taken = err == nil
		return err
	})
	return taken, err
}

func (d *desk) ask(question capture.CatchUp) {
	d.askedAt[question.ID] = time.Now()
	f := d.roster.named(sqldb.Name{Schema: question.Schema, Table: question.Table})
	if f == nil {
		return
	}
	f.wantsPoll, f.wantsOpenRange, f.memory.goal = true, true, nil
	if f.keysInOrder(question.KeyColumns, question.Keys) == nil {
		f.memory.pace.demand()
	}
}

// answer removes the questions whose tables have caught up. It comes after a commit.
func (d *desk) answer(ctx context.Context, isolate isolation) error {
	for _, question := range d.questions {
		if f := d.roster.named(sqldb.Name{Schema: question.Schema, Table: question.Table}); f != nil {
			if caughtUp, err := d.catchUp(ctx, f, question, isolate); err != nil {
				return err
			} else if !caughtUp {
				continue
			}
		}
		if err := d.capture.RemoveCatchUp(question.ID); err != nil {
			return err
		}
	}
	return nil
}

// catchUp reports whether the journal holds all that a question asks for. Its last step is to compare the question's keys.
func (d *desk) catchUp(ctx context.Context, f *follower, question capture.CatchUp, isolate isolation) (caughtUp bool, err error) {
	hasResends := slices.ContainsFunc(d.resends, func(request capture.Resend) bool {
		return request.Schema == question.Schema && request.Table == question.Table
	})
	isComparing := f.state.Complete && f.memory.pace.isDemanded()
	if f.shape == nil || f.health.trouble != nil || f.state.phase() != following || f.polledAt.Before(d.askedAt[question.ID]) || isComparing || hasResends {
		return false, nil
	}
	keys := f.keysInOrder(question.KeyColumns, question.Keys)
	if keys == nil || !f.state.Complete {
		return true, nil
	}
	err = isolate(ctx, f, func() error {
		_, err := sendKeys(ctx, f.sender, keys, sendDifferences)
		// A key that the column refuses is no row's, but it hides the others in its statement.
		if isRefusedValue(err) && f.memory.pace.comparedAt.Before(d.askedAt[question.ID]) {
			f.memory.pace.demand()
			return nil
		}
		if caughtUp = err == nil || isRefusedValue(err); caughtUp {
			return d.env.outbox.commit()
		}
		return err
	})
	return caughtUp, err
}
