package pgoutput

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc/internal/fault"
	"cdc/internal/pg"
)

const silenceLimit = 15 * time.Second

// Sender watches the server's end of a stream, through the session beside it.
type Sender struct {
	session *pg.Session
	wire    *pg.Wire
	reader  *Reader

	messages, keepalives int // as of the last check
	heardAt              time.Time
	waitedAt             int // keepalives, as of when it was seen waiting for WAL; else -1
}

// WatchSender begins to watch the stream that the reader takes from the wire.
func WatchSender(session *pg.Session, wire *pg.Wire, reader *Reader) *Sender {
	return &Sender{session: session, wire: wire, reader: reader, heardAt: time.Now(), waitedAt: -1}
}

// Check runs at every tick of a stream that ends at end, or never if that is zero. It reports whether the sender has
// sent all that it can short of end, and whether to ask it for a keepalive, without which it may not say how far it is.
func (s *Sender) Check(ctx context.Context, end uint64) (drained, replyWanted bool, err error) {
	quiet := s.reader.Messages == s.messages
	if !quiet || s.reader.keepalives != s.keepalives {
		s.messages, s.keepalives, s.heardAt = s.reader.Messages, s.reader.keepalives, time.Now()
	}
	replyWanted = quiet && (end != 0 || time.Since(s.heardAt) > time.Second)

	// No keepalive reaches an end that lies inside a record, until more is written.
	mayBeStuck := end != 0 && MayEndInRecord(end) && quiet && !s.reader.InTransaction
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
