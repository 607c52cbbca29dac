package setup

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// objects names what --setup made on a server. An empty name stands for none.
type objects struct {
	source            codec.Source
	slot, publication string
	onStandby         bool // the slot is a standby's own
}

func (o objects) none() bool { return o.slot == "" && o.publication == "" }

func (o objects) String() string {
	var names []string
	if o.publication != "" {
		names = append(names, "publication "+o.publication)
	}
	if o.slot != "" {
		names = append(names, "slot "+o.slot)
	}
	return strings.Join(names, " and ")
}

// remove drops the slot, and then the publication that a reader of the slot would need. What is gone already is no error.
func (o objects) remove(ctx context.Context, dsn sqldb.DSN) error {
	session, err := pg.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer session.End()
	server, _, err := session.ReadState(ctx, o.slot)
	if err != nil {
		return err
	}
	if server.Identity() != o.source || server.InRecovery && !o.onStandby {
		return fault.New(fault.Usage, "%s is not the primary of database %s on server %s, where --setup made %s", dsn, o.source.Database, o.source.ID, o).
			Hint("name that server with --dsn")
	}
	if o.slot != "" {
		if err := dropSlot(ctx, session.Conn, o.slot); err != nil {
			return err
		}
	}
	if o.publication == "" {
		return nil
	}
	// A publication without the mark has been made again by someone else.
	publication, err := readPublication(ctx, session.Conn, o.publication)
	if err != nil || !strings.HasPrefix(publication.Comment, markPrefix) {
		return err
	}
	statement := "DROP PUBLICATION IF EXISTS " + publication.quoted() + ";"
	return withDBAHint(execute(ctx, session.Conn, statement), statement)
}

// slotLingers is how long the server may take to notice that a slot's reader, or its creator, has gone.
const slotLingers = 3 * time.Second

func dropSlot(ctx context.Context, conn *pgx.Conn, name string) error {
	const drop = `SELECT pg_drop_replication_slot(slot_name) FROM pg_catalog.pg_replication_slots WHERE slot_name::text = $1 AND database = current_database()`
	for start := time.Now(); ; time.Sleep(pg.Tick) {
		err := pg.Ask(ctx, func(ctx context.Context) error {
			_, err := conn.Exec(ctx, drop, name)
			return err
		})
		switch code := pg.Code(err); {
		case code == pg.UndefinedObject:
			return nil
		case code != pg.ObjectInUse:
			return withDBAHint(err, pg.DropSlotSQL(name))
		case time.Since(start) > slotLingers:
			return fault.New(fault.Busy, "another program is reading slot %s: %w", name, err).Hint("to see which: cdc inspect --slot %s", name)
		}
	}
}

func withDBAHint(err error, statement string) error {
	if pg.Code(err) == pg.InsufficientPrivilege {
		return fault.New(fault.Usage, "%w; have a DBA run this, and then try again", err).Hint("%s", statement)
	}
	return err
}

// execute runs statements in one transaction.
func execute(ctx context.Context, conn *pgx.Conn, statements string) error {
	return withLockWait(ctx, conn, pg.AnswerLimit/2, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, statements)
		return err
	})
}
