package poll

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/sqldb"
)

const (
	landmarksKept    = 64
	landmarksChecked = 4
)

// checkDirection notices a cursor, a clock or a table that has gone back. Deleting the newest rows looks much the same,
// and only lowers the head; anything that may have put rows below the floor starts a new copy.
func (p *poller) checkDirection(ctx context.Context, v view) error {
	state := p.state
	rewritten := state.Storage != p.shape.storage
	fallen := state.Head != nil && (v.newest == nil || p.compare(v.newest[0], state.Head[0]) < 0)
	if state.Given && fallen {
		p.warnOnce(fmt.Sprintf("--from lies beyond every row of %s, so nothing is delivered until %s passes it", p.shape.name(), p.settings.Cursor))
		return nil
	}
	if state.Floor != nil && v.highest != nil {
		cause, err := p.wentBack(ctx, v, fallen, rewritten)
		if err != nil {
			return err
		}
		if cause != "" {
			return p.copyAgain(ctx, cause)
		}
	}
	if state.Storage, state.Given = p.shape.storage, false; fallen {
		return p.lowerHead(ctx, v.newest)
	}
	return nil
}

// wentBack returns why rows below the floor cannot be trusted, or nothing.
func (p *poller) wentBack(ctx context.Context, v view, fallen, rewritten bool) (cause string, err error) {
	floor := p.state.Floor[0]
	if v.ceiling != nil && p.compare(floor, v.ceiling) > 0 {
		if p.db.Driver == sqldb.SQLite {
			return "the clock went back, or the cursor now holds a type or a spelling that sorts lower", nil
		}
		return "the source's clock went back", nil
	}
	if fallen || rewritten || time.Since(p.verifiedAt) >= p.overlap() {
		if cause, err = p.verifyLandmarks(ctx, fallen, rewritten); cause != "" || err != nil {
			return cause, err
		}
	}
	if !fallen || v.newest == nil || p.compare(v.newest[0], floor) > 0 {
		return "", nil
	}
	r, err := p.find(ctx, p.shape.keyIn(v.newest))
	if err != nil || r == nil {
		return "", err
	}
	s, err := p.sight(r)
	if err != nil || s.delivered() || slices.ContainsFunc(p.state.Landmarks, func(mark landmark) bool { return mark.At.equal(v.newest) && mark.matches(s.fingerprint) }) {
		return "", err
	}
	return "its highest cursor went back, as after a restore, a TRUNCATE or a large delete", nil
}

func (l landmark) matches(fingerprint uint64) bool {
	return l.Fingerprint == 0 || l.Fingerprint == fingerprint
}

// verifyLandmarks looks up the last rows delivered. Each should be as it was, have a higher cursor, or be gone.
// One that has been replaced, as under a key that a small restore gave out again, is delivered.
func (p *poller) verifyLandmarks(ctx context.Context, fallen, rewritten bool) (cause string, err error) {
	p.verifiedAt = time.Now()
	marks := p.state.Landmarks
	checked, intact, gone, replaced := 0, 0, 0, 0
	for _, mark := range slices.Backward(marks) {
		// Writes since a restore can make the newest look deleted or updated, so then the older ones must tell.
		if !fallen && checked == landmarksChecked && (intact == checked || replaced == checked) {
			break
		}
		checked++
		r, err := p.find(ctx, p.shape.keyIn(mark.At))
		if err != nil {
			return "", err
		}
		if r == nil || r[p.shape.cursor().sortIndex].State != codec.Present {
			gone++
			continue
		}
		cursor := r[p.shape.cursor().sortIndex].Text
		switch order := p.compare(cursor, mark.At[0]); {
		case order < 0 && p.compare(cursor, p.state.Floor[0]) <= 0:
			return "a row's cursor went back, as after a restore", nil
		case order == 0 && mark.matches(p.fingerprint(r)):
			intact++
		case order == 0:
			replaced++
			// Above the floor the second read finds it. With a fallen cursor it must stay, as the sign of a restore.
			if !fallen && !p.state.Complete && p.compare(cursor, p.state.Floor[0]) <= 0 {
				if err := p.offerAgain(r, nil); err != nil {
					return "", err
				}
			}
		}
	}
	// Rows that change without their cursor are usual in an open span, and are what a reconcile is for.
	allReplaced := replaced > 1 && replaced == checked && p.compare(marks[len(marks)-checked].At[0], p.state.Floor[0]) <= 0 && !p.state.Complete
	if rewritten && gone+replaced > 0 || allReplaced {
		return "its newest rows are not those that were delivered, as after a restore or a TRUNCATE", nil
	}
	return "", nil
}

func (p *poller) copyAgain(ctx context.Context, cause string) error {
	console.Warn(fmt.Sprintf("reading all of %s again: %s", p.shape.name(), cause))
	if err := p.planCopy(ctx, false); err != nil {
		return err
	}
	return errAgain
}

// lowerHead lets rows be seen that take the place of deleted ones, as under a reused rowid.
func (p *poller) lowerHead(ctx context.Context, newest position) error {
	state := p.state
	if newest == nil {
		state.Floor, state.Spans = nil, nil
		state.Filling++
		p.ledger.removeChunks()
	}
	if state.Floor != nil && p.compare(state.Floor[0], newest[0]) > 0 {
		state.Floor = newest
	}
	for _, s := range state.Spans {
		if p.compare(s.Top[0], newest[0]) > 0 {
			s.Top = newest
		}
	}
	state.Ahead = ahead{}
	return p.moveHead(ctx, newest)
}

// moveHead puts the head at a place that was not reached by reading, and takes the rows below it for landmarks.
func (p *poller) moveHead(ctx context.Context, head position) error {
	p.state.Head, p.state.Landmarks, p.state.Shown = head, nil, nil
	if head == nil {
		return nil
	}
	rows := &p.scratch
	if err := p.read(ctx, query{order: p.shape.byCursor, through: head, newestFirst: true, limit: landmarksKept}, rows); err != nil || rows.len() == 0 {
		return err
	}
	for i := rows.len() - 1; i >= 0; i-- {
		p.addLandmark(rows.row(i))
	}
	p.state.Shown = p.shape.table.Position(rows.row(0))
	return nil
}

// landmarkOf returns the index of the landmark with the row's key, or -1.
func (p *poller) landmarkOf(r row) int {
	return slices.IndexFunc(p.state.Landmarks, func(mark landmark) bool {
		for i, t := range p.shape.byCursor {
			if p.shape.isKey[t.index] && !bytes.Equal(mark.At[i], r[t.sortIndex].Text) {
				return false
			}
		}
		return true
	})
}

func (p *poller) addLandmark(r row) {
	marks := p.state.Landmarks
	if i := p.landmarkOf(r); i >= 0 || len(marks) == landmarksKept {
		marks = slices.Delete(marks, max(i, 0), max(i, 0)+1)
	}
	p.state.Landmarks = append(marks, landmark{r.positionIn(p.shape.byCursor), p.fingerprint(r)})
}

func (p *poller) renewLandmark(r row, fingerprint uint64) {
	if i := p.landmarkOf(r); i >= 0 {
		p.state.Landmarks[i] = landmark{r.positionIn(p.shape.byCursor), fingerprint}
		if r[p.shape.cursor().sortIndex].State != codec.Present {
			p.state.Landmarks = slices.Delete(p.state.Landmarks, i, i+1)
		}
	}
}

// findStragglers delivers rows that have a higher key than any before, but a cursor below the floor.
// They show a cursor that has gone back while the old rows remain. The last row tells whether to look, so others are not read a third time.
func (p *poller) findStragglers(ctx context.Context, _ view) error {
	state, cursor := p.state, p.shape.cursor()
	if p.shape.byKey[0] == cursor {
		return nil
	}
	if err := p.read(ctx, query{order: p.shape.byKey, newestFirst: true, limit: 1}, &p.scratch); err != nil || p.scratch.len() == 0 {
		return err
	}
	last := p.scratch.last()
	top := last.positionIn(p.shape.byKey)
	isBehind := state.Floor != nil && last[cursor.sortIndex].State == codec.Present && p.compare(last[cursor.sortIndex].Text, state.Floor[0]) <= 0
	if isBehind && state.TopKey != nil && !state.Given && !top.equal(state.TopKey) {
		q := query{order: p.shape.byKey, after: state.TopKey, through: top, ceiling: state.Floor[0]}
		err := p.scan(ctx, q, nil, eachRow(func(r row) error {
			before := p.delivered
			err := p.offerAgain(r, nil)
			if p.delivered > before && !state.Complete && p.compare(r[cursor.sortIndex].Text, q.ceiling) < 0 {
				p.warnOnce(fmt.Sprintf("a new row of %s has a cursor further back than --overlap allows; it is delivered, but an update like that would be missed", p.shape.name()),
					"if "+p.settings.Cursor+" can go back or commit that late: "+p.pollCommand("reconcile", "1h"))
			}
			return err
		}))
		if err != nil {
			return err
		}
	}
	state.TopKey = top
	return nil
}
