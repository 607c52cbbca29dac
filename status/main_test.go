package status_test

import (
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%s", part, text)
		}
	}
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		t.Errorf("want %s in:\n%s", pattern, text)
	}
}

// onTerminal runs a command on a terminal of 80 columns, and returns all that it wrote there.
func onTerminal(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	terminal := startOnTerminal(t, command)
	screen, _ := io.ReadAll(terminal) // Linux ends a terminal's output with an error
	if err := command.Wait(); err != nil {
		t.Fatalf("%v: %s", err, screen)
	}
	return strings.ReplaceAll(string(screen), "\r\n", "\n")
}

func startOnTerminal(t *testing.T, command *exec.Cmd) io.Reader {
	t.Helper()
	command.SysProcAttr = nil
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Cols: 80, Rows: 24})
	dbtest.Must(t, err)
	t.Cleanup(func() { _, _ = command.Process.Kill(), terminal.Close() })
	return terminal
}

// fillWAL writes about that many MiB of WAL.
func fillWAL(megabytes int) string {
	return "SELECT count(pg_logical_emit_message(true, 'fill', repeat('x', 1 << 20))) FROM generate_series(1, " + strconv.Itoa(megabytes) + ")"
}

func createSlot(name string) string {
	return "SELECT pg_create_logical_replication_slot('" + name + "', 'pgoutput')"
}
