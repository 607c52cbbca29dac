package publish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// The most that waits for an acknowledgement at once. A server drops what it cannot queue.
const (
	maxInFlight      = 2048
	maxInFlightBytes = 8 << 20
)

// natsBroker publishes to JetStream.
//
// JetStream may lose one message and store the next, so only one message of a row is ever in flight.
// After a failure it sends again from the first message without an acknowledgement,
// and the stream drops by their ids those that it already has.
type natsBroker struct {
	conn     *nats.Conn
	stream   jetstream.JetStream
	patience time.Duration
	denied   chan error                  // the server reports a forbidden subject apart from any message
	windows  map[string]*duplicateWindow // by stream

	earlier       int // how many messages the batches before had
	messages      []message
	acknowledged  int      // how many of messages are done
	inFlight      []flight // for the messages that follow those
	inFlightBytes int
	lastOfRow     map[uint64]int // from a row's hash to the count of messages up to its latest
	identity      []byte
}

type flight struct {
	future      jetstream.PubAckFuture
	mustPrecede int // how many of messages were done before it could be sent
}

func connectNATS(to address, opts Options) (*natsBroker, error) {
	b := &natsBroker{patience: opts.RetryFor, denied: make(chan error, 1), windows: map[string]*duplicateWindow{}, lastOfRow: map[uint64]int{}}
	options := []nats.Option{
		nats.Name("cdc publish"), nats.Timeout(answerTimeout), nats.ErrorHandler(b.noteError),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.PingInterval(answerTimeout),
		nats.FlusherTimeout(answerTimeout), nats.ReconnectBufSize(-1),
	}
	switch {
	case to.user != "" && to.password != "":
		options = append(options, nats.UserInfo(to.user, to.password))
	case to.user+to.password != "":
		options = append(options, nats.Token(to.user+to.password))
	}
	if opts.Credentials != "" {
		// The client would read the file only on connecting, where a fault in it looks like the server's.
		if _, err := nats.NkeyOptionFromSeed(opts.Credentials); err != nil {
			return nil, secretFileFault("--creds", err)
		}
		options = append(options, nats.UserCredentials(opts.Credentials))
	}
	if opts.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(opts.NKey)
		if err != nil {
			return nil, secretFileFault("--nkey", err)
		}
		options = append(options, option)
	}
	if to.tls != nil {
		options = append(options, nats.Secure(to.tls))
	}
	var err error
	if b.conn, err = nats.Connect(strings.Join(to.hosts, ","), options...); err != nil {
		return nil, to.connectFault(err, errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired))
	}
	if b.stream, err = jetstream.New(b.conn, jetstream.WithPublishAsyncMaxPending(2*maxInFlight)); err != nil {
		b.conn.Close()
		return nil, err
	}
	return b, nil
}

func (b *natsBroker) close() { b.conn.Close() }

func (b *natsBroker) noteError(_ *nats.Conn, _ *nats.Subscription, err error) {
	console.Debug(err.Error())
	// Only the look-up that explains a failure uses the API, and it may well be forbidden.
	if errors.Is(err, nats.ErrPermissionViolation) && !strings.Contains(err.Error(), jetstream.DefaultAPIPrefix) {
		select {
		case b.denied <- err:
		default:
		}
	}
}

func (b *natsBroker) send(ctx context.Context, messages []message) (acknowledged func() error, err error) {
	b.earlier, b.messages, b.acknowledged = b.earlier+b.acknowledged, messages, 0
	return alreadyAcknowledged, destination.Retry(ctx, b.patience, func() error {
		err := b.sendRest(ctx)
		if err != nil {
			b.stream.CleanupPublisher()
		}
		return err
	})
}

func (b *natsBroker) sendRest(ctx context.Context) error {
	b.inFlight, b.inFlightBytes = nil, 0
	clear(b.lastOfRow)
	afterBarrier := 0
	for i, m := range b.messages {
		mustPrecede := max(afterBarrier, i-maxInFlight, b.claimRows(m, i))
		if m.concernsEveryRow {
			mustPrecede, afterBarrier = i, i+1
		}
		if i < b.acknowledged {
			continue
		}
		for b.acknowledged < mustPrecede || b.inFlightBytes > maxInFlightBytes {
			if err := b.awaitOldest(ctx); err != nil {
				return err
			}
		}
		future, err := b.publish(m, b.id(i))
		if err != nil {
			return b.explain(ctx, m, err)
		}
		b.inFlight = append(b.inFlight, flight{future, mustPrecede})
		b.inFlightBytes += len(m.value)
	}
	for len(b.inFlight) > 0 {
		if err := b.awaitOldest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// claimRows makes message i the latest for the rows that it touches, and returns how many messages must be acknowledged first.
// A message with a key touches just that.
func (b *natsBroker) claimRows(m message, i int) (mustPrecede int) {
	claim := func() {
		hash := xxhash.Sum64(b.identity)
		if last := b.lastOfRow[hash]; last <= i {
			mustPrecede = max(mustPrecede, last)
		}
		b.lastOfRow[hash] = i + 1
	}
	if m.key != nil {
		b.identity = append(append(b.identity[:0], m.subject...), m.key...)
		claim()
		return mustPrecede
	}
	rows := [...]destination.Row{m.event.KeyBefore, m.event.KeyAfter}
	if !m.event.Key().Exists() {
		rows = [...]destination.Row{m.event.Before, m.event.After}
	}
	for _, row := range rows {
		if row.Exists() {
			b.identity = row.AppendIdentity(append(b.identity[:0], m.event.Table.Name...))
			claim()
		}
	}
	return mustPrecede
}

// id is what the stream knows message i by: the EventId, and for an event's later messages also their number.
func (b *natsBroker) id(i int) string {
	event, first := b.messages[i].event, i
	for first > 0 && b.messages[first-1].event == event {
		first--
	}
	if first == i {
		return string(event.ID)
	}
	return fmt.Sprintf("%s.%d", event.ID, i-first)
}

func (b *natsBroker) publish(m message, id string) (jetstream.PubAckFuture, error) {
	headers := nats.Header{jetstream.MsgIDHeader: {id}}
	for _, h := range m.headers {
		headers.Add(h.name, string(h.value))
	}
	return b.stream.PublishMsgAsync(&nats.Msg{Subject: m.subject, Header: headers, Data: m.value})
}

func (b *natsBroker) awaitOldest(ctx context.Context) error {
	m, oldest := b.messages[b.acknowledged], b.inFlight[0]
	answer, err := b.await(ctx, m, oldest.future)
	if err != nil {
		return err
	}
	window := b.windows[answer.Stream]
	if window == nil {
		window = &duplicateWindow{}
		b.windows[answer.Stream] = window
	}
	if sequence := window.overtaken(answer, b.earlier+b.acknowledged, b.earlier+oldest.mustPrecede); sequence > 0 {
		future, err := b.publish(m, fmt.Sprintf("%s+%d", b.id(b.acknowledged), sequence))
		if err != nil {
			return b.explain(ctx, m, err)
		}
		if answer, err = b.await(ctx, m, future); err != nil {
			return err
		}
		window.lastRestored = answer.Sequence
	}
	b.acknowledged++
	b.inFlight = b.inFlight[1:]
	b.inFlightBytes -= len(m.value)
	return nil
}

func (b *natsBroker) await(ctx context.Context, m message, future jetstream.PubAckFuture) (answer *jetstream.PubAck, err error) {
	select {
	case answer = <-future.Ok():
	default: // a timer only for those who wait
		select {
		case answer = <-future.Ok():
		case err := <-future.Err():
			return nil, b.explain(ctx, m, err)
		case err := <-b.denied:
			return nil, m.rejected(err).Hint("let this user publish to the subject and subscribe to _INBOX.>")
		case <-time.After(answerTimeout):
			return nil, b.explain(ctx, m, nats.ErrTimeout)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	// Some 2.10 clusters call a message a duplicate while its first copy is only proposed, and an election may yet drop that.
	if answer.Sequence == 0 {
		return nil, fault.Transient("%w", m.rejected(errors.New("the stream knows its id but has not stored it, which may last for its duplicate window")))
	}
	return answer, nil
}

// explain tells a refusal from a failure that passes, such as an election.
func (b *natsBroker) explain(ctx context.Context, m message, err error) error {
	refusal, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return m.rejected(fmt.Errorf("its %d bytes and header are over the server's limit of %d", len(m.value), b.conn.MaxPayload())).
			Hint("raise max_payload in the server's configuration")
	case answered && refusal.Code == http.StatusBadRequest:
		return m.rejected(err).Hint("see the stream's limits: nats stream info")
	case errors.Is(err, jetstream.ErrInvalidJSAck):
		return m.rejected(err).Hint("something other than a stream answers on this subject; choose another with --subject")
	case b.conn.IsClosed():
		return m.rejected(errors.Join(err, b.conn.LastError()))
	case errors.Is(err, jetstream.ErrNoStreamResponse), errors.Is(err, nats.ErrTimeout):
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		switch _, lookUp := b.stream.StreamNameBySubject(ctx, m.subject); {
		case errors.Is(lookUp, jetstream.ErrStreamNotFound):
			return m.rejected(errors.New("no stream takes that subject")).
				Hint("nats stream add CDC --subjects %s --defaults", console.ShellWord(wildcard(m.subject)))
		case errors.Is(lookUp, nats.ErrNoResponders) && b.conn.ConnectedClusterName() == "",
			errors.Is(lookUp, jetstream.ErrJetStreamNotEnabledForAccount):
			return m.rejected(errors.New("JetStream is not enabled")).Hint("nats-server --jetstream")
		}
	}
	return fault.Transient("%w", m.rejected(err))
}

// wildcard widens a subject to those that share its first word.
func wildcard(subject string) string {
	if first, _, more := strings.Cut(subject, "."); more {
		return first + ".>"
	}
	return subject
}
