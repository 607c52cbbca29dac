package cdctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"cdc/internal/dbtest"
)

// ReleasedCommit is the release whose captures, copies and scripts must keep working.
const ReleasedCommit = "04160b5"

// BuildReleased returns the released cdc, which it builds from git's history once and keeps in the user's cache.
func BuildReleased() (path string, err error) { return released() }

var released = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "cdc-tests", ReleasedCommit)
	path := filepath.Join(dir, "cdc")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	if err := ExportReleased(source); err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", "cdc", "./cmd/cdc")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the released cdc: %w\n%s", err, out)
	}
	// The tests of several packages may be building it at once, and none may see half a binary.
	return path, os.Rename(filepath.Join(source, "cdc"), path)
})

// ExportReleased writes the released source code into dir.
func ExportReleased(dir string) error {
	const export = `cd "$(git rev-parse --show-toplevel)" && git archive "$1" | tar -x -C "$2"`
	if out, err := exec.Command("bash", "-o", "pipefail", "-c", export, "export", ReleasedCommit, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("the release, commit %s, is not in this clone's history; get it with `git fetch --unshallow`: %s",
			ReleasedCommit, strings.TrimSpace(string(out)))
	}
	return nil
}

// StartReleased is StartShell for a script in which cdc is the released binary. It shares c's captures.
func (c *CDC) StartReleased(script string) *Process {
	c.t.Helper()
	path, err := BuildReleased()
	dbtest.Must(c.t, err)
	cmd := c.shell(script)
	cmd.Env = append(slices.Clone(c.Env), "PATH="+filepath.Dir(path)+string(os.PathListSeparator)+os.Getenv("PATH"))
	return c.StartCommand(cmd)
}

// Released runs a script in which cdc is the released binary to its end.
func (c *CDC) Released(script string) Result {
	c.t.Helper()
	return c.StartReleased(script).Wait()
}
