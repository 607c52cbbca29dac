package publish_test

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const partitions = 4

func fakeKafka(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(options...)
	dbtest.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// someKafka returns the brokers in CDC_TEST_KAFKA, real ones under scripts/test --all, or else fake ones.
func someKafka(t *testing.T) (brokers string) {
	if brokers = os.Getenv("CDC_TEST_KAFKA"); brokers != "" {
		return brokers
	}
	if dbtest.All() {
		return dbtest.SharedKafka(t).Brokers()
	}
	return strings.Join(fakeKafka(t).ListenAddrs(), ",")
}

func newTopic(t *testing.T, maxMessage string) (brokers, topic string) {
	brokers = someKafka(t)
	return brokers, addTopic(t, brokers, maxMessage)
}

func addTopic(t *testing.T, brokers, maxMessage string) string {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...))
	dbtest.Must(t, err)
	defer client.Close()
	topic := "cdc-test-" + rand.Text()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: partitions, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "max.message.bytes", Value: &maxMessage}},
	}}
	response, err := request.RequestWith(t.Context(), client)
	dbtest.Must(t, err)
	dbtest.Must(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	for broker := range strings.SplitSeq(brokers, ",") {
		cdctest.Eventually(t, broker+" has heard of the topic", func() bool { return len(describe(t, broker, topic)) == partitions })
	}
	return topic
}

// describe asks one broker for a topic's partitions.
func describe(t *testing.T, broker, topic string) []kmsg.MetadataResponseTopicPartition {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker))
	dbtest.Must(t, err)
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
	dbtest.Must(t, err)
	return response.Topics[0].Partitions
}

// kcat starts a client that shares no code with the producer.
func kcat(t *testing.T, args ...string) *cdctest.Process {
	program, err := dbtest.SystemProgram("kcat", "kcat")
	dbtest.Must(t, err)
	return cdctest.New(t).StartCommand(exec.Command(program, args...))
}

// consume reads a topic to its end.
func consume(t *testing.T, brokers, topic, format string) []string {
	result := kcat(t, "-C", "-q", "-e", "-b", brokers, "-t", topic, "-f", format+`\n`).Wait().Want(0)
	return strings.FieldsFunc(result.Stdout, func(char rune) bool { return char == '\n' })
}

func TestEachEventReachesThePartitionsOfItsRows(t *testing.T) {
	t.Parallel()
	brokers, topic := newTopic(t, "1000000")
	var source batchtest.Source
	events := []string{
		source.Commit("insert", "t", "*id=1|v=<é>"), source.Commit("update", "t", "*id=2|v=~", "*id=1"), source.Commit("delete", "t", "*id=2"),
		source.Commit("insert", "log", "v=a"), source.Commit("insert", "pairs", `*a=1|*b:25=<">`), source.Commit("truncate", "t"),
	}
	wantReceipts(t, cdctest.New(t).Pipe(batchtest.Line("r", events...), "publish", "--to", "kafka://"+brokers, "--topic", topic).Want(0), "r")

	got, truncated := map[string][]string{}, map[string]bool{}
	for _, line := range consume(t, brokers, topic, `%p\t%k\t%h\t%s`) {
		fields := strings.Split(line, "\t")
		partition, key, headers, value := fields[0], fields[1], fields[2], fields[3]
		if headers != "EventId="+parse(t, value).EventID || truncated[partition] {
			t.Errorf("wrong header, or after the truncate: %s", line)
		}
		got[key], truncated[partition] = append(got[key], value), value == events[5]
	}
	for key, want := range map[string][]string{
		`{"id":"1"}`: events[0:2], `{"id":"2"}`: events[1:3], `"public.log"`: events[3:4], `{"a":"1","b":"<\">"}`: events[4:5],
		`"public.t"`: slices.Repeat(events[5:], partitions),
	} {
		if !slices.Equal(got[key], want) {
			t.Errorf("key %s: got %q", key, got[key])
		}
	}
	if len(truncated) != partitions {
		t.Errorf("the truncate reached the partitions %v", truncated)
	}
}

func TestWhatKafkaWillNotTakeIsNamedAndGetsNoReceipt(t *testing.T) {
	t.Parallel()
	brokers, topic := newTopic(t, "4000")
	var source counters
	input := source.batch(500) + batchtest.Line("large", source.Commit("update", "t", "*id=7|n="+strings.Repeat("x", 4000)), source.Commit("update", "t", "*id=7|n=later"))
	cdc := cdctest.New(t)
	wantReceipts(t, cdc.Pipe(input, "publish", "--to", "kafka://"+brokers, "--topic", topic+"-{table}").Want(7, "key id=0", topic+"-t", "no such topic"))
	wantReceipts(t, cdc.Pipe(input, "publish", "--to", "kafka://"+brokers, "--topic", topic).Want(7, "table public.t, key id=7", "limit of 4000"), "r")
	source.check(t, consume(t, brokers, topic, "%s"))
}

func TestARowStaysInOrderThroughKafkasRetries(t *testing.T) {
	t.Parallel()
	cluster := fakeKafka(t)
	requests := 0
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if requests++; requests == 5 || requests == 20 {
			return nil, errors.New("the connection is cut"), true
		}
		return nil, nil, false
	})
	brokers := strings.Join(cluster.ListenAddrs(), ",")
	topic := addTopic(t, brokers, "10000") // so that a batch takes many requests
	process, input := start(t, "--to", "kafka://"+brokers, "--topic", topic)
	var source counters
	for range 3 {
		_, err := io.WriteString(input, source.batch(500))
		dbtest.Must(t, err)
		cluster.ShufflePartitionLeaders()
		process.Line()
	}
	source.check(t, consume(t, brokers, topic, "%s"))
}

func TestAKafkaThatDoesNotAcknowledgeGivesNoReceipt(t *testing.T) {
	t.Parallel()
	cluster := fakeKafka(t, kfake.SeedTopics(1, "cdc.public.t"))
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, errors.New("the connection is cut"), true
	})
	result := cdctest.New(t).Pipe(new(counters).batch(1), "publish", "--to", "kafka://"+cluster.ListenAddrs()[0], "--retry-for", "0")
	wantReceipts(t, result.Want(7, "key id=0", "--retry-for"))
}

func TestKafkaLoginsAndTLS(t *testing.T) {
	t.Parallel()
	certificates, err := dbtest.WriteCertificates(t.TempDir())
	dbtest.Must(t, err)
	certificate, err := tls.LoadX509KeyPair(certificates.Cert, certificates.Key)
	dbtest.Must(t, err)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		cluster := fakeKafka(t, kfake.SeedTopics(1, "cdc.public.t"), kfake.EnableSASL(), kfake.Superuser(mechanism, "ada", "hunter2"),
			kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate}}))
		publish := func(login string, flags ...string) cdctest.Result {
			return cdctest.New(t).Pipe(new(counters).batch(1), append([]string{"publish", "--to", "kafka://" + login + cluster.ListenAddrs()[0], "--sasl", mechanism}, flags...)...)
		}
		wantReceipts(t, publish("ada:hunter2@", "--tls-ca", certificates.CA).Want(0), "r")
		wantReceipts(t, publish("ada:hunter2@", "--tls").Want(2, "--tls-ca"))
		wantReceipts(t, publish("ada:hunter22@", "--tls-ca", certificates.CA).Want(2, "password"))
	}
}

func TestEveryPartitionHasATablesNoticesAroundItsRows(t *testing.T) {
	t.Parallel()
	brokers, topic := newTopic(t, "1000000")
	var source batchtest.Source
	events := []string{strings.Replace(source.Copy("schema", "t"), `"Position"`, `"Description":{},"Position"`, 1), source.Copy("copy-begin", "t")}
	for id := range 40 {
		events = append(events, source.Copy("upsert", "t", fmt.Sprint("*id=", id)))
	}
	events = append(events, source.Copy("copy-end", "t"))
	wantReceipts(t, cdctest.New(t).Pipe(batchtest.Line("r", events...), "publish", "--to", "kafka://"+brokers, "--topic", topic).Want(0), "r")

	operations := map[string][]string{}
	for _, line := range consume(t, brokers, topic, `%p\t%s`) {
		partition, value, _ := strings.Cut(line, "\t")
		operations[partition] = append(operations[partition], parse(t, value).Operation)
	}
	for partition := range partitions {
		if got := slices.Compact(operations[fmt.Sprint(partition)]); !slices.Equal(got, []string{"schema", "copy-begin", "upsert", "copy-end"}) {
			t.Errorf("partition %d has %q", partition, got)
		}
	}
}

func TestTopicsAreCreatedOnlyWhenAskedAndAsAsked(t *testing.T) {
	t.Parallel()
	brokers, topic := someKafka(t), "cdc-test-"+rand.Text()
	var source counters
	publish := func(input string, flags ...string) cdctest.Result {
		return cdctest.New(t).Pipe(input, append([]string{"publish", "--to", "kafka://" + brokers, "--topic", topic}, flags...)...)
	}
	input := source.batch(100)
	wantReceipts(t, publish(input).Want(7, "no such topic", "--create-topics"))
	wantReceipts(t, publish(input, "--create-topics", "--replicas", "9").Want(7, "creating the topic", "REPLICATION_FACTOR"))
	wantReceipts(t, publish(input, "--create-topics", "--partitions", "5", "--replicas", "2", "--topic-config", "max.message.bytes = 4000").
		Want(0, "created topic "+topic+" (partitions: 5, replicas: 2)"), "r")

	again := publish(source.batch(100)+batchtest.Line("large", source.Commit("insert", "t", "*id=0|n="+strings.Repeat("x", 4000))), "--create-topics", "--partitions", "1")
	wantReceipts(t, again.Want(7, "limit of 4000"), "r")
	cdctest.WantNone(t, again.Stderr, "created")
	source.check(t, consume(t, brokers, topic, "%s"))
}

func TestNoReceiptOvertakesABatchThatKafkaRefuses(t *testing.T) {
	t.Parallel()
	cluster := fakeKafka(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	var source batchtest.Source
	process, input := start(t, "--to", "kafka://"+cluster.ListenAddrs()[0], "--topic", "t", "--compression", "none")
	send := func(receipt string) {
		_, err := io.WriteString(input, batchtest.Line(receipt, source.Commit("insert", "t", "*id="+receipt)))
		dbtest.Must(t, err)
	}
	send("1")
	if receipt := process.Line(); receipt != "1" {
		t.Fatal("got", receipt)
	}
	// Only the next request is refused, and the input stays open.
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: "t", TopicID: request.(*kmsg.ProduceRequest).Topics[0].TopicID,
			Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.InvalidRecord.Code}},
		}}
		return response, nil, true
	})
	_, err := io.WriteString(input, batchtest.Line("2", source.Commit("insert", "t", "*id=2"))+batchtest.Line("3", source.Commit("insert", "t", "*id=3")))
	dbtest.Must(t, err)
	if result := process.Wait().Want(7, "key id=2"); strings.ContainsAny(result.Stdout, "23") {
		t.Errorf("printed %q", result.Stdout)
	}
}
