package dbtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// All reports whether this run is scripts/test --all.
func All() bool { return os.Getenv("CDC_TEST_ALL") != "" }

// OnlyWithAll leaves a test to scripts/test --all, and says why.
func OnlyWithAll(t testing.TB, because string) {
	t.Helper()
	if !All() {
		t.Skipf("runs under scripts/test --all, because %s", because)
	}
}

// Installed returns the path of something that scripts/test --install keeps, such as "duckdb/bin/duckdb".
func Installed(name string) (string, error) {
	dir := os.Getenv("CDC_TEST_SERVERS")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if os.Geteuid() == 0 {
			cache, err = "/var/cache", nil // root's servers run as nobody, who cannot read root's home
		}
		if err != nil {
			return "", err
		}
		dir = filepath.Join(cache, "cdc-test-servers")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w: run scripts/test --install", err)
	}
	return path, nil
}

// Jars returns the class path of a peer in scripts/peers.
func Jars(name string) (string, error) {
	dir, err := Installed(name)
	return filepath.Join(dir, "*"), err
}

// Java returns the path of the program that runs those peers.
func Java() (string, error) { return SystemProgram("java", "default-jdk-headless") }
