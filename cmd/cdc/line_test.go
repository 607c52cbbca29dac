package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestAHugeLineIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	for _, input := range []struct{ opening, command string }{{"", "ack"}, {`{"Receipt":"`, "ack"}, {`{"Events":[{"EventId":"`, "apply --to copy.db"}} {
		cdc.Shell(fmt.Sprintf(`ulimit -v 2000000; cdc %s < <(printf %%s '%s'; head -c 1000000000 /dev/zero | tr '\0' x)`, input.command, input.opening)).
			Want(5, "line 1 is over 256 MiB", "--max-line")
	}
}

func TestTheWidestOrdinaryTransactionIsTakenInLittleMemory(t *testing.T) {
	s := newStage(t)
	columns := make([]string, 400)
	for i := range columns {
		columns[i] = fmt.Sprintf("%s_%03d text", strings.Repeat("long_name_", 3), i)
	}
	s.db.Exec(t, "CREATE TABLE wide (id int PRIMARY KEY, "+strings.Join(columns, ", ")+")", "ALTER PUBLICATION p ADD TABLE wide",
		"INSERT INTO wide (id) SELECT generate_series(1, 10000)")
	s.Shell("cdc listen -c c --once --allow schema-changes > line; test $(wc -c < line) -gt $((256 << 20))").Want(0)

	for _, command := range []string{"apply --to copy.db --create", "ack"} {
		process := s.shellCommand("exec cdc " + command + " < line")
		s.StartCommand(process).Wait().Want(0)
		if peak := peakMemory(process); peak > 256<<20 {
			t.Errorf("%s took %d MiB", command, peak>>20)
		}
	}
	copied, err := dbtest.OpenSQLite(s.Home + "/copy.db")
	dbtest.Must(t, err)
	defer copied.Close()
	if rows := copied.Value(t, "SELECT count(*) FROM wide"); rows != "10000" || s.pending() != 0 {
		t.Fatal(rows, s.pending())
	}
}

func (s *stage) shellCommand(script string) *exec.Cmd {
	process := exec.Command("bash", "-c", script)
	process.Dir, process.Env = s.Home, s.Env
	return process
}

func peakMemory(ended *exec.Cmd) int64 {
	peak := ended.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}
