package apply_test

import (
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var (
	alters    = regexp.MustCompile(`(?s)(ALTER|RENAME|CREATE|DROP) TABLE.*`)
	stageName = regexp.MustCompile(`cdc_copy_\w+`)
)

// cutter passes connections on to a MySQL server, and cuts each DDL statement off twice: just before it, and just after.
type cutter struct {
	sync.Mutex
	seen map[string]int
}

func (c *cutter) serve(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	for packet := make([]byte, 1<<16); ; {
		size, err := client.Read(packet)
		if err != nil {
			return
		}
		times := 0
		if statement := alters.Find(packet[:size]); statement != nil {
			c.Lock()
			key := stageName.ReplaceAllString(string(statement), "stage")
			c.seen[key]++
			times = c.seen[key]
			c.Unlock()
		}
		if times == 1 {
			return
		}
		if times == 2 {
			_ = client.Close() // the statement runs on, and its answer is lost
		}
		_, _ = server.Write(packet[:size])
	}
}

func TestMySQLsDDLIsFinishedWhereverItWasCutOff(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			d := newDestination(t, engine.Database(t))
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			dbtest.Must(t, err)
			defer listener.Close()
			cuts := &cutter{seen: map[string]int{}}
			go func() {
				for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
					go cuts.serve(client, d.Addr)
				}
			}()
			d.dsn = strings.Replace(d.DSN(), d.Addr, listener.Addr().String(), 1) + "?tls=false"

			// Without identities, and with columns and tables that look alike, nothing but the books tells what was done.
			a, b := d.newModel("a", "x text", "y text", "z text").anonymous(), d.newModel("b", "x text", "y text", "z text").anonymous()
			k := d.newModel("k", "*id text", "v text")
			input := batchtest.Line("r", slices.Concat(a.copy("ax|ay|az"), b.copy("bx|by|bz"), k.copy("one|old", "two|old"), []string{
				a.change("insert", "x2|y2|z2"), a.rename("x", "y", "y", "x").drop("z").add("z integer", "7").anonymous().schema(), a.change("insert", "x3|y3|8"),
				a.moveTo("b").schema(), b.moveTo("a").schema(), b.change("insert", "x4|y4|z4"),
			}, k.retype("id integer").drop("v").add("w text", "").beginCopy("1|lost"), k.copy("2|new"), k.key("w").copy("2|new", "2|newer"))...)

			runs := 1
			for ; d.pipe(input, "--create", "--retry-for", "0s").Status != 0; runs++ {
				if runs > 200 {
					t.Fatal(d.pipe(input, "--create"))
				}
			}
			if runs < 30 {
				t.Fatalf("only %d runs were cut off", runs)
			}
			d.wantTables("a", "b", "k")
			d.want("SELECT * FROM a", "bx|by|bz", "x4|y4|z4")
			d.want("SELECT y, x, z FROM b", "ax|ay|7", "x2|y2|7", "x3|y3|8")
			d.want("SELECT * FROM k", "2|new", "2|newer")
		})
	}
}

func TestProcessesThatRaceFollowEachMigrationOnce(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		m := d.newModel("log", "a text", "b text").anonymous()
		events := m.copy("a|b")
		for _, name := range []string{"other", "log", "other"} {
			events = append(events, m.rename("a", "b", "b", "a").moveTo(name).schema(), m.change("insert", "a|b"))
			events = append(events, m.beginCopy("a|b")...)
			events = append(events, m.change("insert", "a|b"), m.notice("copy-end"))
		}
		var input strings.Builder
		for pair := range slices.Chunk(events, 2) {
			input.WriteString(batchtest.Line("r", pair...))
		}
		var racers []*cdctest.Process
		for range 3 {
			command := d.cdc.Command("apply", "--to", d.dsn, "--create")
			command.Stdin = strings.NewReader(input.String())
			racers = append(racers, d.cdc.StartCommand(command))
		}
		for _, racer := range racers {
			racer.Wait().Want(0)
		}
		d.wantTables("other")
		d.want("SELECT b, a FROM other", "a|b", "a|b")
	})
}
