package publish_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

type natsServer struct {
	*cdctest.Process
	addr string
}

func freeAddr(t *testing.T) string {
	port, err := dbtest.FreePort()
	dbtest.Must(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	dbtest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func startNATS(t *testing.T, settings ...string) natsServer {
	program, err := dbtest.SystemProgram("nats-server", "nats-server")
	dbtest.Must(t, err)
	addr := freeAddr(t)
	config := fmt.Sprintf("listen: %s\njetstream {store_dir: %q}\n%s\n", addr, t.TempDir(), strings.Join(settings, "\n"))
	server := natsServer{cdctest.New(t).StartCommand(exec.Command(program, "--config", writeFile(t, config))), addr}
	cdctest.Eventually(t, "nats-server is ready", func() bool {
		if !server.Running() {
			t.Fatal(server.Stderr())
		}
		return strings.Contains(server.Stderr(), "Server is ready")
	})
	return server
}

// soon retries what fails while a cluster elects its leaders.
func soon[T any](t *testing.T, what string, try func(context.Context) (T, error)) (result T) {
	t.Helper()
	cdctest.Eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		result, err = try(ctx)
		return err == nil
	})
	return result
}

func connect(t *testing.T, urls string, options ...nats.Option) jetstream.JetStream {
	conn, err := nats.Connect(urls, append(options, nats.ReconnectWait(50*time.Millisecond))...)
	dbtest.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	dbtest.Must(t, err)
	return js
}

func addStream(t *testing.T, js jetstream.JetStream, config jetstream.StreamConfig) jetstream.Stream {
	config.Name, config.Subjects = "CDC", []string{"cdc.>"}
	return soon(t, "the stream is made", func(ctx context.Context) (jetstream.Stream, error) { return js.CreateStream(ctx, config) })
}

func TestEachEventIsStoredOnceUnderItsTablesSubject(t *testing.T) {
	t.Parallel()
	server, cdc := startNATS(t), cdctest.New(t)
	stream := addStream(t, connect(t, server.addr), jetstream.StreamConfig{})
	var source batchtest.Source
	events := []string{source.Commit("insert", "orders", "*id=1|v=é"), source.Also("truncate", "public.a.b >*\r\n")}
	input := batchtest.Line("r1", events[0]) + batchtest.Line("r2", events...)
	wantReceipts(t, cdc.Pipe(input, "publish", "--to", "nats://"+server.addr).Want(0), "r1", "r2")
	events = append(events, source.Commit("delete", "orders", "*id=1"))
	cdc.Pipe(batchtest.Line("r3", events...), "publish", "--to", "nats://"+server.addr, "--subject", "cdc.{capture}.{Database}_{table}").Want(0)

	for i, subject := range []string{"cdc.public.orders", "cdc.public.a-2Eb-20-3E-2A-0D-0A", "cdc.shop.shop_orders"} {
		got, err := stream.GetMsg(t.Context(), uint64(i+1))
		dbtest.Must(t, err)
		if got.Subject != subject || string(got.Data) != events[i] || got.Header.Get("Nats-Msg-Id") != parse(t, events[i]).EventID {
			t.Errorf("message %d: %s %v %s", i+1, got.Subject, got.Header, got.Data)
		}
	}
}

func TestWhatNATSWillNotTakeIsNamedAndGetsNoReceipt(t *testing.T) {
	t.Parallel()
	server, cdc := startNATS(t, "max_payload: 4096"), cdctest.New(t)
	var source batchtest.Source
	publish := func(size int) cdctest.Result {
		input := batchtest.Line("small", source.Commit("insert", "t", "*id=1")) + batchtest.Line("large", source.Commit("insert", "t", "*id=2|v="+strings.Repeat("x", size)))
		return cdc.Pipe(input, "publish", "--to", "nats://"+server.addr)
	}
	wantReceipts(t, publish(0).Want(7, "event 1-", "table public.t, key id=1", "no stream", "nats stream add"))
	addStream(t, connect(t, server.addr), jetstream.StreamConfig{MaxMsgSize: 2000})
	wantReceipts(t, publish(5000).Want(7, "key id=2", "max_payload"), "small")
	wantReceipts(t, publish(2000).Want(7, "key id=2", "message size exceeds"), "small")
	wantReceipts(t, cdc.Pipe(`{"Receipt":"r","Events":[`, "publish", "--to", "nats://"+server.addr).Want(5, "cut short"))
}

// The test stands in for the stream, since a real one cannot be made to fail one message and store the next.
func TestARowStaysInOrderWhenOneMessageFails(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	conn := connect(t, server.addr).Conn()
	var lock sync.Mutex
	var stored []string
	arrived := 0
	_, err := conn.Subscribe("cdc.>", func(message *nats.Msg) {
		lock.Lock()
		defer lock.Unlock()
		answer := `{"stream":"CDC","seq":1}`
		if arrived++; arrived == 3 || arrived == 200 {
			answer = `{"error":{"code":503,"description":"no leader"}}`
		} else if arrived == 100 {
			answer = `{"stream":"CDC","seq":0,"duplicate":true}`
		} else if !slices.Contains(stored, string(message.Data)) {
			stored = append(stored, string(message.Data))
		}
		_ = message.Respond([]byte(answer))
	})
	dbtest.Must(t, err)
	dbtest.Must(t, conn.Flush())

	var source counters
	wantReceipts(t, cdctest.New(t).Pipe(source.batch(300), "publish", "--to", "nats://"+server.addr).Want(0, "no leader"), "r")
	lock.Lock()
	defer lock.Unlock()
	source.check(t, stored)
}

// A stream that has only the later of two batches answers as one that has forgotten the ids of the earlier.
func TestAReplayAcrossTheDuplicateWindowEndsWithEachRowsLatestChange(t *testing.T) {
	t.Parallel()
	server, cdc := startNATS(t), cdctest.New(t)
	stream := addStream(t, connect(t, server.addr), jetstream.StreamConfig{})
	var source batchtest.Source
	update := func(id, n int) string { return source.Commit("update", "t", fmt.Sprintf("*id=%d|n=%d", id, n)) }
	publish := func(want string, batches ...[]string) {
		t.Helper()
		var input, added strings.Builder
		for _, events := range batches {
			input.WriteString(batchtest.Line("r", events...))
		}
		last := soon(t, "the stream answers", func(ctx context.Context) (*jetstream.StreamInfo, error) { return stream.Info(ctx) }).State.LastSeq
		cdc.Pipe(input.String(), "publish", "--to", "nats://"+server.addr).Want(0)
		for {
			last++
			got, err := stream.GetMsg(t.Context(), last)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			dbtest.Must(t, err)
			added.WriteString(parse(t, string(got.Data)).After["n"].String())
		}
		if added.String() != want {
			t.Fatalf("the stream gained the changes %s, want %s", &added, want)
		}
	}

	forgotten, known := []string{update(1, 1), update(2, 2)}, []string{update(1, 3), update(2, 4)}
	publish("34", known)
	publish("1234", forgotten, known)
	publish("", forgotten, known)

	forgotten, known = []string{update(1, 1)}, []string{update(1, 2), update(1, 3)}
	publish("23", known)
	publish("123", slices.Concat(forgotten, known))

	// Neither a gap that another row's change has passed, nor input that repeats, puts a row out of order.
	lost, passed, later := []string{update(1, 1)}, []string{update(2, 2)}, []string{update(1, 3), update(2, 4)}
	publish("2", passed)
	publish("134", slices.Concat(lost, passed), later, slices.Concat(lost, passed), later)
}

func TestNothingIsLostWhenTheClustersLeaderIsKilled(t *testing.T) {
	t.Parallel()
	routes := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	servers, addrs := map[string]natsServer{}, []string(nil)
	for i, route := range routes {
		name := fmt.Sprint("n", i)
		servers[name] = startNATS(t, "server_name: "+name, fmt.Sprintf(`cluster {name: c, listen: %s, routes: ["nats://%s"]}`, route, strings.Join(routes, `", "nats://`)))
		addrs = append(addrs, servers[name].addr)
	}
	js := connect(t, strings.Join(addrs, ","))
	stream := addStream(t, js, jetstream.StreamConfig{Replicas: 3, Duplicates: time.Hour})

	const batches = 20
	var source counters
	var lines strings.Builder
	for range batches {
		lines.WriteString(source.batch(200))
	}
	process, input := start(t, "--to", "nats://"+strings.Join(addrs, ","))
	half, killed := lines.Len()/2, make(chan struct{})
	go func() {
		_, _ = io.WriteString(input, lines.String()[:half])
		<-killed // so that some batches surely come after it
		_, _ = io.WriteString(input, lines.String()[half:])
		_ = input.Close()
	}()
	leader := soon(t, "the stream has a leader", func(ctx context.Context) (*jetstream.StreamInfo, error) { return stream.Info(ctx) }).Cluster.Leader
	process.Line()
	servers[leader].Kill()
	close(killed)
	// There need be no warning: a leader that is elected soon answers for what was in flight.
	wantReceipts(t, process.Wait().Want(0), slices.Repeat([]string{"r"}, batches-1)...)

	// Workers take turns at one consumer. A message's place in the stream shows the order.
	soon(t, "the consumer is made", func(ctx context.Context) (jetstream.Consumer, error) {
		return stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: "workers", AckWait: 2 * time.Second, MaxAckPending: -1})
	})
	delete(servers, leader)
	var workers []jetstream.Consumer
	for _, server := range servers {
		own := connect(t, server.addr)
		workers = append(workers, soon(t, "a worker joins", func(ctx context.Context) (jetstream.Consumer, error) { return own.Consumer(ctx, "CDC", "workers") }))
	}
	messages, shares := make([]string, source.sent), make([]int, len(workers))
	cdctest.Eventually(t, "the workers have every message", func() bool {
		for i, worker := range workers {
			fetched, err := worker.Fetch(250, jetstream.FetchMaxWait(time.Second))
			dbtest.Must(t, err)
			for message := range fetched.Messages() {
				place, err := message.Metadata()
				dbtest.Must(t, err)
				messages[place.Sequence.Stream-1] = string(message.Data())
				shares[i]++
				dbtest.Must(t, message.Ack())
			}
		}
		return !slices.Contains(messages, "")
	})
	source.check(t, messages)
	if slices.Contains(shares, 0) {
		t.Fatalf("the workers' shares are %v", shares)
	}
}

func TestNATSLoginsAndTLS(t *testing.T) {
	t.Parallel()
	certificates, err := dbtest.WriteCertificates(t.TempDir())
	dbtest.Must(t, err)
	pair, err := nkeys.CreateUser()
	dbtest.Must(t, err)
	public, _ := pair.PublicKey()
	seed, _ := pair.Seed()
	server := startNATS(t,
		fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 60}", certificates.Cert, certificates.Key, certificates.CA),
		fmt.Sprintf(`authorization {timeout: 60, users: [{user: ada, password: "hunter2/@"}, {nkey: %s}, {user: guest, password: hunter2, permissions: {publish: other}}]}`, public))
	addStream(t, connect(t, server.addr, nats.UserInfo("ada", "hunter2/@"), nats.RootCAs(certificates.CA), nats.ClientCert(certificates.Cert, certificates.Key)), jetstream.StreamConfig{})

	cdc, line := cdctest.New(t), new(counters).batch(1)
	publish := func(login string, flags ...string) cdctest.Result {
		return cdc.Pipe(line, append([]string{"publish", "--to", "tls://" + login + server.addr}, flags...)...)
	}
	secure := []string{"--tls-ca", certificates.CA, "--tls-cert", certificates.Cert, "--tls-key", certificates.Key}
	wantReceipts(t, publish("ada:hunter2%2F%40@").Want(2, "--tls-ca"))
	wantReceipts(t, publish("ada:hunter2%2F%40@", secure...).Want(0), "r")
	wantReceipts(t, publish("ada:hunter2@", secure...).Want(2, "Authorization"))
	wantReceipts(t, publish("guest:hunter2@", secure...).Want(7, "Permissions Violation"))
	wantReceipts(t, publish("", append(secure, "--nkey", writeFile(t, string(seed)))...).Want(0), "r")
	cdc.Env = append(cdc.Env, "CDC_BROKER_PASSWORD=hunter2/@")
	wantReceipts(t, publish("ada@", secure...).Want(0), "r")

	server = startNATS(t, `authorization {timeout: 60, token: "hunter2/@"}`)
	addStream(t, connect(t, server.addr, nats.Token("hunter2/@")), jetstream.StreamConfig{})
	wantReceipts(t, cdc.Pipe(line, "publish", "--to", "nats://"+server.addr).Want(0), "r")
}

func TestThePipelineAcknowledgesWhatTheStreamHas(t *testing.T) {
	t.Parallel()
	server, cdc, db := startNATS(t), cdctest.New(t), dbtest.SQLite.Database(t)
	stream := addStream(t, connect(t, server.addr), jetstream.StreamConfig{})
	db.Exec(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (9007199254740993)")
	cdc.Shell(fmt.Sprintf("cdc poll --once --dsn '%s' --table t --cursor id | jq -cS . | cdc publish --to nats://%s | cdc ack", db.DSN(), server.addr)).Want(0)
	got, err := stream.GetLastMsgForSubject(t.Context(), "cdc.main.t")
	dbtest.Must(t, err)
	if event, pending := parse(t, string(got.Data)), cdc.OK("read", "-c", "t", "--once").Stdout; event.String() != "upsert t id=9007199254740993" || pending != "" {
		t.Fatalf("published %s, pending %q", event, pending)
	}
}
