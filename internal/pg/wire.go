package pg

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// Wire is a connection for long answers. It is read a packet at a time against a deadline,
// so that its reader can do other work however long the server takes.
type Wire struct {
	Messages bool // pgoutput is to send those of pg_logical_emit_message too

	conn     *pgconn.PgConn
	deadline time.Time
	origins  []int
}

// PacketKind says what Next has read.
type PacketKind int

// The kinds of packet.
const (
	Idle      PacketKind = iota // the deadline has passed, and all that had arrived has been read
	Change                      // a message of the output plugin
	Keepalive                   // the server has sent all before LSN
	Row
	Started // replication has begun
	Done    // the command has ended
)

// Packet is valid until the next is read.
type Packet struct {
	Kind        PacketKind
	Values      [][]byte // of a Row
	Data        []byte   // of a Change
	LSN         uint64   // of a Change, its own; of a Keepalive, how far the server has sent
	ReplyWanted bool
}

// OpenWire connects to the session's server, as a WAL sender or not. warn, which may be nil, gets the server's warnings.
func (s *Session) OpenWire(ctx context.Context, replication bool, warn func(string)) (*Wire, error) {
	config := s.config.Config.Copy()
	if replication {
		config.RuntimeParams["replication"] = "database"
	}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != s.address {
			return nil, errors.New("not the server in use")
		}
		return s.config.DialFunc(ctx, network, address)
	}
	config.BuildFrontend = func(from io.Reader, to io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(&gatheringReader{from: from}, 256<<10), to)
	}
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if warn != nil && notice.SeverityUnlocalized == "WARNING" {
			warn(notice.Message)
		}
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, classify(ctx, err)
	}
	return &Wire{conn: conn}, nil
}

// Close hangs up, which also ends the wire's transaction and drops its temporary slots.
func (w *Wire) Close() { hangUp(w.conn) }

// PID is the server process at the other end.
func (w *Wire) PID() uint32 { return w.conn.PID() }

// ColumnNumbers returns, for each column of the last answer, its number in its table. It is valid until the next query.
func (w *Wire) ColumnNumbers() []int { return w.origins }

// TemporarySlotName is a name that no other slot has.
func (w *Wire) TemporarySlotName(purpose string) string {
	return temporaryPrefix(purpose) + strconv.Itoa(int(w.PID()))
}

// SetDeadline says when Next is to return Idle.
func (w *Wire) SetDeadline(deadline time.Time) {
	if !deadline.Equal(w.deadline) {
		w.deadline = deadline
		_ = w.conn.Conn().SetReadDeadline(deadline) // fails only on a closed socket, and then so does the read
	}
}

// Overdue reports whether the deadline has passed.
func (w *Wire) Overdue() bool { return !time.Now().Before(w.deadline) }

func (w *Wire) send(messages ...pgproto3.FrontendMessage) error {
	for _, message := range messages {
		w.conn.Frontend().Send(message)
	}
	_ = w.conn.Conn().SetWriteDeadline(time.Now().Add(AnswerLimit))
	return sqldb.Classify(w.conn.Frontend().Flush())
}

// Query sends SQL or a replication command. Its rows come as text.
func (w *Wire) Query(sql string) error { return w.send(&pgproto3.Query{String: sql}) }

// QueryBinary is Query with rows in binary, and not for a WAL sender.
func (w *Wire) QueryBinary(sql string) error {
	return w.send(&pgproto3.Parse{Query: sql}, &pgproto3.Bind{ResultFormatCodes: []int16{1}}, &pgproto3.Execute{}, &pgproto3.Sync{})
}

// Next reads a packet. After an error the wire is of no more use.
func (w *Wire) Next(packet *Packet) error {
	for {
		// A context with a deadline would cost more than the message.
		message, err := w.conn.ReceiveMessage(context.Background())
		if err != nil && pgconn.Timeout(err) && w.Overdue() {
			packet.Kind = Idle
			return nil
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			return packet.unwrap(message.Data)
		case *pgproto3.DataRow:
			packet.Kind, packet.Values = Row, message.Values
			return nil
		case *pgproto3.RowDescription:
			w.origins = w.origins[:0]
			for _, field := range message.Fields {
				w.origins = append(w.origins, int(field.TableAttributeNumber))
			}
		case *pgproto3.CopyBothResponse:
			packet.Kind = Started
			return nil
		case *pgproto3.ReadyForQuery:
			packet.Kind = Done
			clear(packet.Values) // or the driver keeps the last row's memory, however large, until its next row
			return nil
		case *pgproto3.CopyDone:
			return errStreamEnded
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		}
		if err != nil {
			return sqldb.Classify(err)
		}
	}
}

var errStreamEnded = fault.Transient("the server ended the stream")

func (p *Packet) unwrap(data []byte) error {
	const xlogHeader, keepaliveSize = 1 + 3*8, 1 + 2*8 + 1
	switch {
	case len(data) > xlogHeader && data[0] == pglogrepl.XLogDataByteID:
		p.Kind, p.LSN, p.Data = Change, binary.BigEndian.Uint64(data[1:]), data[xlogHeader:]
	case len(data) == keepaliveSize && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		p.Kind, p.LSN, p.ReplyWanted = Keepalive, binary.BigEndian.Uint64(data[1:]), data[keepaliveSize-1] != 0
	default:
		return fmt.Errorf("the server sent a malformed replication message of %d bytes", len(data))
	}
	return nil
}

// Await reads the answer to a command, to its end or to the start of replication. It calls row for each row,
// and idle every tenth of a second; either may be nil.
func (w *Wire) Await(ctx context.Context, row func([][]byte) error, idle func() error) error {
	var packet Packet
	for w.SetDeadline(time.Now().Add(Tick)); ; {
		err := w.Next(&packet)
		switch {
		case err != nil || packet.Kind == Done || packet.Kind == Started:
			return err
		case packet.Kind == Row && row != nil:
			err = row(packet.Values)
		case packet.Kind == Idle:
			if err = ctx.Err(); err == nil && idle != nil {
				err = idle()
			}
			w.SetDeadline(time.Now().Add(Tick))
		}
		if err != nil {
			return err
		}
	}
}

// Tick is how often a reader of a wire looks up from it.
const Tick = 100 * time.Millisecond

// Run sends a command and returns its last row. idle is as for Await.
func (w *Wire) Run(ctx context.Context, sql string, idle func() error) (last []string, err error) {
	if err := w.Query(sql); err != nil {
		return nil, err
	}
	err = w.Await(ctx, func(values [][]byte) error {
		last = last[:0]
		for _, value := range values {
			last = append(last, string(value))
		}
		return nil
	}, idle)
	return last, err
}

// PublicationNames is the value of pgoutput's option of that name.
func PublicationNames(publications ...string) string {
	quoted := make([]string, len(publications))
	for i, name := range publications {
		quoted[i] = sqldb.Postgres.Quote(name)
	}
	return strings.Join(quoted, ",")
}

// StartReplication streams the transactions that commit at or after from. A slot that is past it starts later, without a word.
func (w *Wire) StartReplication(ctx context.Context, slot string, from uint64, publications ...string) error {
	return w.startReplication(ctx, slot, from, "proto_version '1'", publications)
}

// StartReplicationInParts is StartReplication for a reader that takes large transactions in parts, before they have ended.
func (w *Wire) StartReplicationInParts(ctx context.Context, slot string, from uint64, publications ...string) error {
	return w.startReplication(ctx, slot, from, "proto_version '2', streaming 'on'", publications)
}

func (w *Wire) startReplication(ctx context.Context, slot string, from uint64, protocol string, publications []string) error {
	if w.Messages {
		protocol += ", messages 'true'"
	}
	// The replication grammar knows no escapes but a doubled quote.
	names := strings.ReplaceAll(PublicationNames(publications...), "'", "''")
	command := fmt.Sprintf(`START_REPLICATION SLOT %s LOGICAL %s (%s, publication_names '%s')`, sqldb.Postgres.Quote(slot), pglogrepl.LSN(from), protocol, names)
	err := Ask(ctx, func(ctx context.Context) error {
		_, err := w.Run(ctx, command, nil)
		return err
	})
	if code := Code(err); code == ObjectInUse || code == NotReady || code == UndefinedObject {
		return fault.Transient("%w", err) // the slot has just changed hands or state; the next attempt says how
	}
	return err
}

// SendStatus reports how far the stream has been received, and confirms the slot up to flushed. A flushed of zero
// confirms nothing, yet lets the server finish shutting down; pglogrepl would turn it into received.
func (w *Wire) SendStatus(received, flushed uint64, replyWanted bool) error {
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{received, flushed, flushed, uint64(time.Now().UnixMicro() - EpochMicros)} {
		status = binary.BigEndian.AppendUint64(status, field)
	}
	if status = append(status, 0); replyWanted {
		status[len(status)-1] = 1
	}
	return w.send(&pgproto3.CopyData{Data: status})
}

// EpochMicros is the year 2000, from which PostgreSQL counts time, in Unix microseconds.
const EpochMicros = 946_684_800_000_000

// EndReplication waits a moment for the server to take in the last status and let go of the slot.
// If it is busy sending, hanging up does the same a little later.
func (w *Wire) EndReplication() {
	w.SetDeadline(time.Now().Add(2 * Tick))
	var packet Packet
	for err := w.send(&pgproto3.CopyDone{}); err == nil || errors.Is(err, errStreamEnded); {
		if err = w.Next(&packet); err == nil && (packet.Kind == Done || packet.Kind == Idle) {
			return
		}
	}
}
