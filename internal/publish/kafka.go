package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"cdc/codec"
	"cdc/internal/destination"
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
}

func connectKafka(ctx context.Context, to address, opts Options) (*kafkaBroker, error) {
	b := &kafkaBroker{patience: opts.RetryFor, limits: &messageLimits{given: opts.MaxMessage}}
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
	var records []*kgo.Record
	var origins []message
	for _, m := range messages {
		own, err := b.records(ctx, m)
		if err != nil {
			return err
		}
		for _, record := range own {
			records, origins = append(records, record), append(origins, m)
		}
	}
	return b.produce(ctx, records, origins)
}

// produce waits for every record's answer. The client retries by itself, for as long as this waits.
func (b *kafkaBroker) produce(ctx context.Context, records []*kgo.Record, origins []message) error {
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
				return b.refusal(origins[i], err)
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

// records returns one record for each partition that holds earlier or later changes of the event's rows.
func (b *kafkaBroker) records(ctx context.Context, m message) ([]*kgo.Record, error) {
	everywhere := m.concernsEveryRow()
	var partitions int
	if !b.limits.known(m.subject) || everywhere {
		if err := destination.Retry(ctx, b.patience, func() (err error) {
			if partitions, err = b.countPartitions(ctx, m); err != nil {
				return err
			}
			return b.limits.learn(ctx, b.client, m)
		}); err != nil {
			return nil, err
		}
	}
	var records []*kgo.Record
	add := func(key destination.Row, partition int) {
		records = append(records, &kgo.Record{
			Topic: m.subject, Partition: int32(partition), Key: recordKey(m.event.Table, key), Value: m.event.JSON,
			Headers: []kgo.RecordHeader{{Key: "EventId", Value: m.event.ID}},
		})
	}
	switch {
	case everywhere:
		for partition := range partitions {
			add(destination.Row{}, partition)
		}
	case m.event.ChangesKey():
		add(m.event.KeyBefore, byKey)
		add(m.event.KeyAfter, byKey)
	default:
		add(m.event.Key(), byKey)
	}
	for _, record := range records {
		if err := b.limits.check(m, record); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// recordKey is the row's key as a JSON object of texts, or the table's name as a JSON string where there is none.
func recordKey(table *destination.Table, key destination.Row) []byte {
	if !key.Exists() {
		return appendString(nil, table.String())
	}
	object := []byte{'{'}
	for i, value := range key.Values {
		object = append(appendString(object, key.Shape.Columns[i].Name), ':')
		if value.State == codec.Present {
			object = append(appendString(object, string(value.Text)), ',')
		} else {
			object = append(object, "null,"...)
		}
	}
	object[len(object)-1] = '}'
	return object
}

func appendString(dst []byte, text string) []byte {
	quoted, _ := json.MarshalWithOption(text, json.DisableHTMLEscape()) // a string always encodes
	return append(dst, quoted...)
}

// countPartitions asks for a topic's number of partitions. It never creates the topic.
func (b *kafkaBroker) countPartitions(ctx context.Context, m message) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &m.subject}}
	metadata, err := request.RequestWith(ctx, b.client)
	if err != nil || len(metadata.Topics) != 1 {
		return 0, fault.Transient("%w", m.rejected(cmp.Or(err, error(kerr.UnknownServerError))))
	}
	switch err := kerr.ErrorForCode(metadata.Topics[0].ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return 0, m.rejected(errors.New("there is no such topic")).Hint("kafka-topics.sh --bootstrap-server HOST --create --topic %s", m.subject)
	case kerr.IsRetriable(err):
		return 0, fault.Transient("%w", m.rejected(err))
	case err != nil:
		return 0, m.rejected(err)
	}
	return len(metadata.Topics[0].Partitions), nil
}
