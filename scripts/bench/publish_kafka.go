package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/dbtest"
)

func (b *bench) publishKafka() {
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	cluster := must(dbtest.StartKafka())
	b.atExit(cluster.Close)
	defer cluster.Close()
	seeds := kgo.SeedBrokers(strings.Split(cluster.Brokers(), ",")...)
	client := must(kgo.NewClient(seeds))
	defer client.Close()

	topics := 0
	intoNewTopic := func(run func(topic string) sample) trial {
		return func() sample {
			topics++
			topic := fmt.Sprint("bench", topics)
			request := kmsg.NewPtrCreateTopicsRequest()
			request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}}
			check(kerr.ErrorForCode(must(request.RequestWith(context.Background(), client)).Topics[0].ErrorCode))
			time.Sleep(time.Second) // until every broker leads its partitions
			measured := run(topic)
			if stored := b.topicLength(cluster.Brokers(), topic); stored != rows {
				failf("the topic has %d messages, want %d", stored, rows)
			}
			return measured
		}
	}
	pipe := intoNewTopic(func(topic string) sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		return b.shell("%s --once | cdc publish --to kafka://%s --topic %s | cdc ack", s.listen(), cluster.Brokers(), topic)
	})
	pipe() // the brokers compile their code meanwhile
	samples := firstRecords(seeds, "bench1", min(rows, 10_000))
	took := b.inTurns(pipe, intoNewTopic(func(topic string) sample { return produceBare(seeds, topic, samples, rows) }))
	name := fmt.Sprintf("%s messages of %d bytes, to three brokers", formatCount(rows), len(samples[0].Value))
	reportFaster(name, took[0].took, peer{"a bare producer", took[1].took}, 0.7)
	reportMemory("peak memory of the pipe", took[0].peak, pipeMemory)
}

// topicLength sums the partitions' ends, which kcat prints last on each line.
func (b *bench) topicLength(brokers, topic string) (length int) {
	args := []string{"-Q", "-b", brokers}
	for partition := range dbtest.KafkaPartitions {
		args = append(args, "-t", fmt.Sprintf("%s:%d:-1", topic, partition))
	}
	for line := range strings.SplitSeq(b.output(must(dbtest.SystemProgram("kcat", "kcat")), args...), "\n") {
		length += must(strconv.Atoi(line[strings.LastIndexByte(line, ' ')+1:]))
	}
	return length
}

func firstRecords(seeds kgo.Opt, topic string, count int) (records []*kgo.Record) {
	client := must(kgo.NewClient(seeds, kgo.ConsumeTopics(topic)))
	defer client.Close()
	for len(records) < count {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records[:count]
}

// produceBare sends cdc's own messages round and round, so that they compress alike, as fast as the client library allows.
// Its defaults are those of cdc publish: idempotent, all replicas, snappy.
func produceBare(seeds kgo.Opt, topic string, samples []*kgo.Record, count int) sample {
	ctx, start := context.Background(), time.Now()
	client := must(kgo.NewClient(seeds))
	defer client.Close()
	var failure atomic.Pointer[error]
	note := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(new(err))
		}
	}
	for n := range count {
		like := samples[n%len(samples)]
		client.Produce(ctx, &kgo.Record{Topic: topic, Key: strconv.AppendInt(nil, int64(n), 10), Value: like.Value, Headers: like.Headers}, note)
	}
	check(client.Flush(ctx))
	if err := failure.Load(); err != nil {
		check(*err)
	}
	return sample{took: time.Since(start)}
}
