package listen

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// The server streams with one system call a message, which bounds a stream's speed. A backlog comes faster through
// pg_logical_slot_get_binary_changes, on a temporary copy of the slot so that the real one moves only by feedback.
// Each call buffers its result on the server, and first reads the WAL again from the copy's restart position.
const (
	minSpan      = 4 << 20   // of WAL; less is not worth a second connection
	probeSpan    = minSpan   // for the first call, which finds out how much the WAL yields
	maxSpan      = 128 << 20 // bounds what the server buffers: a pair of calls covers two and a half at most
	maxRereading = 3         // times a call's span; each costs about a tenth of streaming it, and a call saves three tenths
	sparse       = 8 << 10   // bytes of WAL a message, past which streaming is as quick
	maxYield     = 4         // bytes of messages for one of WAL, which holds values compressed
)

// slotCopy is a temporary copy of a slot, which goes with its wire.
type slotCopy struct {
	wire         *pg.Wire
	name         string
	publications []string
}

func copySlot(ctx context.Context, wire *pg.Wire, slot, purpose string, publications []string) (*slotCopy, error) {
	c := &slotCopy{wire, wire.TemporarySlotName(purpose), publications}
	literal := sqldb.Postgres.Literal
	return c, pg.Ask(ctx, func(ctx context.Context) error {
		_, err := wire.Run(ctx, fmt.Sprintf("SELECT pg_copy_logical_replication_slot(%s, %s, true, 'pgoutput')", literal(slot), literal(c.name)), nil)
		return err
	})
}

// limitBuffer makes a call fail rather than fill the server's disk. Only a superuser may, and a limit that is set stays.
func (c *slotCopy) limitBuffer(ctx context.Context) error {
	return pg.Ask(ctx, func(ctx context.Context) error {
		_, err := c.wire.Run(ctx, `SELECT set_config('temp_file_limit', '1GB', false)
			WHERE current_setting('is_superuser') = 'on' AND current_setting('temp_file_limit') = '-1'`, nil)
		return err
	})
}

// advance skips the transactions that commit before to. idle is as for pg.Wire.Run.
func (c *slotCopy) advance(ctx context.Context, to uint64, idle func() error) error {
	_, err := c.wire.Run(ctx, fmt.Sprintf("SELECT pg_replication_slot_advance(%s, '%s')", sqldb.Postgres.Literal(c.name), pglogrepl.LSN(to)), idle)
	return err
}

// call asks for the transactions that commit before upTo.
func (c *slotCopy) call(upTo uint64) error {
	literal := sqldb.Postgres.Literal
	return c.wire.QueryBinary(fmt.Sprintf("SELECT data FROM pg_logical_slot_get_binary_changes(%s, '%s', NULL, 'proto_version', '1', 'publication_names', %s)",
		literal(c.name), pglogrepl.LSN(upTo), literal(pg.PublicationNames(c.publications...))))
}

func (c *slotCopy) read(ctx context.Context, session *pg.Session) (slot *pg.Slot, err error) {
	err = pg.Ask(ctx, func(ctx context.Context) (err error) {
		slot, err = pg.ReadSlot(ctx, session.Conn, c.name)
		return err
	})
	if err == nil && slot == nil {
		err = fault.Transient("the temporary slot %s is gone", c.name)
	}
	return slot, err
}

// callable is how far a call may read without waiting: a flush that ends with a page may end inside a record.
func callable(end uint64) uint64 {
	if end%walPageSize == 0 {
		return end - min(end, 1<<20)
	}
	return end
}
