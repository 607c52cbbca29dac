package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pglogrepl"

	"cdc/internal/capture"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
	"cdc/journal"
)

// The values of WalStatus for a slot whose changes are gone. The others are the server's own.
const (
	WalLost    = "lost"
	WalMissing = "missing"
)

// SlotFigures describe a replication slot. With WalMissing the rest is empty.
type SlotFigures struct {
	WalStatus                                string
	Confirmed                                string
	LagBytes, RetainedWalBytes, SafeWalBytes *int64
	Failover                                 *pg.Failover
}

type postgresLog struct{}

func (postgresLog) spell(head journal.Head) string { return spellLSN(pglogrepl.LSN(head.Position.LSN)) }

func spellLSN(lsn pglogrepl.LSN) string {
	if lsn == 0 {
		return ""
	}
	return lsn.String()
}

func (postgresLog) confirm(ctx context.Context, dsn sqldb.DSN, config capture.Config, head journal.Head, to uint64) error {
	anchor, err := pg.NewAnchor(config.Settings.Slot, config.Settings.Publication, head.Position.LSN, head.Mark)
	if err != nil {
		return err
	}
	_, err = pg.Confirm(ctx, dsn, config.Source, anchor, to)
	return err
}

// measure refuses the figures of another server, where a slot of the same name would be someone else's.
func (postgresLog) measure(ctx context.Context, survey *Survey, dsn sqldb.DSN, config capture.Config, _ journal.Head) (Figures, error) {
	said, err := survey.slots.ask(ctx, dsn)
	switch {
	case err != nil:
		return Figures{}, err
	case said.server.SystemID != config.Source.ID:
		return Figures{}, fmt.Errorf("another server answers: %s, where the capture is bound to %s", said.server.SystemID, config.Source.ID)
	case said.server.InRecovery && !config.OnStandby:
		return Figures{}, errors.New("the server that answers is a standby")
	}
	i := slices.IndexFunc(said.slots, func(slot pg.Slot) bool {
		return slot.Name == config.Settings.Slot && slot.Database == config.Source.Database
	})
	if i < 0 {
		return Figures{Slot: &SlotFigures{WalStatus: WalMissing}}, nil
	}
	slot := &said.slots[i]
	figures := &SlotFigures{
		WalStatus: slot.WalStatus, Confirmed: spellLSN(slot.ConfirmedLSN),
		LagBytes: &slot.LagBytes, RetainedWalBytes: &slot.RetainedWalBytes, SafeWalBytes: slot.SafeWalBytes,
		Failover: new(said.server.JudgeFailover(slot)),
	}
	if slot.Invalidated {
		figures.WalStatus = WalLost
	}
	return Figures{Slot: figures}, nil
}

// slotAnswers holds, for each DSN, the one question that all its captures share.
type slotAnswers struct{ questions sync.Map }

type slotAnswer struct {
	server pg.Server
	slots  []pg.Slot
}

func (a *slotAnswers) ask(ctx context.Context, dsn sqldb.DSN) (slotAnswer, error) {
	question, _ := a.questions.LoadOrStore(dsn, sync.OnceValues(func() (slotAnswer, error) { return readSlots(ctx, dsn) }))
	return question.(func() (slotAnswer, error))()
}

func readSlots(ctx context.Context, dsn sqldb.DSN) (said slotAnswer, err error) {
	session, err := pg.Connect(ctx, dsn)
	if err != nil {
		return said, err
	}
	defer session.End()
	if said.server, err = pg.ReadServer(ctx, session.Conn); err != nil {
		return said, err
	}
	said.slots, err = pg.ReadSlots(ctx, session.Conn)
	return said, err
}
