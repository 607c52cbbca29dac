package poll

import (
	"context"
	"slices"

	"cdc/codec"
	"cdc/internal/scan"
)

// wantCopy orders a copy of all the table's rows. If the table cannot be read now, that waits until it can.
func (f *follower) wantCopy(reason string) error {
	if f.isNew() {
		return nil
	}
	f.env.outbox.store.touch(f.state)
	f.state.Wanted = ""
	switch {
	case f.shape == nil:
		f.state.Wanted = reason
	case f.env.rules.mirror:
		return f.mirrorAgain(reason)
	default:
		f.sendEverythingAgain(reason, "rows that were deleted from it remain at the destination")
	}
	return nil
}

// keysInOrder returns a request's keys with their texts in the order of the table's key.
// It returns nil if there are none, or if they are not this table's, so that only the whole table will do.
func (f *follower) keysInOrder(columns []string, keys [][]codec.Value) (ordered [][][]byte) {
	if f.shape == nil || !f.shape.hasKey() || len(columns) != len(f.shape.method.key) {
		return nil
	}
	for _, key := range keys {
		texts := make([][]byte, len(columns))
		for i, name := range f.shape.method.key {
			at := slices.Index(columns, name)
			if at < 0 || at >= len(key) || key[at].State != codec.Present {
				return nil
			}
			texts[i] = append([]byte{}, key[at].Text...)
		}
		ordered = append(ordered, texts)
	}
	return ordered
}

// keyTreatment says which of the rows with some keys go out.
type keyTreatment int

const (
	resendAll       keyTreatment = iota // whatever the ledger says: it is the copy that is in doubt
	sendDifferences                     // those that differ from what was delivered
)

// sendKeys reads the rows with these keys, and delivers each or its delete. It returns how many keys it has been through.
func sendKeys(ctx context.Context, s *sender, keys [][][]byte, treatment keyTreatment) (done int, err error) {
	for some := range slices.Chunk(keys, stepRows) {
		// A pause commits, and so cannot come while a statement is open.
		if err := s.outbox.pauseIfFull(); err != nil {
			return done, err
		}
		if err := sendSomeKeys(ctx, s, some, treatment); err != nil {
			return done, err
		}
		done += len(some)
		if err := s.outbox.endPage(); err != nil {
			return done, err
		}
	}
	return done, nil
}

// sendSomeKeys sends the deletes first. Where letter case does not count, the delete of Ada would else take the row ada with it.
func sendSomeKeys(ctx context.Context, s *sender, keys [][][]byte, treatment keyTreatment) error {
	eachRow := func(visit func(scan.Row) error) error {
		return s.shape.rows.Lookup(ctx, keys, func(page *scan.Page) error { return page.EachRow(visit) })
	}
	found := map[string]bool{}
	err := eachRow(func(row scan.Row) error {
		found[string(s.versionOf(row).key)] = true
		return nil
	})
	if err != nil {
		return err
	}
	asked, hasDeleted := map[string]bool{}, false
	for _, key := range keys {
		spelt := ledgerKey(key)
		if asked[string(spelt)] = true; found[string(spelt)] {
			continue
		}
		entry, known, err := s.book.Get(spelt)
		if err == nil && (treatment == resendAll || known && !entry.Deleted) {
			hasDeleted, err = true, s.sendDelete(key)
		}
		if err != nil {
			return err
		}
	}
	return eachRow(func(row scan.Row) error {
		if treatment == resendAll || hasDeleted && !asked[string(s.versionOf(row).key)] {
			return s.sendAgain(row)
		}
		return s.offerAgain(row)
	})
}
