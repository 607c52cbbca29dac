package watch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/peek"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

const (
	// maxHeld is how much of a transaction waits for the commit, which alone tells its time. A larger one is printed without.
	maxHeld = 16 << 20
	// maxLag is the most WAL that the server keeps for output that is read too slowly.
	maxLag = 1 << 30

	checkInterval = 2 * time.Second
	undefinedFile = "58P01"
)

var (
	errNoPlugin  = errors.New("the server does not offer the test_decoding plugin")
	errFarBehind = errors.New("far behind the server")
)

// postgres is one run on PostgreSQL.
type postgres struct {
	session *pg.Session
	server  pg.Server
	out     *peek.Printer
	rows    *rowMaker
	started bool

	// Of the stream in hand.
	wire      *pg.Wire
	checkedAt time.Time
	reached   uint64 // all that commits before this has been taken
	open      *transaction
	held      []byte // the open transaction's lines, each followed by a zero byte, which no text has
}

type transaction struct {
	codec.Transaction
	lines int
	large bool // its lines are no longer held
}

func watchPostgres(ctx context.Context, output io.Writer, dsn sqldb.DSN, options Options) (err error) {
	p := &postgres{out: peek.NewPrinter(output, options.Diff, options.Limit)}
	if p.session, err = pg.Connect(ctx, dsn); err != nil {
		return err
	}
	defer p.session.End()
	if p.server, _, err = p.session.ReadState(ctx, ""); err != nil {
		return err
	}
	if p.server.InRecovery {
		return fault.New(fault.Usage, "the server is a standby, and watch needs the primary").Hint("name the primary in the DSN, or list both hosts")
	}
	dropLeftovers(ctx, p.session)
	faults := p.server.Faults()
	if full := p.server.NoFreeSlot(); full != nil {
		faults = append(faults, fmt.Errorf("watch reads through a temporary slot, but %w", full))
	}
	filter, err := chooseTables(ctx, p.session, options.Tables)
	if err := fault.Join(append(faults, err)...); err != nil {
		return err
	}
	p.rows = newRowMaker(p.session, filter, p.out, options.Diff)
	p.out.SetOrigin(codec.Origin{Source: p.server.Identity()})
	err = p.out.Run(ctx, func(ctx context.Context) error {
		for {
			if err := p.stream(ctx); !errors.Is(err, errFarBehind) {
				return err
			}
		}
	})
	if errors.Is(err, errNoPlugin) && !p.started {
		return p.throughPublications(ctx, output, dsn, options, filter)
	}
	return err
}

func (p *postgres) slotName() string { return p.wire.TemporarySlotName("watch") }

// start streams a new temporary slot, and so from the present.
func (p *postgres) start(ctx context.Context) error {
	err := peek.CreateSlot(ctx, p.session, p.wire, p.server.SpillAllSQL("SESSION")+p.server.CreateTemporarySlotSQL(p.slotName(), "test_decoding"))
	if errors.Is(err, sqldb.ErrPluginRefused) || pg.Code(err) == undefinedFile {
		return errNoPlugin
	}
	if err != nil {
		return err
	}
	if p.started {
		console.Warn("the output was not read in time, so watch let go of the WAL; the changes from there until now are missing", "send it to a file, or name fewer tables with --table")
	} else {
		announce("database " + p.server.Database)
	}
	p.started, p.reached, p.open, p.held = true, 0, nil, p.held[:0]
	return pg.Ask(ctx, func(ctx context.Context) error {
		_, err := p.wire.Run(ctx, "START_REPLICATION SLOT "+p.slotName()+` LOGICAL 0/0 ("include-timestamp" 'on')`, nil)
		return err
	})
}

func (p *postgres) stream(ctx context.Context) error {
	wire, err := peek.OpenSender(ctx, p.session, nil)
	if err != nil {
		return err
	}
	defer wire.Close()
	p.wire = wire
	if err := p.start(ctx); err != nil {
		return err
	}
	var packet pg.Packet
	for {
		if err := wire.Next(&packet); err != nil {
			return p.endWith(ctx, err)
		}
		switch packet.Kind {
		case pg.Change:
			err = p.take(ctx, &packet)
		case pg.Keepalive:
			if p.open == nil {
				p.reached = max(p.reached, packet.LSN)
			}
		case pg.Idle:
			err = p.runChores(ctx)
		default:
			err = p.endWith(ctx, fault.Transient("the server ended the stream"))
		}
		if err != nil {
			return err
		}
	}
}

// endWith prints what has come. If that stalls, the stream's error is still the one that ends the run.
func (p *postgres) endWith(ctx context.Context, err error) error {
	_ = p.out.Flush(ctx)
	return err
}

func (p *postgres) runChores(ctx context.Context) error {
	defer func() { p.wire.SetDeadline(time.Now().Add(pg.Tick)) }()
	if err := cmp.Or(ctx.Err(), p.out.Flush(ctx)); err != nil {
		return err
	}
	// The slot follows, and so holds no WAL. Only a keepalive says how far an idle server is.
	due := time.Since(p.checkedAt) > checkInterval
	if err := p.wire.SendStatus(p.reached, p.reached, due); err != nil || !due {
		return err
	}
	p.checkedAt = time.Now()
	return p.check(ctx)
}

// check ends a stream that has begun to burden the server. It also notices a server that is gone without a word.
func (p *postgres) check(ctx context.Context) error {
	server, slot, err := p.session.ReadState(ctx, p.slotName())
	switch {
	case err != nil:
		return err
	case slot != nil && slot.LagBytes > maxLag:
		return errFarBehind
	}
	return server.WouldWait() // the setting changes with a reload
}

func (p *postgres) take(ctx context.Context, packet *pg.Packet) error {
	word, rest, _ := bytes.Cut(packet.Data, []byte(" "))
	switch {
	case string(word) == "message:":
		return nil
	case (string(word) == "BEGIN") != (p.open == nil):
		return errMalformed
	case p.open == nil:
		// Where it will commit is not told yet. Where it began sets it apart just as well.
		xid, err := parseXID(rest)
		p.open = &transaction{Transaction: codec.Transaction{CommitLSN: packet.LSN, XID: xid}}
		return err
	case string(word) == "COMMIT":
		return p.commit(ctx, packet)
	}
	p.open.lines++
	if !p.open.large && len(p.held)+len(packet.Data) < maxHeld {
		p.held = append(append(p.held, packet.Data...), 0)
		return nil
	}
	p.open.large = true
	if err := p.printHeld(ctx); err != nil {
		return err
	}
	return p.print(ctx, packet.Data)
}

func (p *postgres) commit(ctx context.Context, packet *pg.Packet) error {
	committedAt, err := parseCommitTime(packet.Data)
	if err != nil {
		return err
	}
	if p.open.lines == 0 {
		p.rows.tables.noteEmptyTransaction(committedAt)
	}
	p.open.CommittedAt = committedAt
	err = p.printHeld(ctx)
	p.open, p.reached = nil, max(p.reached, packet.LSN)
	return err
}

func (p *postgres) printHeld(ctx context.Context) error {
	for rest := p.held; len(rest) > 0; {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte{0})
		err := p.print(ctx, line)
		if err == nil && len(rest) > 0 && p.wire.Overdue() { // a slow reader can take minutes over these
			err = p.runChores(ctx)
		}
		if err != nil {
			return err
		}
	}
	p.held = p.held[:0]
	return nil
}

// print first has the server convert a line that needs it: the plugin writes in the database's encoding, whatever the session's is.
func (p *postgres) print(ctx context.Context, line []byte) error {
	if p.server.Encoding != "UTF8" && p.server.Encoding != "SQL_ASCII" && slices.ContainsFunc(line, func(char byte) bool { return char >= 0x80 }) {
		var converted []byte
		err := pg.Ask(ctx, func(ctx context.Context) error {
			return p.session.QueryRow(ctx, "SELECT pg_catalog.convert($1::bytea, $2::name, 'UTF8')", line, p.server.Encoding).Scan(&converted)
		})
		if err != nil {
			return err
		}
		line = converted
	}
	return p.rows.print(ctx, p.open.Transaction, line)
}
