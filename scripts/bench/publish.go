package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func (b *bench) publish() {
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	port := strconv.Itoa(must(dbtest.FreePort()))
	broker := b.follow(must(dbtest.SystemProgram("nats-server", "nats-server")), "--jetstream", "--store_dir", "nats", "--addr", "127.0.0.1", "--port", port)
	defer os.RemoveAll(b.path("nats"))
	defer broker.stop()
	url := "nats://127.0.0.1:" + port
	var conn *nats.Conn
	await("NATS answers", cdctest.Patience, func() bool {
		var err error
		conn, err = nats.Connect(url)
		return err == nil
	})
	defer conn.Close()
	js := must(jetstream.New(conn))

	var message *jetstream.RawStreamMsg
	intoNewStream := func(run func() sample) sample {
		return b.repeat(func() sample {
			ctx := context.Background()
			stream := must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "bench", Subjects: []string{"bench.>"}}))
			measured := run()
			if stored := must(stream.Info(ctx)).State.Msgs; stored != uint64(rows) {
				failf("the stream has %d messages, want %d", stored, rows)
			}
			message = must(stream.GetMsg(ctx, uint64(rows-1)))
			check(js.DeleteStream(ctx, "bench"))
			return measured
		})
	}
	ours := intoNewStream(func() sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		return b.shell("%s --once | cdc publish --to %s --subject 'bench.{table}' | cdc ack", s.listen(), url)
	})
	bare := intoNewStream(func() sample { return publishBare(js, message, rows) })
	name := fmt.Sprintf("%s messages of %d bytes", formatCount(rows), len(message.Data))
	reportFaster(name, ours.took, peer{"a bare JetStream publisher", bare.took}, 0.5)
	reportMemory("peak memory of the pipe", ours.peak, pipeMemory)
}

// publishBare sends copies of one of cdc's messages, each with an id of its own, as fast as the client library allows.
func publishBare(js jetstream.JetStream, message *jetstream.RawStreamMsg, copies int) sample {
	id := message.Header.Get(jetstream.MsgIDHeader)
	start := time.Now()
	for n := range copies {
		must(js.PublishAsync(message.Subject, message.Data, jetstream.WithMsgID(id[:len(id)-3]+strconv.Itoa(n)), jetstream.WithStallWait(time.Minute)))
	}
	<-js.PublishAsyncComplete()
	return sample{took: time.Since(start)}
}
