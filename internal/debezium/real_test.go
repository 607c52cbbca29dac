package debezium_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var seed = flag.Uint64("seed", 1, "of the random tables")

// realEngines are those of this run that Debezium's two connectors are made for.
func realEngines(t *testing.T, test func(*testing.T, dbtest.Engine)) {
	dbtest.OnlyWithAll(t, "it needs Java")
	for _, engine := range dbtest.Engines() {
		if engine == dbtest.PostgreSQL || engine == dbtest.MySQL {
			t.Run(string(engine), func(t *testing.T) { test(t, engine) })
		}
	}
}

// peer is the real Debezium.
type peer struct {
	*dbtest.Debezium
	t   *testing.T
	dir string
}

func startPeer(t *testing.T) peer {
	dir := t.TempDir()
	jvm, err := dbtest.StartDebezium(dir, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	dbtest.Must(t, err)
	t.Cleanup(jvm.Close)
	return peer{jvm, t, dir}
}

// start starts a connector that writes "values" or "messages" to the file of its name.
func (p peer) start(form string, s *source, v variant) {
	settings := map[string]string{"slot.name": s.Name + "_" + v.name}
	if maps.Copy(settings, v.settings); v.without != "" {
		settings["table.exclude.list"] = `[^.]+\.(` + v.without + ")"
	}
	dbtest.Must(p.t, p.Connect(form, filepath.Join(p.dir, v.name), v.name, s.Database, settings))
}

// await returns once the connector's file holds a text.
func (p peer) await(v variant, text string) {
	cdctest.Eventually(p.t, "the connector "+v.name+" has given "+text, func() bool {
		dbtest.Must(p.t, p.Err())
		written, _ := os.ReadFile(filepath.Join(p.dir, v.name)) // it may not be there yet
		return bytes.Contains(written, []byte(text))
	})
}

func (p peer) read(name string) []message {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	dbtest.Must(p.t, err)
	messages, err := cdctest.ParseLines[message](string(text))
	dbtest.Must(p.t, err)
	return messages
}

// throughConnect returns what Kafka Connect's JsonConverter writes for what it reads in the messages.
func (p peer) throughConnect(messages []message) []message {
	var lines bytes.Buffer
	for _, m := range messages {
		dbtest.Must(p.t, json.NewEncoder(&lines).Encode(m))
	}
	dbtest.Must(p.t, os.WriteFile(filepath.Join(p.dir, "ours"), lines.Bytes(), 0o600))
	dbtest.Must(p.t, p.Do("convert", filepath.Join(p.dir, "ours"), filepath.Join(p.dir, "converted")))
	return p.read("converted")
}

func TestMessagesEqualThoseOfTheRealDebezium(t *testing.T) {
	realEngines(t, func(t *testing.T, engine dbtest.Engine) {
		t.Parallel()
		work := edges(t, engine)
		work.add(randomTables(t, engine, *seed))
		work = work.finished()
		s, debezium := newSource(t, engine, work.setup...).capture("--snapshot"), startPeer(t)
		for _, v := range variants(engine) {
			debezium.start("messages", s, v)
		}
		for _, v := range variants(engine) {
			debezium.await(v, `\"snapshot\":\"last\"`)
		}
		s.write(work.changes...)
		batches := s.listen().Want(0).Stdout
		for _, v := range variants(engine) {
			if v.settings["skipped.operations"] == "c" {
				debezium.await(v, "all updated")
			} else {
				debezium.await(v, "all streamed")
			}
		}
		dbtest.Must(t, debezium.Do("stop"))

		var record recording
		for _, v := range variants(engine) {
			given, ours := debezium.read(v.name), s.publish(batches, v)
			theirs := byTable(t, s.Database, given)
			wantSame(t, byTable(t, s.Database, ours), theirs)
			t.Logf("%s: compared %d messages", v.name, len(ours))

			if !t.Failed() {
				wantSame(t, byTable(t, s.Database, debezium.throughConnect(ours)), byTable(t, s.Database, debezium.throughConnect(given)))
			}
			maps.DeleteFunc(theirs, func(topic string, _ []decoded) bool { return strings.Contains(topic, ".random") })
			record.add(t, v, theirs)
		}
		if *update {
			dbtest.Must(t, os.WriteFile(recordingOf(engine), []byte(strings.Join(record.lines, "\n")+"\n"), 0o644))
		}
		record.want(t, engine, regexp.MustCompile("^$"))
	})
}
