package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"cdc/internal/capture"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// sourcePatience bounds the wait for all sources together.
const sourcePatience = 2 * time.Second

// walMissing is the WalStatus of a slot that no longer exists.
const walMissing = "missing"

// sourceReport holds the figures of a listener's slot. All are null for a poll.
type sourceReport struct {
	LastFeedbackPosition    *string
	SourceConfirmedPosition *string
	SourceMetricsAt         *time.Time
	LagBytes                *int64
	RetainedWalBytes        *int64
	SafeWalBytes            *int64
	WalStatus               *string
	Error                   *string `json:",omitempty"` // why the source was asked in vain

	answered bool // the figures come from the source, not from the latest run
}

func rememberedSource(slot *capture.SlotReport) sourceReport {
	if slot == nil {
		return sourceReport{}
	}
	return sourceReport{
		LastFeedbackPosition: nullable(slot.LastFeedbackPosition), SourceConfirmedPosition: nullable(slot.SourceConfirmedPosition),
		SourceMetricsAt: nullable(slot.SourceMetricsAt), LagBytes: &slot.LagBytes, RetainedWalBytes: &slot.RetainedWalBytes,
		SafeWalBytes: slot.SafeWalBytes, WalStatus: nullable(slot.WalStatus),
	}
}

func (s *sourceReport) slotIsGone() bool {
	return s.WalStatus != nil && (*s.WalStatus == "lost" || *s.WalStatus == walMissing)
}

// answer is what a server said of its slots.
type answer struct {
	server pg.Server
	slots  []pg.Slot
	at     time.Time
}

// askSources refreshes every listener's figures, over one connection for each DSN.
// A source that does not answer leaves those of the latest run, and the reason.
func askSources(ctx context.Context, reports []*captureReport, givenDSN string) error {
	reports = slices.DeleteFunc(slices.Clone(reports), func(r *captureReport) bool { return !r.listens() })
	if len(reports) == 0 {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	questions := map[string]func() (answer, error){}
	question := func(dsn string) func() (answer, error) {
		if questions[dsn] == nil {
			questions[dsn] = sync.OnceValues(func() (answer, error) { return ask(limited, dsn) })
		}
		return questions[dsn]
	}
	if givenDSN != "" {
		if _, err := sqldb.ParseDSN("", givenDSN); err != nil {
			return err
		}
	}
	var asking sync.WaitGroup
	for _, report := range reports {
		choices := []func() (answer, error){question(report.config.DSN)}
		if givenDSN != "" {
			choices = slices.Insert(choices, 0, question(givenDSN))
		}
		asking.Go(func() {
			for _, choice := range choices {
				said, err := choice()
				if err == nil {
					err = report.take(said)
				}
				if err == nil {
					return
				}
				report.Source.Error = new(err.Error())
			}
		})
	}
	asking.Wait()
	return ctx.Err()
}

func ask(ctx context.Context, text string) (said answer, err error) {
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("the source did not answer within %s", sourcePatience)
		}
	}()
	dsn, err := sqldb.ParseDSN("", text)
	if err != nil {
		return said, err
	}
	conn, err := dsn.ConnectPostgres(ctx)
	if err != nil {
		return said, err
	}
	defer func() { _ = conn.Close(ctx) }()
	if said.server, err = pg.ReadServer(ctx, conn); err != nil {
		return said, err
	}
	said.slots, err = pg.ReadSlots(ctx, conn)
	said.at = time.Now().UTC().Truncate(time.Microsecond)
	return said, err
}

// take refuses the figures of another server, where a slot of the same name would be someone else's.
func (r *captureReport) take(said answer) error {
	if said.server.SystemID != r.SourceID {
		return fmt.Errorf("another server answers: %s, where the capture is bound to %s", said.server.SystemID, r.SourceID)
	}
	if said.server.InRecovery {
		return errors.New("the server that answers is a standby")
	}
	source := sourceReport{LastFeedbackPosition: r.Source.LastFeedbackPosition, SourceMetricsAt: &said.at, WalStatus: new(walMissing), answered: true}
	if i := slices.IndexFunc(said.slots, func(slot pg.Slot) bool { return slot.Name == r.Settings.Slot && slot.Database == r.Database }); i >= 0 {
		slot := &said.slots[i]
		source.SourceConfirmedPosition, source.WalStatus = position(slot.ConfirmedLSN), nullable(slot.WalStatus)
		source.LagBytes, source.RetainedWalBytes, source.SafeWalBytes = &slot.LagBytes, &slot.RetainedWalBytes, slot.SafeWalBytes
		if slot.Invalidated {
			source.WalStatus = new("lost")
		}
	}
	r.Source = source
	return nil
}
