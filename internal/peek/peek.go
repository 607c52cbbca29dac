// Package peek prints what waits in a slot, or sums it up. It reads a temporary copy, so the slot itself is never touched.
package peek

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/internal/sqldb"
)

// Options are the flags of cdc peek.
type Options struct {
	DSN          string
	Slot         string   // may be empty with Follow
	Publications []string // empty for all
	Tables       []string // as typed; empty for all
	Diff         bool     // print events for people, and not as rows
	Limit        int      // zero for none
	Follow       bool
	Summary      bool
	JSON         bool  // of the summary
	MaxWAL       int64 // that the summary reads

	CheckSource func(codec.Source) error // may be nil
	Ready       func()                   // if not nil, it tells the user that the slot is made
}

// peeker is one run.
type peeker struct {
	options  Options
	warnings console.Warnings
	output   io.Writer
	session  *pg.Session
	catalog  *pgoutput.Catalog
	server   pg.Server
	slot     *pg.Slot
	tables   *TableFilter
}

// Run prints what waits in a slot, or sums it up.
func Run(ctx context.Context, output io.Writer, options Options) error {
	dsn, err := sqldb.ParseDSN("", options.DSN)
	if err != nil {
		return err
	}
	p := &peeker{options: options, output: output}
	if p.session, err = pg.Connect(ctx, dsn); err != nil {
		return err
	}
	defer p.session.End()
	p.catalog = pgoutput.NewCatalog(p.session)
	if p.server, p.slot, err = p.session.ReadState(ctx, p.options.Slot); err != nil {
		return err
	}
	if options.CheckSource != nil {
		if err := options.CheckSource(p.server.Identity()); err != nil {
			return err
		}
	}
	if err := fault.Join(p.serverFaults(), p.slotFault(), p.choosePublications(ctx)); err != nil {
		return err
	}
	if p.tables, err = p.chooseTables(ctx); err != nil {
		return err
	}
	read := p.newRowPrinter().print
	if p.options.Summary {
		read = p.summarize
	}
	for {
		err := read(ctx)
		if retry, err := p.explain(err, len(options.Publications) == 0); !retry {
			return err
		}
	}
}

func (p *peeker) serverFaults() error {
	if p.server.InRecovery {
		return fault.New(fault.Usage, "the server is a standby, where cdc cannot copy a slot to read it").Hint("name the primary in the DSN; cdc inspect works here")
	}
	server := p.server
	if p.options.Summary { // it needs no WAL sender
		server.FreeSenders, server.SynchronousStandbyNames = 1, ""
	}
	faults := server.Faults()
	if full := server.NoFreeSlot(); full != nil {
		faults = append(faults, fmt.Errorf("peek reads through a temporary slot, but %w", full))
	}
	return fault.Join(faults...)
}

func (p *peeker) slotFault() error {
	switch slot := p.slot; {
	case p.options.Slot == "":
		return nil
	case slot == nil:
		return fault.New(fault.Usage, "slot %s does not exist", p.options.Slot).Hint("to list the slots: cdc inspect")
	case slot.Physical || slot.Database != p.server.Database:
		return fault.New(fault.Usage, "%v", pg.SlotFaults(p.server, p.options.Slot, slot)[0]).Hint("to see each slot's database, and why it holds WAL: cdc inspect")
	case slot.Invalidated:
		return fault.New(fault.Continuity, "slot %s was invalidated, because %s: nothing can be read from it", p.options.Slot, slot.WhyInvalidated()).Hint("%s", pg.DropSlotSQL(p.options.Slot))
	case slot.ConfirmedLSN == 0:
		return fault.New(fault.Failed, "slot %s is still being created, which waits for open transactions", p.options.Slot).Hint("to see which: cdc inspect")
	}
	return nil
}

func (p *peeker) choosePublications(ctx context.Context) error {
	var all []string
	err := pg.Ask(ctx, func(ctx context.Context) (err error) {
		rows, _ := p.session.Query(ctx, "SELECT pubname::text FROM pg_catalog.pg_publication ORDER BY 1") // the rows carry the error
		all, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	for _, name := range p.options.Publications {
		if err == nil && !slices.Contains(all, name) {
			err = pg.MissingPublication(name)
		}
	}
	if len(p.options.Publications) == 0 { // a watch's own may go at any moment
		all = slices.DeleteFunc(all, func(name string) bool { return strings.HasPrefix(name, WatchPrefix) })
	}
	if err == nil && len(all) == 0 {
		err = fault.New(fault.Usage, "database %s has no publication, and peek needs one that is older than the WAL it is to read", p.server.Database).
			Hint("for changes from now on: cdc watch")
	}
	if len(p.options.Publications) == 0 {
		p.options.Publications = all
	}
	return err
}

// chooseTables refuses a name that the publications do not send, for which peek would show nothing, as if nothing waited.
func (p *peeker) chooseTables(ctx context.Context) (*TableFilter, error) {
	if len(p.options.Tables) == 0 {
		return nil, nil
	}
	var sent []pg.PublishedTable
	err := pg.Ask(ctx, func(ctx context.Context) error {
		for _, name := range p.options.Publications {
			publication, err := pg.ReadPublication(ctx, p.session.Conn, p.server.Major(), name)
			if err != nil {
				return err
			}
			if publication != nil {
				sent = append(sent, publication.Tables...)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return NewTableFilter(p.session, p.options.Tables, sent, "that is published")
}

// explain names the cause of an error. Of the publications that peek chose itself, it leaves out one that is too young, and asks for a retry.
func (p *peeker) explain(err error, chosenByPeek bool) (retry bool, _ error) {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return false, err
	case failure.Code == "0A000" && len(p.options.Publications) > 1:
		return false, fault.New(fault.Usage, "the publications cannot be read together: %w", err).Hint("choose one with --publication")
	case failure.Code != pg.UndefinedObject:
		return false, err
	}
	young := slices.IndexFunc(p.options.Publications, func(name string) bool { return strings.Contains(failure.Message, `"`+name+`"`) })
	if chosenByPeek && young >= 0 && len(p.options.Publications) > 1 {
		console.Warn(fmt.Sprintf("publication %s is younger than the WAL in slot %s, and is left out", p.options.Publications[young], p.options.Slot))
		p.options.Publications = slices.Delete(p.options.Publications, young, young+1)
		return true, nil
	}
	return false, fault.New(fault.Usage, "the publication is younger than the WAL in slot %s, and the server decodes a change only through one that existed at its time: %w", p.options.Slot, err).
		Hint("name an older one with --publication, or watch new changes: cdc peek --follow")
}

func (p *peeker) relayWarning(message string) {
	p.warnings.Once("the server warns: "+message, "a publication that is younger than the WAL shows none of the changes before it")
}

func (p *peeker) newReader(ctx context.Context) *pgoutput.Reader {
	return pgoutput.NewReader(p.catalog, func(described pgoutput.Relation, tx pg.Begin) (*pgoutput.Table, error) {
		if passes, err := p.tables.Passes(ctx, described.OID, sqldb.Name{Schema: described.Schema, Table: described.Name}); !passes {
			return pgoutput.Dropped(described), err
		}
		if err := p.catalog.CompleteKey(ctx, &described, tx.XID, nil); err != nil {
			return nil, err
		}
		return p.catalog.Table(ctx, described, nil)
	})
}
