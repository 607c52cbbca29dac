package publish

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"cdc/internal/fault"
)

// byKey, as a record's partition, leaves the choice to its key.
const byKey = -1

// compressions are the choices of --compression.
var compressions = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// kafkaBroker publishes through an idempotent producer, which keeps a partition in order through its retries.
type kafkaBroker struct {
	client   *kgo.Client
	patience time.Duration
	limits   *messageLimits
	newTopic *kmsg.CreateTopicsRequestTopic // nil unless missing topics are created

	sending context.Context // it ends at the first record that is not acknowledged
	stop    context.CancelCauseFunc
	spare   chan *kafkaFlight  // that have landed
	linger  context.CancelFunc // undoes the last flushUnlessMoreComes
}

func connectKafka(ctx context.Context, to address, newTopic *kmsg.CreateTopicsRequestTopic, opts Options) (*kafkaBroker, error) {
	b := &kafkaBroker{patience: opts.RetryFor, newTopic: newTopic, limits: &messageLimits{given: opts.MaxMessage}, linger: func() {}}
	b.sending, b.stop = context.WithCancelCause(ctx)
	b.spare = make(chan *kafkaFlight, batchesInFlight+2) // with the one that is sent and the one that is awaited
	options := []kgo.Opt{
		kgo.MaxBufferedRecords(math.MaxInt32), // the batches in flight bound what is buffered
		kgo.ProducerLinger(maxLinger),
		kgo.SeedBrokers(to.hosts...), kgo.ClientID("cdc"), kgo.DialTimeout(answerTimeout), kgo.DisableClientMetrics(),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.StopProducerOnDataLossDetected(), kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(partitioner)), kgo.ProducerBatchMaxBytesFn(b.limits.batchBytes),
		kgo.ProducerBatchCompression(compressions[cmp.Or(opts.Compression, "snappy")], kgo.NoCompression()),
	}
	if to.tls != nil {
		options = append(options, kgo.DialTLSConfig(to.tls))
	}
	if to.user != "" {
		options = append(options, kgo.SASL(mechanism(opts.SASL, to)))
	} else if opts.SASL != "" {
		return nil, fault.New(fault.Usage, "--sasl needs a user").Hint("--to kafka://USER@%s, with the password in %s", to.hosts[0], passwordVariable)
	}
	var err error
	if b.client, err = kgo.NewClient(options...); err != nil {
		return nil, fault.New(fault.Usage, "--to: %w", err)
	}
	if err := b.client.Ping(ctx); err != nil {
		b.client.Close()
		// Some brokers answer a wrong password by hanging up.
		refused := errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.UnsupportedSaslMechanism) || to.user != "" && errors.Is(err, io.EOF)
		return nil, to.connectFault(err, refused)
	}
	return b, nil
}

func mechanism(name string, to address) sasl.Mechanism {
	switch name {
	case "scram-sha-256":
		return scram.Auth{User: to.user, Pass: to.password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: to.user, Pass: to.password}.AsSha512Mechanism()
	}
	return plain.Auth{User: to.user, Pass: to.password}.AsMechanism()
}

// partitioner hashes keys as Kafka's Java client does.
func partitioner(topic string) func(*kgo.Record, int) int {
	hash := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(record *kgo.Record, partitions int) int {
		if record.Partition != byKey {
			return int(record.Partition)
		}
		return hash.Partition(record, partitions)
	}
}

func (b *kafkaBroker) close() { b.client.Close() }

// maxCopied is the size up to which a batch is copied, so that the next can be sent before it is acknowledged.
const maxCopied = 4 << 20

func (b *kafkaBroker) send(ctx context.Context, messages []message) (acknowledged func() error, err error) {
	size := 0
	for _, m := range messages {
		size += m.size()
	}
	flight, own := new(kafkaFlight), size <= maxCopied
	select {
	case flight = <-b.spare:
	default:
	}
	// Every record is checked before any is sent, so that none overtakes one that cannot go.
	for i := range messages {
		from, to, err := b.partitionsOf(ctx, messages[i])
		if err != nil {
			return nil, err
		}
		for partition := from; partition <= to; partition++ {
			flight.add(&messages[i], partition, own)
		}
	}
	if b.sending.Err() != nil {
		return nil, context.Cause(b.sending)
	}
	b.produce(flight)
	if !own {
		return alreadyAcknowledged, b.await(flight)
	}
	return func() error {
		if err := b.await(flight); err != nil {
			return err
		}
		b.spare <- &kafkaFlight{records: flight.records[:0], bytes: flight.bytes[:0], values: flight.values[:0], headers: flight.headers[:0]}
		return nil
	}, nil
}

// refusal explains the broker's answer to a record.
func (b *kafkaBroker) refusal(m message, answer error) error {
	if errors.Is(answer, kerr.MessageTooLarge) {
		return b.limits.overestimated(m, answer)
	}
	return m.rejected(answer)
}

// partitionsOf checks a message, and returns the first and the last partition that it goes to.
func (b *kafkaBroker) partitionsOf(ctx context.Context, m message) (first, last int, err error) {
	var partitions int
	if !b.limits.known(m.subject) || m.concernsEveryRow {
		if partitions, err = b.prepareTopic(ctx, m); err != nil {
			return 0, 0, err
		}
	}
	switch err := b.limits.check(m); {
	case err != nil:
		return 0, 0, err
	case m.concernsEveryRow:
		return 0, partitions - 1, nil
	case m.key == nil:
		return 0, 0, nil // spread over the partitions, they would lose their order
	}
	return byKey, byKey, nil
}
