package listen

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/internal/fault"
	"cdc/internal/pg"
)

const (
	silenceLimit = 15 * time.Second
	walPageSize  = 8192
)

// sender watches the server's end of a stream, through the session beside it.
type sender struct {
	session *pg.Session
	wire    *pg.Wire
	changes *changes

	messages, keepalives int // as of the last check
	heardAt              time.Time
	waitedAt             int // keepalives, as of when it was seen waiting for WAL; else -1
}

func watchSender(session *pg.Session, wire *pg.Wire, changes *changes) *sender {
	return &sender{session: session, wire: wire, changes: changes, heardAt: time.Now(), waitedAt: -1}
}

// check runs at every tick of a stream that ends at end, or never if that is zero. It reports whether the sender has
// sent all that it can short of end, and whether to ask it for a keepalive, without which it may not say how far it is.
func (s *sender) check(ctx context.Context, end uint64) (drained, replyWanted bool, err error) {
	quiet := s.changes.messages == s.messages
	if !quiet || s.changes.keepalives != s.keepalives {
		s.messages, s.keepalives, s.heardAt = s.changes.messages, s.changes.keepalives, time.Now()
	}
	replyWanted = quiet && (end != 0 || time.Since(s.heardAt) > statusInterval)

	// The WAL can be flushed up to a page's end inside a record, which no keepalive reaches until more is written.
	mayBeStuck := end != 0 && end%walPageSize == 0 && quiet && !s.changes.inTransaction
	silent := time.Since(s.heardAt) > silenceLimit
	if mayBeStuck && s.waitedAt >= 0 && !silent {
		return s.keepalives > s.waitedAt, replyWanted, nil
	}
	if !silent && !mayBeStuck {
		return false, replyWanted, nil
	}
	var waitsFor string
	err = pg.Ask(ctx, func(ctx context.Context) error {
		const query = `SELECT COALESCE((SELECT COALESCE(lower(wait_event), '') FROM pg_catalog.pg_stat_activity WHERE pid = $1), 'gone')`
		return s.session.QueryRow(ctx, query, pgx.QueryExecModeExec, s.wire.PID()).Scan(&waitsFor)
	})
	switch {
	case err != nil:
	case silent && (waitsFor == "gone" || strings.HasPrefix(waitsFor, "walsender")):
		// One that decodes may be silent for long; one that waits for WAL, or to write, is not being heard.
		err = fault.Transient("the stream has been silent for %s", silenceLimit)
	case silent:
		s.heardAt = time.Now()
	case waitsFor == "walsenderwaitforwal":
		s.waitedAt = s.keepalives
	}
	return false, replyWanted, err
}
