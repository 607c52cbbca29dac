package pg

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// OpenWrite is a transaction that has written and not yet ended. A new slot waits for those of every database.
type OpenWrite struct {
	XID      uint32
	PID      int // zero for a prepared transaction
	Database string
	Seconds  *float64 // since it began; another role's is hidden
}

func (w OpenWrite) String() string {
	text := fmt.Sprintf("pid %d in database %s", w.PID, w.Database)
	if w.PID == 0 {
		text = fmt.Sprintf("prepared transaction %d in database %s", w.XID, w.Database)
	}
	if w.Seconds != nil {
		text += ", " + (time.Duration(*w.Seconds) * time.Second).String()
	}
	return text
}

const openWritesQuery = `
SELECT xid::text::int8, pid, database, extract(epoch FROM now() - began)::float8 FROM (
	SELECT backend_xid, pid, COALESCE(datname, ''), xact_start FROM pg_catalog.pg_stat_activity WHERE backend_xid IS NOT NULL
	UNION ALL SELECT transaction, 0, database, prepared FROM pg_catalog.pg_prepared_xacts
) open(xid, pid, database, began) ORDER BY age(xid) DESC`

// OpenWrites lists the server's open write transactions, oldest first.
func (s *Session) OpenWrites(ctx context.Context) (open []OpenWrite, err error) {
	err = Ask(ctx, func(ctx context.Context) (err error) {
		rows, _ := s.Query(ctx, openWritesQuery, oneTrip) // the rows carry the error
		open, err = pgx.CollectRows(rows, pgx.RowToStructByPos[OpenWrite])
		return err
	})
	return open, err
}
