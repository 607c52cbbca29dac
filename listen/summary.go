package listen

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc/codec"
	"cdc/internal/pg"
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
	summary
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
	copied, err := copySlot(ctx, wire, p.Slot, "peek", p.Publications)
	if err != nil {
		return err
	}
	slot, err := copied.read(ctx, p.session)
	if err != nil {
		return err
	}
	s := summarizer{summary: summary{Slot: p.Slot, Publications: p.Publications, LargestTransactions: []transactionTally{}}, tables: map[tableOperation]*tableTally{}}
	from, changes := slot.ConfirmedLSN, p.newChanges(ctx)
	end := min(uint64(p.server.FlushLSN), uint64(from)+uint64(p.MaxWAL))
	for uint64(slot.ConfirmedLSN) < end {
		// A call is never shorter than what it reads again, so the time grows only in step with the WAL.
		span := max(maxSpan, uint64(slot.ConfirmedLSN-slot.RestartLSN))
		if err := copied.call(min(end, uint64(slot.ConfirmedLSN)+span)); err != nil {
			return err
		}
		if err := s.count(ctx, wire, changes); err != nil {
			return err
		}
		if slot, err = copied.read(ctx, p.session); err != nil {
			return err
		}
	}
	s.finish(from, slot.ConfirmedLSN, p.server.FlushLSN)
	return s.print(p.output, p.JSON)
}

func (s *summarizer) count(ctx context.Context, wire *pg.Wire, changes *changes) error {
	for {
		taken, err := changes.next(wire)
		switch {
		case err != nil || taken == stepDone:
			return err
		case taken == stepEvent:
			s.addEvent(&changes.event)
		case taken == stepCommit && s.open.Events > 0:
			s.addTransaction(changes.transaction())
		case taken == stepIdle && ctx.Err() != nil:
			return ctx.Err()
		case taken == stepIdle:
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
	s.add(size)
	s.open.add(size)
	s.last.add(size)
}

func (s *summarizer) addTransaction(tx codec.Transaction) {
	largest := s.LargestTransactions
	place := len(largest)
	for place > 0 && largest[place-1].Bytes < s.open.Bytes {
		place--
	}
	if place < largestShown {
		largest = slices.Insert(largest, place, transactionTally{tx.XID, pglogrepl.LSN(tx.CommitLSN).String(), time.UnixMicro(tx.CommittedAt).UTC(), s.open})
		s.LargestTransactions = largest[:min(len(largest), largestShown)]
	}
	s.Transactions, s.open = s.Transactions+1, tally{}
}

func (s *summarizer) finish(from, to, walEnd pglogrepl.LSN) {
	s.From, s.To, s.WalBytes, s.UnreadWalBytes = from.String(), to.String(), int64(to-from), int64(max(walEnd, to)-to)
	s.UnpublishedWalBytes = max(s.WalBytes-s.Bytes, 0)
	s.Tables = slices.AppendSeq([]*tableTally{}, maps.Values(s.tables))
	slices.SortFunc(s.Tables, func(a, b *tableTally) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Operation, b.Operation))
	})
}
