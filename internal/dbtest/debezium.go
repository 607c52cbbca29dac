package dbtest

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"cdc/internal/dbtest/child"
)

// Debezium is a JVM that runs real connectors. scripts/peers/debezium/Runner.java lists its commands.
type Debezium struct {
	Pid int

	dir      string
	commands io.WriteCloser
	answers  *bufio.Scanner
	exited   chan struct{}
}

// StartDebezium starts a JVM with those flags, which keeps its files in dir.
func StartDebezium(dir string, flags ...string) (*Debezium, error) {
	java, err := Java()
	if err != nil {
		return nil, err
	}
	jars, err := Jars("debezium")
	if err != nil {
		return nil, err
	}
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the source tree: %w", err)
	}
	runner := filepath.Join(strings.TrimSpace(string(module)), "scripts/peers/debezium/Runner.java")
	command := exec.Command(java, append(flags, "-Duser.timezone=UTC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars, runner)...)
	d := &Debezium{dir: dir}
	log, err := os.Create(filepath.Join(dir, "debezium.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	answers, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	command.Stdout, command.Stderr, d.answers = stdout, log, bufio.NewScanner(answers)
	if d.commands, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	if d.exited, err = child.Start(command); err != nil {
		return nil, err
	}
	_ = stdout.Close() // or a JVM that dies would leave its answers open
	d.Pid = command.Process.Pid
	return d, d.await()
}

func (d *Debezium) await() error {
	if !d.answers.Scan() {
		<-d.exited
	}
	return d.Err()
}

// Err is nil while the JVM runs. It ends at the first failure of a connector.
func (d *Debezium) Err() error {
	select {
	case <-d.exited:
		log, _ := os.ReadFile(filepath.Join(d.dir, "debezium.log"))
		return fmt.Errorf("the JVM with Debezium has ended:\n%s", log[max(0, len(log)-8000):])
	default:
		return nil
	}
}

// Do gives the runner a command, and waits until it is done.
func (d *Debezium) Do(words ...string) error {
	_, _ = fmt.Fprintln(d.commands, strings.Join(words, "\t")) // await tells why it failed
	return d.await()
}

// Connect starts a connector that appends "values" or "messages" to a file. Its name is also its topics' prefix and its slot.
// One of an earlier one's name goes on from that one's offset.
func (d *Debezium) Connect(form, file, name string, db *Database, settings map[string]string) error {
	host, port, _ := net.SplitHostPort(db.Addr)
	own := filepath.Join(d.dir, name)
	properties := map[string]string{
		"name": name, "topic.prefix": name, "database.hostname": host, "database.port": port, "database.password": "",
		"offset.storage.file.filename": own + ".offsets",
	}
	if db.Engine == PostgreSQL {
		maps.Copy(properties, map[string]string{
			"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput",
			"database.user": "postgres", "database.dbname": db.Name, "slot.name": name,
		})
	} else {
		maps.Copy(properties, map[string]string{
			"connector.class": "io.debezium.connector.mysql.MySqlConnector", "include.schema.changes": "false",
			"database.user": "root", "database.include.list": db.Name, "database.server.id": strconv.FormatInt(lastServerID.Add(1), 10),
			"schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory", "schema.history.internal.file.filename": own + ".history",
		})
	}
	maps.Copy(properties, settings)
	var text strings.Builder
	for name, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", name, strings.ReplaceAll(value, `\`, `\\`))
	}
	if err := os.WriteFile(own+".properties", []byte(text.String()), 0o600); err != nil {
		return err
	}
	return d.Do(form, own+".properties", file)
}

// Close kills the JVM.
func (d *Debezium) Close() {
	if d.Err() == nil {
		_ = syscall.Kill(d.Pid, syscall.SIGKILL)
		<-d.exited
	}
}
