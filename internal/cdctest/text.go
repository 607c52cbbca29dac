package cdctest

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"cdc/internal/dbtest"
)

// WantAll fails the test unless the text holds every part.
func WantAll(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// WantNone fails the test if the text holds any part.
func WantNone(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%s", part, text)
		}
	}
}

// WantMatch fails the test unless the text matches a pattern, in which ^ and $ match at each line.
func WantMatch(t testing.TB, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		t.Errorf("want %s in:\n%s", pattern, text)
	}
}

// OnTerminal runs a command on a terminal of 80 columns, and returns all that it wrote there. The command must exit 0.
func OnTerminal(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	screen, _ := io.ReadAll(StartOnTerminal(t, command)) // Linux ends a terminal's output with an error
	if err := command.Wait(); err != nil {
		t.Fatalf("%v: %s", err, screen)
	}
	return strings.ReplaceAll(string(screen), "\r\n", "\n")
}

// StartOnTerminal starts a command on a terminal of 80 columns, and returns its screen and keyboard.
func StartOnTerminal(t testing.TB, command *exec.Cmd) *os.File {
	t.Helper()
	command.SysProcAttr = nil
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Cols: 80, Rows: 24})
	dbtest.Must(t, err)
	t.Cleanup(func() { _, _ = command.Process.Kill(), terminal.Close() })
	return terminal
}
