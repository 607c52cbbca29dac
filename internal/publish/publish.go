// Package publish sends each event of a batch to a broker, and prints the batch's receipt
// once the broker has acknowledged them all.
//
// A composer makes the messages of an event; the default is the event as it stands in the batch.
// A row's messages reach the broker in order, also when some are sent again.
package publish

import (
	"cmp"
	"context"
	"io"
	"time"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/buffer"
	"cdc/internal/destination"
	"cdc/internal/format"
)

// Options are the flags of cdc publish.
type Options struct {
	To          string
	Subject     string // a template
	Outboxes    []string
	NotOutboxes []string // tables that only look like one
	MaxLine     int64
	RetryFor    time.Duration
	TLS         TLSOptions
	Credentials string // NATS: a file with a user's JWT and seed
	NKey        string // NATS: a file with a seed
	SASL        string // Kafka: the mechanism
	Compression string // Kafka: the codec
	MaxMessage  int64  // Kafka: the topics' limit; 0 asks the broker
	Topics      TopicOptions

	Format        codec.Format // of the messages; empty for events as a batch has them
	FormatOptions []string
	Dir           string // of the captures, for a format that reads their journals
}

const heapLimit = 80 << 20

// answerTimeout is how long a broker may take over one answer before it counts as lost.
const answerTimeout = 5 * time.Second

type broker interface {
	// send is done with the messages' memory when it returns; acknowledged then returns nil once the broker has them all.
	send(ctx context.Context, messages []message) (acknowledged func() error, err error)
	close()
}

func alreadyAcknowledged() error { return nil }

// Run publishes the batches of input until it ends.
func Run(ctx context.Context, input io.Reader, receipts io.Writer, opts Options) error {
	buffer.LimitHeap(heapLimit)
	to, err := parseAddress(opts)
	if err != nil {
		return err
	}
	chosen, err := chooseComposer(opts, to.kafka)
	if err != nil {
		return err
	}
	newTopic, err := opts.Topics.model(to.kafka)
	if err != nil {
		return err
	}
	var connected broker
	if to.kafka {
		connected, err = connectKafka(ctx, to, newTopic, opts)
	} else {
		connected, err = connectNATS(to, opts)
	}
	if err != nil {
		return err
	}
	defer connected.close()

	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := &publisher{broker: connected, composer: chosen, receipts: printReceipts(receipts, stop)}
	err = batchline.Relay(reading, input, io.Discard, opts.MaxLine, func(batch *destination.Batch) error { return p.send(reading, batch) })
	return cmp.Or(p.receipts.finish(), err) // an earlier batch's fault comes first
}

func chooseComposer(opts Options, kafka bool) (composer, error) {
	options := format.ParseOptions(cmp.Or(opts.Format, codec.Batch), opts.FormatOptions)
	outbox := readOutboxSettings(options, opts, kafka)
	others, err := composerOfFormat(options, opts, kafka)
	return withOutbox(others, outbox), err
}

func composerOfFormat(options *format.Options, opts Options, kafka bool) (composer, error) {
	if opts.Format == format.Debezium {
		return newDebezium(options, opts)
	}
	if err := options.Err(); err != nil {
		return nil, err
	}
	subjects, err := parseTemplate(opts.Subject, kafka)
	if err != nil {
		return nil, err
	}
	return verbatim{subjects: subjects, keyed: kafka}, nil
}

// publisher sends batches whose events have their JSON.
type publisher struct {
	broker   broker
	composer composer
	receipts *receiptQueue
	messages []message
}

func (p *publisher) send(ctx context.Context, batch *destination.Batch) error {
	if err := p.composer.begin(batch); err != nil {
		return err
	}
	p.messages = p.messages[:0]
	for i := range batch.Events {
		var err error
		if p.messages, err = p.composer.compose(p.messages, batch, &batch.Events[i]); err != nil {
			return err
		}
	}
	acknowledged, err := p.broker.send(ctx, p.messages)
	if err != nil {
		return err
	}
	return p.receipts.add(batch.Receipt, acknowledged)
}
