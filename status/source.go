package status

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
	"cdc/internal/upstream"
)

// sourcePatience bounds the wait for all sources together.
const sourcePatience = 2 * time.Second

// sourceReport holds the figures of a listener's place in the source's log. All are null for a poll.
type sourceReport struct {
	LastFeedbackPosition    *string
	SourceConfirmedPosition *string
	SourceMetricsAt         *time.Time
	LagBytes                *int64
	RetainedWalBytes        *int64
	SafeWalBytes            *int64
	WalStatus               *string
	Failover                *pg.Failover  `json:",omitempty"` // only from the server itself
	Binlog                  *binlogReport `json:",omitempty"`
	Error                   *string       `json:",omitempty"` // why the source was asked in vain

	answered bool // the figures come from the source, not from the latest run
}

// binlogReport holds the figures of a capture of MySQL or MariaDB. They come only from the server itself.
type binlogReport struct {
	ServerPosition  string
	LagTransactions int64
	LagSeconds      int64
	PurgeInSeconds  *int64
	Lost            *string
}

// nearsPurge holds once more than half of the log's lifetime has passed unread.
func (b *binlogReport) nearsPurge() bool {
	return b != nil && b.PurgeInSeconds != nil && *b.PurgeInSeconds < b.LagSeconds
}

func rememberedSource(slot *capture.SlotReport) sourceReport {
	if slot == nil {
		return sourceReport{}
	}
	return sourceReport{
		LastFeedbackPosition: console.NullIfZero(slot.LastFeedbackPosition), SourceConfirmedPosition: console.NullIfZero(slot.SourceConfirmedPosition),
		SourceMetricsAt: console.NullIfZero(slot.SourceMetricsAt), LagBytes: &slot.LagBytes, RetainedWalBytes: &slot.RetainedWalBytes,
		SafeWalBytes: slot.SafeWalBytes, WalStatus: console.NullIfZero(slot.WalStatus),
	}
}

// take replaces the latest run's figures with the source's own.
func (s *sourceReport) take(figures upstream.Figures) {
	*s = sourceReport{LastFeedbackPosition: s.LastFeedbackPosition, SourceMetricsAt: &figures.At, answered: true}
	if slot := figures.Slot; slot != nil {
		s.SourceConfirmedPosition, s.WalStatus = console.NullIfZero(slot.Confirmed), console.NullIfZero(slot.WalStatus)
		s.LagBytes, s.RetainedWalBytes, s.SafeWalBytes = slot.LagBytes, slot.RetainedWalBytes, slot.SafeWalBytes
		s.Failover = slot.Failover
	}
	if log := figures.Binlog; log != nil {
		s.Binlog = &binlogReport{ServerPosition: log.ServerPosition, LagTransactions: log.LagTransactions, LagSeconds: int64(log.Lag.Seconds()), Lost: console.NullIfZero(log.Lost)}
		if log.PurgeIn != nil {
			s.Binlog.PurgeInSeconds = new(int64(log.PurgeIn.Seconds()))
		}
	}
}

func seconds(count int64) time.Duration { return time.Duration(count) * time.Second }

func (s *sourceReport) slotIsGone() bool {
	return s.WalStatus != nil && (*s.WalStatus == upstream.WalLost || *s.WalStatus == upstream.WalMissing)
}

// askSources refreshes every listener's figures. A source that does not answer leaves those of the latest run, and the reason.
func askSources(ctx context.Context, reports []*captureReport, givenDSN string) error {
	reports = slices.DeleteFunc(slices.Clone(reports), func(r *captureReport) bool { return !upstream.HasLog(r.config) })
	if len(reports) == 0 {
		return nil
	}
	var givenFirst []string
	if givenDSN != "" {
		if _, err := sqldb.ParseDSN("", givenDSN); err != nil {
			return err
		}
		givenFirst = []string{givenDSN}
	}
	limited, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	var survey upstream.Survey
	var asking sync.WaitGroup
	for _, report := range reports {
		asking.Go(func() { report.measure(limited, &survey, slices.Concat(givenFirst, []string{report.config.DSN})) })
	}
	asking.Wait()
	return ctx.Err()
}

// measure takes the figures from the first DSN that leads to the capture's source.
func (r *captureReport) measure(ctx context.Context, survey *upstream.Survey, dsns []string) {
	for _, dsn := range dsns {
		figures, err := survey.Measure(ctx, dsn, r.config, r.head)
		if err == nil {
			r.Source.take(figures)
			return
		}
		if ctx.Err() != nil {
			err = fmt.Errorf("the source did not answer within %s", sourcePatience)
		}
		r.Source.Error = new(err.Error())
	}
}
