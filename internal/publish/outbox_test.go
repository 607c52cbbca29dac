package publish_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var eventIDHeader = regexp.MustCompile(`,EventId=\S+`)

func TestAnOutboxsRowsAreSentAsTheirMessages(t *testing.T) {
	t.Parallel()
	var s batchtest.Source
	input := batchtest.Line("r",
		s.Copy("upsert", "outbox", `*id=1|aggregatetype=order|aggregateid=a|type=Made|payload:3802={"n": 1}`),
		s.Commit("insert", "outbox", `*id=2|aggregatetype=order|aggregateid:20=7|type=Paid|payload=plain`),
		s.Also("update", "outbox", `*id=2|aggregatetype=order|aggregateid=a|type=Paid|payload=edited`),
		s.Also("delete", "outbox", "*id=2"), s.Also("truncate", "outbox"),
		s.Commit("insert", "outbox", `*id=3|aggregatetype=order|aggregateid=b|type=Sent|payload:17=\x6869`),
		s.Commit("insert", "outbox", `*id=4|aggregatetype=order|aggregateid=c|type=Gone|payload=\N`),
		s.Commit("insert", "outbox", `*id=5|aggregatetype=order|aggregateid=d|type=Mute|payload=`))
	for options, want := range map[string][]string{
		"": {`id=1 a 8 {"n": 1}`, "id=2 7 5 plain", "id=3 b 2 hi", "id=4 c -1 ", "id=5 d 0 "},
		"key.converter=json value.converter=json": {`id=1 "a" 12 "{\"n\": 1}"`, `id=2 7 7 "plain"`, `id=3 "b" 6 "aGk="`, `id=4 "c" -1 `, `id=5 "d" 2 ""`},
		"value.converter=json table.expand.json.payload route.tombstone.on.empty.payload table.fields.additional.placement=type:header:kind": {
			`id=1,kind=Made a 8 {"n": 1}`, `id=2,kind=Paid 7 7 "plain"`, `id=3,kind=Sent b 6 "aGk="`, "id=4,kind=Gone c -1 ", "id=5,kind=Mute d -1 ",
		},
	} {
		brokers, topic := newTopic(t, "1000000")
		args := []string{"publish", "--to", "kafka://" + brokers, "--outbox", "Public.Outbox", "--create-topics", "-o", "route.topic.replacement=" + topic + ".${routedByValue}"}
		for option := range strings.FieldsSeq(options) {
			args = append(args, "-o", option)
		}
		wantReceipts(t, cdctest.New(t).Pipe(input, args...).Want(0, "updates of the outbox public.outbox are not sent"), "r")
		got := consume(t, brokers, topic+".order", "%h %k %S %s")
		for i := range got {
			got[i] = eventIDHeader.ReplaceAllString(got[i], "")
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("with %q: got %q", options, got)
		}
	}
}

func TestWhatIsWrongWithAnOutboxIsNamedAndItsHintCuresIt(t *testing.T) {
	t.Parallel()
	cdc, brokers := cdctest.New(t), someKafka(t)
	var s batchtest.Source
	row := "*id=1|aggregatetype=a|aggregateid=1|payload=x"
	for _, c := range []struct {
		event, flags string
		status       int
		says, cure   string
	}{
		{s.Commit("insert", "outbox", row), "--outbox outbx", 2, "has the columns of an outbox", "--outbox public.outbox"},
		{s.Commit("insert", "archive", row), "--outbox outbox", 2, "has the columns of an outbox", "--not-outbox public.archive"},
		{s.Commit("insert", "outbox", "*id=1|aggregatetype=a|aggregateid=1|body=x"), "--outbox outbox", 2, "-o table.field.event.payload=COLUMN", "-o table.field.event.payload=body"},
		{s.Commit("update", "outbox", row), "--outbox outbox -o table.op.invalid.behavior=fatal", 5, "is an update", "-o table.op.invalid.behavior=warn"},
		{s.Commit("insert", "outbox", row), "--outbox outbox -o route.topic.replacement=a/b", 2, "letters, digits", "-o route.topic.replacement=a.b"},
		{s.Commit("insert", "outbox", row), "--outbox outbox -o table.fields.additional.placement=id:envelope", 2, "COLUMN:header", "-o table.fields.additional.placement=id:header:n"},
		{s.Commit("insert", "outbox", row), "-o route.by.field=aggregateid", 2, "has no option", "--outbox outbox"},
	} {
		args := append([]string{"publish", "--to", "kafka://" + brokers, "--create-topics"}, strings.Fields(c.flags)...)
		wantReceipts(t, cdc.Pipe(batchtest.Line("r", c.event), args...).Want(c.status, c.says))
		wantReceipts(t, cdc.Pipe(batchtest.Line("r", c.event), append(args, strings.Fields(c.cure)...)...).Want(0), "r")
	}
}

func TestMessagesAnOutboxAndOtherTablesReachNATSOnce(t *testing.T) {
	t.Parallel()
	server, cdc, db := startNATS(t), cdctest.New(t), dbtest.PostgreSQL.Database(t)
	stream := addStream(t, connect(t, server.addr), jetstream.StreamConfig{})
	db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY)", "CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload jsonb)")
	cdc.OK("listen", "--dsn", db.DSN(), "-c", db.Name, "--setup", "--messages", "*", "--once")
	db.Exec(t, "BEGIN", "INSERT INTO orders VALUES (1)", `SELECT pg_logical_emit_message(false, 'a.*', '\xff'::bytea)`, "SELECT pg_logical_emit_message(true, 'billing', 'invoice 9')",
		`INSERT INTO outbox VALUES (1, 'order-line.v1', '1', '{"n":1}'), (2, 'a >', NULL, '2'), (3, NULL, '1', '3')`, "DELETE FROM outbox",
		"INSERT INTO outbox VALUES (4, repeat('x', 5000), '1', '4')", "SELECT pg_logical_emit_message(true, repeat('x', 5000), 'long')", "COMMIT")
	batches := cdc.OK("listen", "-c", db.Name, "--once").Stdout
	for range 2 {
		cdc.Pipe(batches, "publish", "--to", "nats://"+server.addr, "--outbox", "outbox", "-o", "route.topic.replacement=cdc.out.${routedByValue}").Want(0)
	}

	abridged := strings.Repeat("x", 64) + "_c59d3c0480cc2d71"
	want := [][2]string{
		{"cdc.message.a-2E-2A", `"ContentBase64":"/w=="`}, {"cdc.public.orders", `"Operation":"insert"`}, {"cdc.message.billing", `"Content":"invoice 9"`},
		{"cdc.out.order-line.v1", `{"n": 1}`}, {"cdc.out.a-20-3E", "2"}, {"cdc.out.-", "3"},
		{"cdc.out." + abridged, "4"}, {"cdc.message." + abridged, `"Content":"long"`},
	}
	info, err := stream.Info(t.Context())
	if dbtest.Must(t, err); info.State.Msgs != uint64(len(want)) {
		t.Fatalf("the stream has %d messages", info.State.Msgs)
	}
	for i, one := range want {
		got, err := stream.GetMsg(t.Context(), uint64(i+1))
		if dbtest.Must(t, err); got.Subject != one[0] || !strings.Contains(string(got.Data), one[1]) {
			t.Errorf("message %d: %s %s", i+1, got.Subject, got.Data)
		}
	}
}
