package pg

import "context"

// The stream has the low 32 bits of a transaction's id, and the server wants all 64: those that lie nearest to its newest.
const anyAbortedQuery = `
SELECT EXISTS (
	SELECT FROM unnest($1::int8[]) short, CAST(pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot())::text AS int8) newest
	WHERE COALESCE(pg_catalog.pg_xact_status((newest + ((short - newest + 2147483648) & 4294967295) - 2147483648)::text::xid8), 'aborted') = 'aborted')`

// AnyAborted reports whether one of these transactions or subtransactions was rolled back, or is too old for the server to tell.
func (s *Session) AnyAborted(ctx context.Context, xids []uint32) (aborted bool, err error) {
	wide := make([]int64, len(xids))
	for i, xid := range xids {
		wide[i] = int64(xid)
	}
	err = Ask(ctx, func(ctx context.Context) error {
		return s.QueryRow(ctx, anyAbortedQuery, oneTrip, wide).Scan(&aborted)
	})
	return aborted, err
}
