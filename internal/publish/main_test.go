package publish_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/goccy/go-json"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// counters gives batches in which each of a few rows counts up from zero.
type counters struct {
	batchtest.Source
	sent int
}

const counterRows = 50

func (c *counters) batch(events int) string {
	var batch []string
	for range events {
		batch = append(batch, c.Commit("update", "t", fmt.Sprintf("*id=%d|n=%d", c.sent%counterRows, c.sent/counterRows)))
		c.sent++
	}
	return batchtest.Line("r", batch...)
}

// check wants every change once, and each row's in order.
func (c *counters) check(t *testing.T, messages []string) {
	t.Helper()
	next := map[string]int{}
	for _, message := range messages {
		after := parse(t, message).After
		id := after["id"].String()
		if after["n"].String() != fmt.Sprint(next[id]) {
			t.Fatalf("row %s: got change %s, want %d", id, after["n"], next[id])
		}
		next[id]++
	}
	if len(messages) != c.sent {
		t.Fatalf("got %d messages, want %d", len(messages), c.sent)
	}
}

func parse(t *testing.T, message string) (event cdctest.Event) {
	dbtest.Must(t, json.Unmarshal([]byte(message), &event))
	return event
}

// start runs publish in the background, and returns its standard input.
func start(t *testing.T, args ...string) (*cdctest.Process, io.WriteCloser) {
	cdc := cdctest.New(t)
	command := cdc.Command(append([]string{"publish"}, args...)...)
	input, err := command.StdinPipe()
	dbtest.Must(t, err)
	return cdc.StartCommand(command), input
}

func wantReceipts(t *testing.T, result cdctest.Result, receipts ...string) {
	t.Helper()
	if strings.Join(strings.Fields(result.Stdout), " ") != strings.Join(receipts, " ") || strings.Contains(result.Stderr, "hunter2") {
		t.Fatalf("want the receipts %q and no password: %s", receipts, result)
	}
}

func TestWrongFlagsAreNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	port, err := dbtest.FreePort()
	dbtest.Must(t, err)
	cdc, nobody := cdctest.New(t), fmt.Sprint("ada:hunter2@127.0.0.1:", port)
	for want, args := range map[string][]string{
		"is required":         nil,
		"must start with":     {"--to", nobody},
		"with --subject":      {"--to", "kafka://" + nobody + "/orders"},
		"is no template":      {"--to", "nats://" + nobody, "--subject", "cdc.{operation}"},
		"letters, digits":     {"--to", "kafka://" + nobody, "--topic", "cdc/{table}"},
		"--sasl is for":       {"--to", "nats://" + nobody, "--sasl", "PLAIN"},
		"are for Kafka":       {"--to", "nats://" + nobody, "--compression", "zstd"},
		"must lie between":    {"--to", "kafka://" + nobody, "--max-message", "1GiB"},
		"add --create-topics": {"--to", "kafka://" + nobody, "--partitions", "3"},
		"its flags are for":   {"--to", "nats://" + nobody, "--create-topics"},
		"not NAME=VALUE":      {"--to", "kafka://" + nobody, "--create-topics", "--topic-config", "compact"},
		"--creds and":         {"--to", "kafka://" + nobody, "--creds", "x"},
		"no such file":        {"--to", "tls://" + nobody, "--tls-ca", "missing.pem"},
		"two ways":            {"--to", "nats://" + nobody, "--creds", "x", "--nkey", "y"},
		"--nkey: no such":     {"--to", "nats://" + nobody, "--nkey", "hunter2"},
		"--creds: no such":    {"--to", "nats://" + nobody, "--creds", "hunter2"},
		"--tls-key: no such":  {"--to", "nats://" + nobody, "--tls-key", "hunter2"},
		"no nkey seed":        {"--to", "nats://" + nobody, "--creds", writeFile(t, "hunter2")},
		"written as %25":      {"--to", "nats://%" + nobody[3:]},
		"without spaces or":   {"--to", "nats://" + nobody, "--subject", "cdc.>"},
	} {
		wantReceipts(t, cdc.Run(append([]string{"publish"}, args...)...).Want(2, want))
	}
	for _, scheme := range []string{"nats://", " KAFKA://"} {
		wantReceipts(t, cdc.Run("publish", "--to", scheme+nobody).Want(7, "cannot connect", fmt.Sprint(port)))
	}
}
