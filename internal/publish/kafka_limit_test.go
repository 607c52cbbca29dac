package publish_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// answerDescribeConfigs has the cluster answer the next requests for a topic's settings with an error.
func answerDescribeConfigs(cluster *kfake.Cluster, answer *kerr.Error, times int) {
	cluster.ControlKey(int16(kmsg.DescribeConfigs), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if times--; times > 0 {
			cluster.KeepControl()
		}
		response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = []kmsg.DescribeConfigsResponseResource{{ErrorCode: answer.Code}}
		return response, nil, true
	})
}

func TestALimitThatMayNotBeReadCanBeGiven(t *testing.T) {
	t.Parallel()
	cluster, cdc := fakeKafka(t), cdctest.New(t)
	brokers := strings.Join(cluster.ListenAddrs(), ",")
	small, large := addTopic(t, brokers, "4000"), addTopic(t, brokers, "3000000")
	answerDescribeConfigs(cluster, kerr.TopicAuthorizationFailed, 1000)
	publish := func(input, topic string, flags ...string) cdctest.Result {
		return cdc.Pipe(input, append([]string{"publish", "--to", "kafka://" + brokers, "--topic", topic}, flags...)...)
	}

	var source counters
	many := source.batch(2000)
	wantReceipts(t, publish(many, small).Want(7, "takes less than", "DescribeConfigs", "--max-message"))
	wantReceipts(t, publish(many, small, "--max-message", "4000").Want(0), "r")

	big := batchtest.Line("big", source.Commit("insert", "t", "*id=1|v="+strings.Repeat("x", 2_000_000)))
	wantReceipts(t, publish(big, large).Want(7, "assumed", "DescribeConfigs", "--max-message"))
	wantReceipts(t, publish(big, large, "--max-message", "1MB").Want(7, "raise --max-message"))
	wantReceipts(t, publish(big, large, "--max-message", "3MB").Want(0), "big")
}

func TestALimitIsNotGuessedAfterAPassingFailure(t *testing.T) {
	t.Parallel()
	cluster := fakeKafka(t)
	brokers := strings.Join(cluster.ListenAddrs(), ",")
	topic := addTopic(t, brokers, "4000")
	answerDescribeConfigs(cluster, kerr.RequestTimedOut, 1)
	var source counters
	wantReceipts(t, cdctest.New(t).Pipe(source.batch(2000), "publish", "--to", "kafka://"+brokers, "--topic", topic).Want(0), "r")
	source.check(t, consume(t, brokers, topic, "%s"))
}

func TestASlowKafkaIsNotTakenForASilentOne(t *testing.T) {
	t.Parallel()
	cluster := fakeKafka(t, kfake.NumBrokers(1))
	brokers := cluster.ListenAddrs()[0]
	topic := addTopic(t, brokers, "4000")
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		time.Sleep(200 * time.Millisecond) // the broker's slowness
		return nil, nil, false
	})
	// One row's changes go to one partition, and each of these fills a request: 7 s in all, where silence is borne for 5.
	var source batchtest.Source
	var events []string
	for range 35 {
		events = append(events, source.Commit("update", "t", "*id=1|v="+strings.Repeat(rand.Text(), 80)))
	}
	result := cdctest.New(t).Pipe(batchtest.Line("r", events...), "publish", "--to", "kafka://"+brokers, "--topic", topic, "--retry-for", "0")
	wantReceipts(t, result.Want(0), "r")
}

func TestKafkaGetsTheChosenCompression(t *testing.T) {
	t.Parallel()
	// The numbers are those of the protocol.
	for flag, want := range map[string]uint8{"--compression=none": 0, "--compression=gzip": 1, "": 2, "--compression=LZ4": 3, "--compression=zstd": 4} {
		brokers, topic := newTopic(t, "1000000")
		var source counters
		args := strings.Fields(fmt.Sprintf("publish --to kafka://%s --topic %s %s", brokers, topic, flag))
		wantReceipts(t, cdctest.New(t).Pipe(source.batch(100), args...).Want(0), "r")
		source.check(t, consume(t, brokers, topic, "%s"))

		reader, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.ConsumeTopics(topic))
		dbtest.Must(t, err)
		records := reader.PollRecords(t.Context(), 1).Records()
		reader.Close()
		if got := records[0].Attrs.CompressionType(); got != want {
			t.Errorf("%q: the codec is %d, want %d", flag, got, want)
		}
	}
}
