// Package publish sends each event of a batch to a broker, and prints the batch's receipt
// once the broker has acknowledged them all.
//
// A message is the event as it stands in the batch. A row's messages reach the broker in order,
// also when some are sent again.
package publish

import (
	"context"
	"io"
	"time"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// Options are the flags of cdc publish.
type Options struct {
	To          string
	Subject     string // a template
	MaxLine     int64
	RetryFor    time.Duration
	TLS         TLSOptions
	Credentials string // NATS: a file with a user's JWT and seed
	NKey        string // NATS: a file with a seed
	SASL        string // Kafka: the mechanism
	Compression string // Kafka: the codec
	MaxMessage  int64  // Kafka: the topics' limit; 0 asks the broker
}

// answerTimeout is how long a broker may take over one answer before it counts as lost.
const answerTimeout = 5 * time.Second

// message is an event and the subject or topic that it goes to.
type message struct {
	event   *destination.Event
	subject string
}

type broker interface {
	// send returns nil once every message is acknowledged.
	send(ctx context.Context, messages []message) error
	close()
}

// Run publishes the batches of input until it ends.
func Run(ctx context.Context, input io.Reader, receipts io.Writer, opts Options) error {
	to, err := parseAddress(opts)
	if err != nil {
		return err
	}
	subjects, err := parseTemplate(opts.Subject, to.kafka)
	if err != nil {
		return err
	}
	var connected broker
	if to.kafka {
		connected, err = connectKafka(ctx, to, opts)
	} else {
		connected, err = connectNATS(to, opts)
	}
	if err != nil {
		return err
	}
	defer connected.close()

	p := &publisher{broker: connected, subjects: subjects}
	return batchline.Relay(ctx, input, receipts, opts.MaxLine, func(batch *destination.Batch) error { return p.Store(ctx, batch) })
}

// publisher is a [destination.Destination] for batches whose events have their JSON.
type publisher struct {
	broker   broker
	subjects *template
	messages []message
}

func (p *publisher) Store(ctx context.Context, batch *destination.Batch) error {
	p.messages = p.messages[:0]
	for i := range batch.Events {
		event := &batch.Events[i]
		p.messages = append(p.messages, message{event, p.subjects.expand(batch.CaptureID, event.Table)})
	}
	return p.broker.send(ctx, p.messages)
}

// concernsEveryRow reports whether the message must keep its place among the changes of all its table's rows.
func (m message) concernsEveryRow() bool {
	return m.event.Operation == codec.Truncate || m.event.Operation.IsNotice()
}

// rejected is the error for a message that the broker will not take as things stand.
func (m message) rejected(cause error) *fault.Error {
	return fault.New(fault.Destination, "cannot publish %s to %s: %w", m.event, m.subject, cause)
}
