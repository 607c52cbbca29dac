package debezium_test

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// message is one of Debezium's or of ours. Key and Value are JSON.
type message struct {
	Topic      string
	Key, Value *string
	Headers    map[string]string
}

// source is a database with a capture named "shop".
type source struct {
	*dbtest.Database
	t   *testing.T
	cdc *cdctest.CDC
}

func newSource(t *testing.T, engine dbtest.Engine, setup ...string) *source {
	s := &source{t: t, cdc: cdctest.New(t)}
	if engine == dbtest.PostgreSQL {
		s.Database = engine.Database(t)
		setup = append(setup, "CREATE PUBLICATION dbz_publication FOR ALL TABLES")
	} else {
		s.Database = dbtest.SharedBinlog(t, engine).Database(t)
	}
	s.write(setup...)
	return s
}

func (s *source) write(statements ...string) {
	s.t.Helper()
	if s.Engine != dbtest.PostgreSQL {
		statements = append([]string{"SET sql_mode = '', time_zone = '+00:00', explicit_defaults_for_timestamp = ON"}, statements...)
	}
	s.Exec(s.t, statements...)
}

// capture makes the capture, and acknowledges nothing.
func (s *source) capture(flags ...string) *source {
	if s.Engine == dbtest.PostgreSQL {
		s.write("SELECT pg_create_logical_replication_slot('" + s.Name + "', 'pgoutput')")
		flags = append(flags, "--slot", s.Name, "--publication", "dbz_publication", "--messages", "*")
	}
	s.cdc.OK(append([]string{"listen", "--dsn", s.DSN(), "-c", "shop", "--once", "--allow", "all"}, flags...)...)
	return s
}

func (s *source) listen(flags ...string) cdctest.Result {
	return s.cdc.Run(append([]string{"listen", "-c", "shop", "--once"}, flags...)...)
}

// variant is a connector's settings. Its name is the prefix of its topics.
type variant struct {
	name     string
	settings map[string]string
	without  string // a pattern for the tables that it cannot spell
}

func (v variant) flags() []string {
	flags := []string{"--format", "debezium", "-o", "topic.prefix=" + v.name}
	for name, value := range v.settings {
		flags = append(flags, "-o", name+"="+value)
	}
	return flags
}

// publish sends the batches to a broker, without the events of the tables that the variant leaves out, and reads them back.
func (s *source) publish(batches string, v variant) []message {
	without := regexp.MustCompile(`"Table":"(` + v.without + `)","Operation"`)
	var filtered strings.Builder
	for line := range strings.Lines(batches) {
		var batch struct {
			Receipt string
			Events  []json.RawMessage
		}
		dbtest.Must(s.t, json.Unmarshal([]byte(line), &batch))
		batch.Events = slices.DeleteFunc(batch.Events, func(event json.RawMessage) bool { return v.without != "" && without.Match(event) })
		dbtest.Must(s.t, json.NewEncoder(&filtered).Encode(batch))
	}
	broker := newBroker(s.t)
	published := s.cdc.Pipe(filtered.String(), append([]string{"publish", "--to", "kafka://" + broker, "--create-topics"}, v.flags()...)...).Want(0)
	if got, want := strings.Count(published.Stdout, "\n"), strings.Count(batches, "\n"); got != want {
		s.t.Fatalf("got %d receipts for %d batches", got, want)
	}
	return readAll(s.t, broker)
}

// newBroker gives each topic one partition, so that all of its messages have an order.
func newBroker(t *testing.T) (address string) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1))
	dbtest.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

func readAll(t *testing.T, broker string) (messages []message) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.FetchMaxWait(10*time.Millisecond))
	dbtest.Must(t, err)
	defer client.Close()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
	dbtest.Must(t, err)
	unread := map[string]bool{}
	for _, topic := range metadata.Topics {
		unread[*topic.Topic] = true
	}
	text := func(bytes []byte) *string {
		if bytes == nil {
			return nil
		}
		return new(string(bytes))
	}
	for client.AddConsumeTopics(slices.Collect(maps.Keys(unread))...); len(unread) > 0; {
		fetches := client.PollFetches(t.Context())
		dbtest.Must(t, fetches.Err())
		fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
			for _, record := range partition.Records {
				m := message{record.Topic, text(record.Key), text(record.Value), map[string]string{}}
				for _, header := range record.Headers {
					m.Headers[header.Key] = string(header.Value)
				}
				if messages = append(messages, m); record.Offset+1 == partition.HighWatermark {
					delete(unread, record.Topic)
				}
			}
		})
	}
	return messages
}

func join[T any](items []T, separator string, spell func(int, T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = spell(i, item)
	}
	return strings.Join(texts, separator)
}
