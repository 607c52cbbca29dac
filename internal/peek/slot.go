package peek

import (
	"context"
	"fmt"
	"time"

	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// WatchPrefix starts the name of a publication that cdc watch has made for one run.
const WatchPrefix = "cdc_watch_"

// CreateSlot makes a temporary slot at the present. The server first waits for the open write transactions of all its databases,
// so after a second the user is told which.
func CreateSlot(ctx context.Context, session *pg.Session, wire *pg.Wire, name, plugin string) error {
	began, told := time.Now(), false
	literal := sqldb.Postgres.Literal
	_, err := wire.Run(ctx, fmt.Sprintf("SELECT pg_catalog.pg_create_logical_replication_slot(%s, %s, true)", literal(name), literal(plugin)), func() error {
		if told || time.Since(began) < time.Second {
			return nil
		}
		open, err := session.OpenWrites(ctx)
		if told = len(open) > 0; told {
			console.Note(fmt.Sprintf("waiting for open transactions to end before the server can begin; the oldest: %s", open[0]))
		}
		return err
	})
	return err
}
