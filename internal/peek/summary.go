package peek

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/codec"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
)

const largestShown = 5

// summary is what fills a slot. Its fields are the output of --format json.
type summary struct {
	Slot                string
	Publications        []string
	From, To            string
	WalBytes            int64 // read
	UnreadWalBytes      int64 // past --max-wal
	UnpublishedWalBytes int64 // what the published row data does not account for
	Transactions        int64
	tally
	Tables              []*tableTally
	LargestTransactions []transactionTally
}

type tally struct{ Events, Bytes int64 }

func (t *tally) add(size int) { t.Events, t.Bytes = t.Events+1, t.Bytes+int64(size) }

type tableOperation struct{ Schema, Table, Operation string }

type tableTally struct {
	tableOperation
	tally
}

type transactionTally struct {
	TransactionID   uint32 `json:"TransactionId"`
	CommitLSN       string `json:"CommitLsn"`
	CommitTimestamp time.Time
	tally
}

// summarizer counts a slot's events.
type summarizer struct {
	sum    summary
	tables map[tableOperation]*tableTally
	open   tally

	// Events come in runs on one table, which spares most of them the map.
	lastTable     *codec.Table
	lastOperation codec.Operation
	last          *tableTally
}

func (p *peeker) summarize(ctx context.Context) error {
	wire, err := p.session.OpenWire(ctx, false, p.relayWarning)
	if err != nil {
		return err
	}
	defer wire.Close()
	copied, err := pgoutput.CopySlot(ctx, wire, p.options.Slot, "peek", p.options.Publications)
	if err != nil {
		return err
	}
	slot, err := copied.Read(ctx, p.session)
	if err != nil {
		return err
	}
	s := summarizer{sum: summary{Slot: p.options.Slot, Publications: p.options.Publications, LargestTransactions: []transactionTally{}}, tables: map[tableOperation]*tableTally{}}
	from, reader := slot.ConfirmedLSN, p.newReader(ctx)
	end := min(uint64(p.server.FlushLSN), uint64(from)+uint64(p.options.MaxWAL))
	if err := p.flushPast(ctx, end); err != nil {
		return err
	}
	for uint64(slot.ConfirmedLSN) < end {
		// A call is never shorter than what it reads again, so the time grows only in step with the WAL.
		span := max(pgoutput.MaxSpan, uint64(slot.ConfirmedLSN-slot.RestartLSN))
		if err := copied.Call(min(end, uint64(slot.ConfirmedLSN)+span)); err != nil {
			return err
		}
		if err := s.count(ctx, wire, reader); err != nil {
			return err
		}
		if slot, err = copied.Read(ctx, p.session); err != nil {
			return err
		}
	}
	s.finish(from, slot.ConfirmedLSN, p.server.FlushLSN)
	return s.sum.print(p.output, p.options.JSON)
}

// flushPast makes sure that the WAL is flushed to the end of a record at or after end, for which a call would wait.
// Under an open transaction the server may leave that undone for 15 seconds, but it flushes any commit in a moment.
// So peek commits a transaction that writes nothing.
func (p *peeker) flushPast(ctx context.Context, end uint64) error {
	flushed := uint64(p.server.FlushLSN)
	if !pgoutput.MayEndInRecord(flushed) || end+(1<<20) < flushed {
		return nil
	}
	return pg.Ask(ctx, func(ctx context.Context) error {
		_, err := p.session.Exec(ctx, "SELECT pg_catalog.pg_current_xact_id()")
		return err
	})
}

func (s *summarizer) count(ctx context.Context, wire *pg.Wire, reader *pgoutput.Reader) error {
	for {
		taken, err := reader.Next(wire)
		switch {
		case err != nil || taken == pgoutput.Done:
			return err
		case taken == pgoutput.Event:
			s.addEvent(&reader.Event)
		case taken == pgoutput.Commit && s.open.Events > 0:
			s.addTransaction(reader.Transaction())
		case taken == pgoutput.Idle && ctx.Err() != nil:
			return ctx.Err()
		case taken == pgoutput.Idle:
			wire.SetDeadline(time.Now().Add(pg.Tick))
		}
	}
}

func (s *summarizer) addEvent(event *codec.Event) {
	if event.Table != s.lastTable || event.Operation != s.lastOperation {
		key := tableOperation{event.Table.Schema, event.Table.Name, event.Operation.String()}
		if s.tables[key] == nil {
			s.tables[key] = &tableTally{tableOperation: key}
		}
		s.lastTable, s.lastOperation, s.last = event.Table, event.Operation, s.tables[key]
	}
	size := event.Size()
	s.sum.add(size)
	s.open.add(size)
	s.last.add(size)
}

func (s *summarizer) addTransaction(tx codec.Transaction) {
	largest := s.sum.LargestTransactions
	place := len(largest)
	for place > 0 && largest[place-1].Bytes < s.open.Bytes {
		place--
	}
	if place < largestShown {
		largest = slices.Insert(largest, place, transactionTally{tx.XID, pglogrepl.LSN(tx.CommitLSN).String(), time.UnixMicro(tx.CommittedAt).UTC(), s.open})
		s.sum.LargestTransactions = largest[:min(len(largest), largestShown)]
	}
	s.sum.Transactions, s.open = s.sum.Transactions+1, tally{}
}

func (s *summarizer) finish(from, to, walEnd pglogrepl.LSN) {
	s.sum.From, s.sum.To, s.sum.WalBytes, s.sum.UnreadWalBytes = from.String(), to.String(), int64(to-from), int64(max(walEnd, to)-to)
	s.sum.UnpublishedWalBytes = max(s.sum.WalBytes-s.sum.Bytes, 0)
	s.sum.Tables = slices.AppendSeq([]*tableTally{}, maps.Values(s.tables))
	slices.SortFunc(s.sum.Tables, func(a, b *tableTally) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Operation, b.Operation))
	})
}
