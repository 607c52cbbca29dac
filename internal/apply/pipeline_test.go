package apply_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// source is a database and the command that captures it.
type source struct {
	*dbtest.Database
	capture []string
	streams bool
	version int
}

// newSource prepares listen for the whole database, or poll for the table t.
func newSource(t *testing.T, engine dbtest.Engine, streams bool, tables ...string) *source {
	s := &source{Database: engine.Database(t), streams: streams}
	s.Exec(t, tables...)
	s.capture = []string{"poll", "--table", "t", "--cursor", "version", "--reconcile", "0s", "--interval", "10ms"}
	if streams {
		s.Exec(t, "CREATE PUBLICATION p FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('"+s.Name+"', 'pgoutput')")
		s.capture = []string{"listen", "--slot", s.Name, "--publication", "p", "--allow", "all"}
	}
	s.capture = append(s.capture, "--dsn", s.DSN(), "-c", "c", "--batch-events", "7")
	return s
}

func (s *source) setBatchEvents(count string) {
	s.capture[slices.Index(s.capture, "--batch-events")+1] = count
}

// drain runs the whole pipeline once.
func (s *source) drain(d *destination, flags ...string) {
	d.t.Helper()
	capture := strings.Join(slices.Concat(s.capture, flags), "' '")
	d.cdc.Shell(fmt.Sprintf("cdc '%s' --once | cdc apply --create --to '%s' | cdc ack", capture, d.dsn)).Want(0)
}

// write makes a few random changes.
func (s *source) write(t *testing.T, random *rand.Rand) {
	var statements []string
	for range 25 {
		s.version++
		id := random.IntN(30)
		choices := []string{
			fmt.Sprintf("DELETE FROM t WHERE id = %d", id),
			fmt.Sprintf("INSERT INTO t VALUES (%d, 0, '%s', %d)", id, strings.Repeat(fmt.Sprint(s.version, " "), 1000), s.version),
			fmt.Sprintf("UPDATE t SET n = n + 1, version = %d WHERE id %% 5 = %d", s.version, id%5),
			fmt.Sprintf("UPDATE t SET id = %d, version = %d WHERE id = %d", id, s.version, random.IntN(30)),
		}
		if s.streams {
			choices = append(choices, fmt.Sprintf("INSERT INTO log VALUES (%d), (%[1]d)", id), fmt.Sprintf("UPDATE log SET n = n + 1 WHERE n = %d", id))
		}
		choice := random.IntN(len(choices))
		if needsRoom := choice == 1 || choice == 3; needsRoom {
			statements = append(statements, choices[0])
		}
		statements = append(statements, choices[choice])
	}
	s.Exec(t, statements...)
}

// killOne starts the pipeline, kills a stage once the destination has changed, and waits for the others to end.
func (s *source) killOne(t *testing.T, d *destination, random *rand.Rand, stage int) {
	var stages []*cdctest.Process
	var input *os.File
	for i, args := range [][]string{s.capture, {"apply", "--create", "--to", d.dsn}, {"ack"}} {
		command := d.cdc.Command(args...)
		next, output, err := os.Pipe()
		dbtest.Must(t, err)
		if i > 0 {
			command.Stdin = input
		}
		command.Stdout = output
		stages = append(stages, d.cdc.StartCommand(command))
		_, _, input = input.Close(), output.Close(), next
	}
	defer func() { _ = input.Close() }()

	const progress = "SELECT applied FROM cdc_progress WHERE target = 't'"
	before := d.Value(t, progress)
	cdctest.Eventually(t, "a batch is applied", func() bool {
		s.write(t, random)
		return d.Value(t, progress) != before
	})
	stages[stage].Kill()
	if stages[0].Running() {
		_ = syscall.Kill(stages[0].Pid(), syscall.SIGTERM) // it may end by itself at any moment
	}
	for _, process := range stages {
		process.Wait()
	}
}

func TestTheCopyEqualsTheSourceWhicheverStageIsKilled(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		for i, engine := range append([]dbtest.Engine{dbtest.PostgreSQL}, dbtest.Engines()...) {
			streams := i == 0
			t.Run(fmt.Sprint("from ", engine, " streaming ", streams), func(t *testing.T) {
				d, random := newDestination(t, d.Engine.Database(t)), rand.New(rand.NewPCG(1, uint64(i)))
				tables := []string{"CREATE TABLE t (id int PRIMARY KEY, n int, doc text, version int NOT NULL)", "INSERT INTO t VALUES (100, 0, 'first', 0)"}
				var copyFirst []string
				if streams {
					tables = append(tables, "ALTER TABLE t ALTER doc SET STORAGE EXTERNAL", "CREATE TABLE log (n int)", "ALTER TABLE log REPLICA IDENTITY FULL")
					copyFirst = []string{"--snapshot"}
				}
				s := newSource(t, engine, streams, tables...)
				s.write(t, random)
				s.drain(d, copyFirst...)
				for stage := range 3 {
					s.killOne(t, d, random, stage)
				}
				if streams {
					s.loseJournal(t, d, random)
				}
				s.drain(d)

				original := newDestination(t, s.Database)
				d.want("SELECT * FROM t", original.sorted("SELECT * FROM t")...)
				if streams {
					d.want("SELECT * FROM log", original.sorted("SELECT * FROM log")...)
				}
			})
		}
	})
}

// loseJournal applies changes without acknowledging them, so that the slot sends them again to a new capture.
func (s *source) loseJournal(t *testing.T, d *destination, random *rand.Rand) {
	s.write(t, random)
	d.pipe(d.cdc.OK(append(s.capture, "--once")...).Stdout, "--create").Want(0)
	dbtest.Must(t, os.RemoveAll(filepath.Join(d.cdc.Dir, "c")))
	s.setBatchEvents("11")
	s.write(t, random)
}

func TestApplyRefusesTheTableThatItsEventsCameFrom(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		s := newSource(t, d.Engine, false, "CREATE TABLE t (id int PRIMARY KEY, version int NOT NULL)", "INSERT INTO t VALUES (1, 1)")
		d = newDestination(t, s.Database)
		batches := d.cdc.OK(append(s.capture, "--once")...).Stdout
		d.pipe(batches, "--create").Want(2, "the table that the event came from")
		if d.Engine == dbtest.SQLite {
			link := filepath.Join(t.TempDir(), "link.db")
			dbtest.Must(t, os.Link(s.Name, link))
			d.cdc.Pipe(batches, "apply", "--to", link).Want(2, "the table that the event came from")
		}
		d.pipe(batches, "--create", "--map", "t=twin").Want(0)
		d.want("SELECT * FROM twin", "1|1")
	})
}

// A child table is copied before its parent, the copy is killed on its way, and a row with a TOAST value then moves into the part that is done.
func TestAnInterruptedSnapshotEndsInAnExactCopy(t *testing.T) {
	t.Parallel()
	tables := []string{
		"CREATE TABLE t (id int PRIMARY KEY, doc text)", "ALTER TABLE t ALTER doc SET STORAGE EXTERNAL",
		"CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES t ON UPDATE CASCADE)", "CREATE TABLE log (n int, pad text)",
	}
	s := newSource(t, dbtest.PostgreSQL, true, append(tables,
		"INSERT INTO t SELECT g, repeat('x', 300) FROM generate_series(1, 20000) g", "INSERT INTO t VALUES (30000, repeat('y', 9000))",
		"INSERT INTO child VALUES (1, 30000)", "INSERT INTO log SELECT g % 100, repeat('x', 300) FROM generate_series(1, 2000) g")...)
	s.setBatchEvents("1000")
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, tables...)

	// A small backlog keeps the copy from running ahead.
	listener := d.cdc.Start(append(s.capture, "--snapshot", "--max-backlog", "2MiB")...)
	for copiesParents := false; !copiesParents; {
		line := listener.Line()
		d.pipe(line).Want(0)
		copiesParents = strings.Contains(line, `"Table":"t"`)
	}
	listener.Kill()
	listener.Wait()
	s.Exec(t, "UPDATE t SET id = 0 WHERE id = 30000", "DELETE FROM t WHERE id IN (1, 20000)", "INSERT INTO log VALUES (1)")
	s.drain(d, "--max-backlog", "1GiB")

	original := newDestination(t, s.Database)
	for _, query := range []string{"SELECT count(*), sum(id), sum(length(doc)) FROM t", "TABLE child", "SELECT count(*), sum(n) FROM log"} {
		d.want(query, original.sorted(query)...)
	}
}

func TestTheCopyFollowsARestoredServerThroughResets(t *testing.T) {
	t.Parallel()
	server := dbtest.NewPostgres(t)
	s := &source{Database: server.Database(t)}
	s.Exec(t, "CREATE TABLE log (n int)", "CREATE PUBLICATION p FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
	s.capture = []string{"listen", "--slot", "s", "--publication", "p", "--allow", "all", "--dsn", s.DSN()}
	d := newDestination(t, dbtest.SQLite.Database(t))
	dbtest.Must(t, server.SaveCopy())
	s.Exec(t, "INSERT INTO log SELECT 1 FROM generate_series(1, 1000)")
	s.drain(d)

	dbtest.Must(t, server.RestoreCopy())
	s.Exec(t, "INSERT INTO log VALUES (2)")
	d.cdc.OK("reset", "-c", "s", "--accept-gap")
	s.drain(d)
	d.want("SELECT n, count(*) FROM log GROUP BY n", "1|1000", "2|1")

	d.cdc.OK("reset", "-c", "s", "--resync")
	s.drain(d)
	d.want("SELECT n FROM log", "2")
}

func TestAPollingCaptureThatIsRestoredLosesNoRow(t *testing.T) {
	t.Parallel()
	for column, spelling := range map[string]string{"int": "%d", "datetime": "'2026-01-01 10:00:%02d'"} {
		version := func(n int) string { return fmt.Sprintf(spelling, n) }
		s := newSource(t, dbtest.SQLite, false, "CREATE TABLE t (id int PRIMARY KEY, n int, version "+column+" NOT NULL)",
			"INSERT INTO t VALUES (1, 0, "+version(8)+"), (2, 0, "+version(7)+")")
		d := newDestination(t, dbtest.SQLite.Database(t))
		first := d.cdc.OK(append(s.capture, "--once")...).Stdout
		s.drain(d)
		capture, backup := filepath.Join(d.cdc.Dir, "c"), filepath.Join(t.TempDir(), "c")
		d.cdc.Shell(fmt.Sprintf("cp -a '%s' '%s'", capture, backup)).Want(0)
		for n := 9; n < 12; n++ {
			s.Exec(t, fmt.Sprintf("UPDATE t SET n = %d, version = %s WHERE id = 1", n, version(n)))
			s.drain(d)
		}
		d.pipe(first).Want(0)
		d.want("SELECT id, n FROM t", "1|11", "2|0")

		d.cdc.Shell(fmt.Sprintf("rm -r '%[1]s' && cp -a '%[2]s' '%[1]s'", capture, backup)).Want(0)
		s.Exec(t, "UPDATE t SET n = 12, version = "+version(12)+" WHERE id = 2")
		d.pipe(d.cdc.OK(append(s.capture, "--once")...).Stdout).Want(0, "was restored", "--resync")
		d.want("SELECT id, n FROM t", "1|11", "2|12")
		s.Exec(t, "DELETE FROM t WHERE id = 1")
		s.drain(d)
		d.want("SELECT id, n FROM t", "2|12")
	}
}
