package poll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/scan"
)

// landmarksChecked is how many landmarks must agree for the rest not to be looked up.
const landmarksChecked = 4

// directionCheck notices a cursor, a clock or a table that has gone back.
type directionCheck struct {
	env    *environment
	shape  *shape
	state  *state
	sender *sender

	verifiedAt time.Time // when the landmarks were last looked up
}

// signs are what a poll has seen that may mean a step back.
type signs struct {
	fallen    bool // the newest row lies below the head
	rewritten bool // the table has another file
}

// check returns why rows may have appeared below the floor, which calls for a new copy; or nothing.
// Deleting the newest rows looks much the same, and only lowers the head.
func (d *directionCheck) check(ctx context.Context, t top) (cause string, err error) {
	state := d.state
	seen := signs{
		fallen:    state.Head != nil && (t.newest == nil || d.shape.compare(t.newest[0], state.Head[0]) < 0),
		rewritten: state.Storage != d.shape.look.storage,
	}
	if state.Given && seen.fallen {
		d.env.warnings.Once(fmt.Sprintf("--from lies beyond every row of %s, so nothing is delivered until %s passes it", d.shape.name(), d.shape.method.cursor))
		return "", nil
	}
	if state.Floor != nil && t.highest != nil {
		if cause, err = d.wentBack(ctx, t, seen); cause != "" || err != nil {
			return cause, err
		}
	}
	if seen.fallen {
		if err := d.lowerHead(ctx, t.newest); err != nil {
			return "", err
		}
	}
	state.Storage, state.Given = d.shape.look.storage, false
	return "", nil
}

func (d *directionCheck) wentBack(ctx context.Context, t top, seen signs) (cause string, err error) {
	floor := d.state.Floor[0]
	if t.ceiling != nil && d.shape.compare(floor, t.ceiling) > 0 {
		if d.env.engine.traits().mixesKinds {
			return "the clock went back, or the cursor now holds a type or a spelling that sorts lower", nil
		}
		return "the source's clock went back", nil
	}
	if seen.fallen || seen.rewritten || time.Since(d.verifiedAt) >= d.env.rules.overlap {
		if cause, err = d.verifyLandmarks(ctx, seen); cause != "" || err != nil {
			return cause, err
		}
	}
	if !seen.fallen || t.newest == nil || d.shape.compare(t.newest[0], floor) > 0 {
		return "", nil
	}
	if known, err := d.wasDelivered(ctx, t.newest); known || err != nil {
		return "", err
	}
	return "its highest cursor went back, as after a restore, a TRUNCATE or a large delete", nil
}

// wasDelivered reports whether the row at a position is known to have gone out as it is, or is gone.
func (d *directionCheck) wasDelivered(ctx context.Context, place scan.Position) (bool, error) {
	row, err := d.shape.rows.Find(ctx, d.shape.rows.KeyIn(place))
	if row == nil {
		return true, err
	}
	v, err := d.sender.lookUpDelivered(row)
	isThatRow := func(mark landmark) bool { return scan.SamePosition(mark.At, place) && mark.matches(v.fingerprint) }
	return v.delivered() || slices.ContainsFunc(d.state.Landmarks, isThatRow), err
}

// fate is what has become of a landmark's row.
type fate int

const (
	intact   fate = iota
	moved         // its cursor is higher, or lower but still in an open span
	gone          // or its cursor is null
	replaced      // it has the same cursor and other values
	sunk          // its cursor is lower, and below the floor
)

// verifyLandmarks looks up the last rows delivered. Each should be as it was, have a higher cursor, or be gone.
func (d *directionCheck) verifyLandmarks(ctx context.Context, seen signs) (cause string, err error) {
	d.verifiedAt = time.Now()
	if !seen.fallen {
		if unchanged, err := d.newestAreIntact(ctx); unchanged || err != nil {
			return "", err
		}
	}
	marks, checked, fates := d.state.Landmarks, 0, map[fate]int{}
	for _, mark := range slices.Backward(marks) {
		// Writes since a restore can make the newest look deleted or updated, so then the older ones must tell.
		if !seen.fallen && checked == landmarksChecked && (fates[intact] == checked || fates[replaced] == checked) {
			break
		}
		found, err := d.visit(ctx, mark, seen)
		if err != nil {
			return "", err
		}
		if found == sunk {
			return "a row's cursor went back, as after a restore", nil
		}
		checked++
		fates[found]++
	}
	// Rows that change without their cursor are usual in an open span, and are what a reconcile is for.
	allReplaced := checked > 1 && fates[replaced] == checked && d.isSettled(marks[len(marks)-checked].At[0]) && !d.state.Complete
	if seen.rewritten && fates[gone]+fates[replaced] > 0 || allReplaced {
		return "its newest rows are not those that were delivered, as after a restore or a TRUNCATE", nil
	}
	return "", nil
}

// newestAreIntact settles the usual case in one statement: the rows just below the head are still the newest landmarks.
func (d *directionCheck) newestAreIntact(ctx context.Context) (bool, error) {
	rows, marks := d.shape.rows, d.state.Landmarks
	marks = marks[max(len(marks)-landmarksChecked, 0):]
	if len(marks) == 0 {
		return true, nil
	}
	newest, err := rows.Peek(ctx, scan.Query{Order: rows.ByCursor, Through: d.state.Head, Descending: true, Limit: len(marks)})
	if err != nil || newest.Len() < len(marks) {
		return false, err
	}
	for i, mark := range marks {
		row := newest.Row(len(marks) - 1 - i)
		if !scan.SamePosition(row.PositionIn(rows.ByCursor), mark.At) || !mark.matches(d.sender.fingerprint(row)) {
			return false, nil
		}
	}
	return true, nil
}

// visit looks up one landmark. A row that has been replaced, as under a key that a small restore gave out again, is delivered.
func (d *directionCheck) visit(ctx context.Context, mark landmark, seen signs) (fate, error) {
	row, err := d.shape.rows.Find(ctx, d.shape.rows.KeyIn(mark.At))
	if row == nil || row[d.shape.cursor().SortIndex].State != codec.Present {
		return gone, err
	}
	cursor := row[d.shape.cursor().SortIndex].Text
	switch order := d.shape.compare(cursor, mark.At[0]); {
	case order < 0 && d.isSettled(cursor):
		return sunk, nil
	case order != 0:
		return moved, nil
	case mark.matches(d.sender.fingerprint(row)):
		return intact, nil
	}
	// Above the floor the second read finds it. With a fallen cursor it must stay, as the sign of a restore.
	if !seen.fallen && !d.state.Complete && d.isSettled(cursor) {
		err = d.sender.offerAgain(row)
	}
	return replaced, err
}

func (d *directionCheck) isSettled(cursor []byte) bool {
	return d.state.Floor != nil && d.shape.compare(cursor, d.state.Floor[0]) <= 0
}

func (d *directionCheck) lowerHead(ctx context.Context, newest scan.Position) error {
	if err := takeLandmarks(ctx, d.sender, newest); err != nil {
		return err
	}
	d.state.Lower(newest, d.shape.compare)
	d.state.Ahead = ahead{}
	if newest == nil {
		d.sender.book.RemoveChunks()
	}
	return nil
}

// findStragglers delivers rows that have a higher key than any before, but a cursor below the floor.
// They show a cursor that has gone back while the old rows remain. The last row tells whether to look, so others are not read a third time.
func (d *directionCheck) findStragglers(ctx context.Context) error {
	rows, state, cursor := d.shape.rows, d.state, d.shape.cursor()
	if rows.ByKey[0] == cursor {
		return nil
	}
	page, err := rows.Peek(ctx, scan.Query{Order: rows.ByKey, Descending: true, Limit: 1})
	if err != nil || page.Len() == 0 {
		return err
	}
	last := page.Last()
	topKey := last.PositionIn(rows.ByKey)
	isBehind := last[cursor.SortIndex].State == codec.Present && d.isSettled(last[cursor.SortIndex].Text)
	if isBehind && state.TopKey != nil && !state.Given && !scan.SamePosition(topKey, state.TopKey) {
		q := scan.Query{Order: rows.ByKey, After: state.TopKey, Through: topKey, Ceiling: state.Floor[0], Limit: d.env.rules.pageSize}
		if err := d.sender.walkRows(ctx, q, d.offerStraggler); err != nil {
			return err
		}
	}
	state.TopKey = topKey
	return nil
}

func (d *directionCheck) offerStraggler(row scan.Row) error {
	v, err := d.sender.lookUpDelivered(row)
	if err != nil || v.delivered() {
		return err
	}
	if err := d.sender.deliver(&v); err != nil {
		return err
	}
	if !d.state.Complete && d.shape.compare(row[d.shape.cursor().SortIndex].Text, d.state.Floor[0]) < 0 {
		d.env.warnings.Once(fmt.Sprintf("a new row of %s has a cursor further back than --overlap allows; it is delivered, but an update like that would be missed", d.shape.name()),
			"if "+d.shape.method.cursor+" can go back or commit that late: "+d.env.advice.pollWith("reconcile", "1h"))
	}
	return nil
}
