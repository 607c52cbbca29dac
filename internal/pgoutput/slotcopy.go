package pgoutput

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// MaxSpan is the most WAL that one call should cover, since the server buffers a call's whole result.
const MaxSpan = 128 << 20

// SlotCopy is a temporary copy of a slot, which goes with its wire.
type SlotCopy struct {
	Wire         *pg.Wire
	Name         string
	publications []string
	protocol     string
}

// CopySlot copies a slot, whatever its plugin, to be read with pgoutput.
func CopySlot(ctx context.Context, wire *pg.Wire, slot, purpose string, publications []string) (*SlotCopy, error) {
	c := &SlotCopy{wire, wire.TemporarySlotName(purpose), publications, "'proto_version', '1'"}
	literal := sqldb.Postgres.Literal
	return c, pg.Ask(ctx, func(ctx context.Context) error {
		_, err := wire.Run(ctx, fmt.Sprintf("SELECT pg_copy_logical_replication_slot(%s, %s, true, 'pgoutput')", literal(slot), literal(c.Name)), nil)
		return err
	})
}

// LimitBuffer makes a call fail rather than fill the server's disk. Only a superuser may, and a limit that is set stays.
func (c *SlotCopy) LimitBuffer(ctx context.Context) error {
	return pg.Ask(ctx, func(ctx context.Context) error {
		_, err := c.Wire.Run(ctx, `SELECT set_config('temp_file_limit', '1GB', false)
			WHERE current_setting('is_superuser') = 'on' AND current_setting('temp_file_limit') = '-1'`, nil)
		return err
	})
}

// HasBufferLimit reports whether the server fails a call whose answer grows too large.
func (c *SlotCopy) HasBufferLimit(ctx context.Context) (limited bool, err error) {
	err = pg.Ask(ctx, func(ctx context.Context) error {
		row, err := c.Wire.Run(ctx, "SELECT current_setting('temp_file_limit') <> '-1'", nil)
		limited = slices.Equal(row, []string{"t"})
		return err
	})
	return limited, err
}

// AskForParts has later calls send large transactions in parts, for a Spool. The parts are small, so that a short call shows some.
func (c *SlotCopy) AskForParts(ctx context.Context) error {
	c.protocol = "'proto_version', '2', 'streaming', 'on'"
	return pg.Ask(ctx, func(ctx context.Context) error {
		_, err := c.Wire.Run(ctx, "SET logical_decoding_work_mem = '1MB'", nil)
		return err
	})
}

// Advance skips the transactions that commit before to. idle is as for pg.Wire.Run.
func (c *SlotCopy) Advance(ctx context.Context, to uint64, idle func() error) error {
	_, err := c.Wire.Run(ctx, fmt.Sprintf("SELECT pg_replication_slot_advance(%s, '%s')", sqldb.Postgres.Literal(c.Name), pglogrepl.LSN(to)), idle)
	return err
}

// Call asks for the transactions that commit before upTo.
func (c *SlotCopy) Call(upTo uint64) error {
	literal := sqldb.Postgres.Literal
	return c.Wire.QueryBinary(fmt.Sprintf("SELECT lsn, data FROM pg_logical_slot_get_binary_changes(%s, '%s', NULL, %s, 'publication_names', %s, 'messages', '%t')",
		literal(c.Name), pglogrepl.LSN(upTo), c.protocol, literal(pg.PublicationNames(c.publications...)), c.Wire.Messages))
}

// Read returns the copy as the server now reports it.
func (c *SlotCopy) Read(ctx context.Context, session *pg.Session) (slot *pg.Slot, err error) {
	err = pg.Ask(ctx, func(ctx context.Context) (err error) {
		slot, err = pg.ReadSlot(ctx, session.Conn, c.Name)
		return err
	})
	if err == nil && slot == nil {
		err = fault.Transient("the temporary slot %s is gone", c.Name)
	}
	return slot, err
}

// MayEndInRecord reports whether the WAL, flushed up to here, may end with half a record. While a transaction
// is open, the server flushes whole pages only. A reader that is to reach such an end waits until more is flushed.
func MayEndInRecord(flushed uint64) bool {
	const walPageSize = 8192
	return flushed%walPageSize == 0
}
