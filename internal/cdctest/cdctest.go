// Package cdctest drives the real cdc binary, as a user's script would.
//
// It shares no code with the product, so that its parsers check the output formats.
//
//	func TestMain(m *testing.M) { cdctest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		cdc := cdctest.New(t)
//		events := cdc.OK("poll", "--dsn", dsn, "--table", "t", "--cursor", "u", "--once").Events()
//	}
package cdctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cdc/internal/dbtest"
)

// Patience bounds every wait; it is generous because tests share the machine.
const Patience = 2 * time.Minute

var buildDir string

var binary = sync.OnceValues(func() (path string, err error) {
	if path := os.Getenv("CDC_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	if buildDir, err = os.MkdirTemp("", "cdc-build-"); err != nil {
		return "", err
	}
	return Build(buildDir)
})

// Build compiles cdc into dir, with extra flags for go build.
func Build(dir string, flags ...string) (path string, err error) {
	path = filepath.Join(dir, "cdc")
	build := exec.Command("go", append(append([]string{"build", "-o", path}, flags...), "cdc/cmd/cdc")...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building cdc: %w\n%s", err, out)
	}
	return path, nil
}

// Binary returns $CDC_TEST_BINARY, which must be named cdc, or else builds cdc once.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	dbtest.Must(t, err)
	return path
}

// Main is [dbtest.Main] for packages that also use the binary.
func Main(m *testing.M) {
	dbtest.Main(m)
	_ = os.RemoveAll(buildDir)
}

// Environ is a clean environment with binary first on PATH and captures under home/captures.
func Environ(binary, home string) []string {
	return []string{
		"PATH=" + filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + home,
		"CDC_DIR=" + filepath.Join(home, "captures"),
	}
}

// CDC runs the binary for one test, with captures of its own.
type CDC struct {
	// Home is the working and home directory of every command.
	Home string
	// Dir is CDC_DIR.
	Dir string
	// Env is the whole environment; a later entry overrides an earlier one.
	Env []string

	t testing.TB
}

// New returns a CDC with no captures.
func New(t testing.TB) *CDC {
	t.Helper()
	home := t.TempDir()
	return &CDC{Home: home, Dir: filepath.Join(home, "captures"), Env: Environ(Binary(t), home), t: t}
}

// Command prepares cdc without starting it.
func (c *CDC) Command(args ...string) *exec.Cmd { return c.command(Binary(c.t), args...) }

func (c *CDC) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = c.Home, c.Env
	return cmd
}

func (c *CDC) shell(script string) *exec.Cmd {
	return c.command("bash", "-eo", "pipefail", "-c", script)
}

// Run runs cdc to its end, whatever its status.
func (c *CDC) Run(args ...string) Result {
	c.t.Helper()
	return c.Start(args...).Wait()
}

// OK runs cdc and fails the test unless it exits 0.
func (c *CDC) OK(args ...string) Result {
	c.t.Helper()
	return c.Run(args...).Want(0)
}

// Pipe is Run with a standard input.
func (c *CDC) Pipe(stdin string, args ...string) Result {
	c.t.Helper()
	cmd := c.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return c.StartCommand(cmd).Wait()
}

// Shell runs a bash script, such as a pipeline, with -e and pipefail.
func (c *CDC) Shell(script string) Result {
	c.t.Helper()
	return c.StartShell(script).Wait()
}

// Status returns what `cdc status --format json` says of one capture.
func (c *CDC) Status(capture string, flags ...string) Status {
	c.t.Helper()
	result := c.OK(append([]string{"status", "--format", "json", "-c", capture}, flags...)...)
	statuses := parse[Status](c.t, result.Stdout)
	if len(statuses) != 1 {
		c.t.Fatalf("want one status, got %v", result)
	}
	return statuses[0]
}

// Result is what a finished command left.
type Result struct {
	// Status is the exit status, or 128 + the signal that ended the process.
	Status         int
	Stdout, Stderr string

	t    testing.TB
	args []string
}

func (r Result) String() string {
	return fmt.Sprintf("%q: status %d\nstdout: %.2000s\nstderr: %s", r.args, r.Status, r.Stdout, r.Stderr)
}

// Want fails the test unless the status is as given and standard error holds every text.
func (r Result) Want(status int, inStderr ...string) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("want status %d from %v", status, r)
	}
	for _, text := range inStderr {
		if !strings.Contains(r.Stderr, text) {
			r.t.Fatalf("want %q on standard error of %v", text, r)
		}
	}
	return r
}

// Batches parses standard output in batch format.
func (r Result) Batches() []Batch {
	r.t.Helper()
	return parse[Batch](r.t, r.Stdout)
}

// Events joins the events of Batches.
func (r Result) Events() (events []Event) {
	r.t.Helper()
	for _, batch := range r.Batches() {
		events = append(events, batch.Events...)
	}
	return events
}

// Rows parses standard output in rows format.
func (r Result) Rows() []Row {
	r.t.Helper()
	return parse[Row](r.t, r.Stdout)
}

func parse[T any](t testing.TB, text string) []T {
	t.Helper()
	values, err := ParseLines[T](text)
	dbtest.Must(t, err)
	return values
}

// Eventually fails the test unless condition comes true within [Patience].
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !condition(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(pause)
	}
}
