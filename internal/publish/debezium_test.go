package publish_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestNATSStoresEachOfDebeziumsMessagesOnce(t *testing.T) {
	t.Parallel()
	server, db, cdc := startNATS(t), dbtest.PostgreSQL.Database(t), cdctest.New(t)
	stream := addStream(t, connect(t, server.addr), jetstream.StreamConfig{})
	db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	cdc.OK("listen", "--dsn", db.DSN(), "-c", db.Name, "--setup", "--capture-only", "--once")
	db.Exec(t, "UPDATE t SET id = 2")
	for range 2 {
		cdc.Shell(fmt.Sprintf("cdc listen -c %s --once | cdc publish --to nats://%s --format debezium -o topic.prefix=cdc", db.Name, server.addr)).Want(0)
	}

	for i, want := range []struct{ value, header, key string }{
		{`"op":"d"`, "__debezium.newkey", `{"id":2}`}, {"", "__debezium.newkey", `{"id":2}`}, {`"op":"c"`, "__debezium.oldkey", `{"id":1}`},
	} {
		got, err := stream.GetMsg(t.Context(), uint64(i+1))
		dbtest.Must(t, err)
		value := string(got.Data)
		if got.Subject != "cdc.public.t" || !strings.Contains(value, want.value) || (value == "") != (want.value == "") || got.Header.Get(want.header) != want.key {
			t.Errorf("message %d: %s %v %s", i+1, got.Subject, got.Header, value)
		}
	}
	if _, err := stream.GetMsg(t.Context(), 4); err == nil {
		t.Error("the replay was stored again")
	}
}
