package poll

import (
	"context"

	"cdc/codec"
	"cdc/internal/scan"
)

// digest stands for the rows of a table, in any order. Equal rows each count.
type digest struct {
	Rows int64
	Sum  uint64 // of their fingerprints
}

// readKeyless reads a table without a key in one statement, and returns its digest. It hands each live row to visit, if that is not nil.
func readKeyless(ctx context.Context, s *sender, visit func(scan.Row) error) (sum digest, err error) {
	err = s.shape.rows.Stream(ctx, func(page *scan.Page) error {
		return page.EachRow(func(row scan.Row) error {
			if s.isDeleted(row) {
				return nil
			}
			sum.Rows++
			sum.Sum += s.fingerprint(row)
			if visit == nil {
				return nil
			}
			return visit(row)
		})
	})
	return sum, err
}

// copyKeyless sends all rows of a table without a key. There is no place at which to resume, so it neither pauses nor commits.
func copyKeyless(ctx context.Context, s *sender) (digest, error) {
	rows := s.shape.rows
	s.haveLookConfirmed()
	return readKeyless(ctx, s, func(row scan.Row) error {
		return s.outbox.addAtOnce(&codec.Event{Table: rows.Event, Operation: codec.Upsert, After: rows.Values(row), Snapshot: true})
	})
}
