package peek

import (
	"context"
	"fmt"
	"time"

	"cdc/internal/console"
	"cdc/internal/pg"
)

// WatchPrefix starts the name of a publication that cdc watch has made for one run.
const WatchPrefix = "cdc_watch_"

// silenceLimit is how long a server holds its log for a process that is suspended, as by Ctrl-Z, or whose machine is asleep.
const silenceLimit = "1min"

// OpenSender connects as a WAL sender that the server ends, with its temporary slot, once cdc has gone silent. The server's own
// wal_sender_timeout may be off, and does not count before the stream has started.
func OpenSender(ctx context.Context, session *pg.Session, warn func(string)) (*pg.Wire, error) {
	wire, err := session.OpenWire(ctx, true, warn)
	if err != nil {
		return nil, err
	}
	err = pg.Ask(ctx, func(ctx context.Context) error {
		_, err := wire.Run(ctx, fmt.Sprintf("SET wal_sender_timeout = '%[1]s'; SET idle_session_timeout = '%[1]s'", silenceLimit), nil)
		return err
	})
	if err != nil {
		wire.Close()
		return nil, err
	}
	return wire, nil
}

// CreateSlot runs the SQL that makes a slot at the present. The server first waits for the open write transactions of all its databases,
// so after a second the user is told which.
func CreateSlot(ctx context.Context, session *pg.Session, wire *pg.Wire, sql string) error {
	began, told := time.Now(), false
	_, err := wire.Run(ctx, sql, func() error {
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
