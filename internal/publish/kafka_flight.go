package publish

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/codec"
	"cdc/internal/destination"
)

// kafkaFlight is the records of one batch, from when they are handed to the client until the brokers have answered.
type kafkaFlight struct {
	records []kafkaRecord

	// These hold the flight's own copy of its batch. They are used again by a later flight.
	bytes   []byte
	values  []codec.Value
	headers []kgo.RecordHeader

	unanswered atomic.Int64
	answered   chan struct{} // closed when all records are
}

type kafkaRecord struct {
	kgo.Record
	event        destination.Event // only what names it
	acknowledged atomic.Bool
}

func (r *kafkaRecord) origin() message { return message{event: &r.event, subject: r.Topic} }

// add appends a record. With own, it shares no memory with the message's batch.
func (f *kafkaFlight) add(m *message, partition int, own bool) {
	keep := func(text []byte) []byte {
		if !own || len(text) == 0 {
			return text
		}
		f.bytes = append(f.bytes, text...)
		return f.bytes[len(f.bytes)-len(text):]
	}
	id, key := keep(m.event.ID), m.event.Key()
	firstValue, firstHeader := len(f.values), len(f.headers)
	for _, value := range key.Values {
		f.values = append(f.values, codec.Value{State: value.State, Text: keep(value.Text)})
	}
	for _, h := range m.headers {
		f.headers = append(f.headers, kgo.RecordHeader{Key: h.name, Value: keep(h.value)})
	}
	f.headers = append(f.headers, kgo.RecordHeader{Key: "EventId", Value: id})
	f.records = append(f.records, kafkaRecord{
		Record: kgo.Record{Topic: m.subject, Partition: int32(partition), Key: keep(m.key), Value: keep(m.value), Headers: f.headers[firstHeader:]},
		event: destination.Event{
			ID: id, Table: m.event.Table, Operation: m.event.Operation, KeyAfter: destination.Row{Shape: key.Shape, Values: f.values[firstValue:]},
		},
	})
}

// produce hands the records to the client, which retries by itself. The first refusal ends ctx, and so all that follows it.
func (b *kafkaBroker) produce(f *kafkaFlight) {
	b.linger()
	defer b.flushUnlessMoreComes(len(f.records))
	f.answered = make(chan struct{})
	f.unanswered.Store(int64(len(f.records)))
	for i := range f.records {
		record := &f.records[i]
		b.client.Produce(b.sending, &record.Record, func(_ *kgo.Record, err error) {
			if err != nil {
				b.stop(b.refusal(record.origin(), err))
				return
			}
			record.acknowledged.Store(true)
			if f.unanswered.Add(-1) == 0 {
				close(f.answered)
			}
		})
	}
}

// Many small requests cost the brokers several times as much as a few large ones.
const (
	maxLinger       = 100 * time.Millisecond
	lingerPerRecord = 30 * time.Microsecond
)

// flushUnlessMoreComes lets a backlog's records wait for those of the next batch. A trickle's hardly wait at all.
func (b *kafkaBroker) flushUnlessMoreComes(records int) {
	ctx, cancel := context.WithCancel(b.sending)
	flush := time.AfterFunc(time.Duration(records)*lingerPerRecord, func() { _ = b.client.Flush(ctx) }) // each record has its own answer
	b.linger = func() {
		flush.Stop()
		cancel()
	}
}

// await returns nil once every record is acknowledged.
func (b *kafkaBroker) await(f *kafkaFlight) error {
	limit := b.patience + answerTimeout
	look := time.NewTicker(time.Second)
	defer look.Stop()
	for unanswered, since := f.unanswered.Load(), time.Now(); unanswered > 0; {
		select {
		case <-f.answered:
			return nil
		case <-b.sending.Done():
			if f.unanswered.Load() == 0 {
				return nil
			}
			return context.Cause(b.sending)
		case <-look.C:
		}
		if now := f.unanswered.Load(); now < unanswered {
			unanswered, since = now, time.Now() // a slow broker is not a silent one
		}
		for i := 0; time.Since(since) >= limit && i < len(f.records); i++ {
			if !f.records[i].acknowledged.Load() {
				b.stop(f.records[i].origin().rejected(fmt.Errorf("no acknowledgement in %s", limit)).
					Hint("the batch stays pending; to wait longer for the destination, raise --retry-for"))
				break
			}
		}
	}
	return nil
}
