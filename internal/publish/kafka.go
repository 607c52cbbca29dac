package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
}

func connectKafka(ctx context.Context, to address, newTopic *kmsg.CreateTopicsRequestTopic, opts Options) (*kafkaBroker, error) {
	b := &kafkaBroker{patience: opts.RetryFor, newTopic: newTopic, limits: &messageLimits{given: opts.MaxMessage}}
	options := []kgo.Opt{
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

func (b *kafkaBroker) send(ctx context.Context, messages []message) error {
	// Every record is checked before any is sent, so that none overtakes one that cannot go.
	records := make([]*kgo.Record, 0, len(messages))
	origins := make([]*message, 0, len(messages))
	for i := range messages {
		var err error
		if records, err = b.appendRecords(ctx, records, messages[i]); err != nil {
			return err
		}
		for len(origins) < len(records) {
			origins = append(origins, &messages[i])
		}
	}
	return b.produce(ctx, records, origins)
}

// produce waits for every record's answer. The client retries by itself, for as long as this waits.
func (b *kafkaBroker) produce(ctx context.Context, records []*kgo.Record, origins []*message) error {
	interrupted := ctx.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make([]chan error, len(records))
	for i := range answers {
		answers[i] = make(chan error, 1)
	}
	go func() {
		for i, record := range records {
			b.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
				if answers[i] <- err; err != nil {
					cancel()
				}
			})
		}
		_ = b.client.Flush(ctx) // the answers tell how it went
	}()

	silence := time.NewTimer(b.patience + answerTimeout)
	defer silence.Stop()
	var canceled error
	for i, answer := range answers {
		select {
		case err := <-answer:
			if errors.Is(err, context.Canceled) {
				canceled = err // a later answer may hold the cause
			} else if err != nil {
				return b.refusal(*origins[i], err)
			}
			silence.Reset(b.patience + answerTimeout) // a slow broker is not a silent one
		case <-interrupted:
			return ctx.Err()
		case <-silence.C:
			return origins[i].rejected(fmt.Errorf("no acknowledgement in %s", b.patience+answerTimeout)).
				Hint("the batch stays pending; to wait longer for the destination, raise --retry-for")
		}
	}
	return canceled
}

// refusal explains the broker's answer to a record.
func (b *kafkaBroker) refusal(m message, answer error) error {
	if errors.Is(answer, kerr.MessageTooLarge) {
		return b.limits.overestimated(m, answer)
	}
	return m.rejected(answer)
}

// appendRecords appends one record for each partition that the message goes to.
func (b *kafkaBroker) appendRecords(ctx context.Context, dst []*kgo.Record, m message) ([]*kgo.Record, error) {
	var partitions int
	if !b.limits.known(m.subject) || m.concernsEveryRow {
		var err error
		if partitions, err = b.prepareTopic(ctx, m); err != nil {
			return nil, err
		}
	}
	if err := b.limits.check(m); err != nil {
		return nil, err
	}
	headers := make([]kgo.RecordHeader, 0, len(m.headers)+1)
	for _, h := range m.headers {
		headers = append(headers, kgo.RecordHeader{Key: h.name, Value: h.value})
	}
	headers = append(headers, kgo.RecordHeader{Key: "EventId", Value: m.event.ID})
	add := func(partition int) {
		dst = append(dst, &kgo.Record{Topic: m.subject, Partition: int32(partition), Key: m.key, Value: m.value, Headers: headers})
	}
	switch {
	case m.concernsEveryRow:
		for partition := range partitions {
			add(partition)
		}
	case m.key == nil:
		add(0) // spread over the partitions, they would lose their order
	default:
		add(byKey)
	}
	return dst, nil
}
