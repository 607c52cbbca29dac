package packaging_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func excerpt(t *testing.T, file, pattern string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	dbtest.Must(t, err)
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		t.Fatalf("%s has no %s", file, pattern)
	}
	return string(match[1])
}

// A shell stands in for systemd, which reads these lines the same way.
func TestUnitRunsTheDocumentedService(t *testing.T) {
	db := dbtest.PostgreSQL.Database(t)
	db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY)", "CREATE PUBLICATION orders FOR TABLE orders",
		"SELECT pg_create_logical_replication_slot('orders', 'pgoutput')", "INSERT INTO orders VALUES (1)")
	cdc := cdctest.New(t)
	script := strings.NewReplacer(
		"%i", "orders",
		"/var/lib/cdc", cdc.Dir,
		"/usr/bin/cdc", "cdc",
		"/usr/local/bin/load-orders", "cat",
		"postgres://cdc@db.example.com/shop", db.DSN(),
	).Replace(strings.Join([]string{
		"set -a; ulimit -c " + excerpt(t, "cdc@.service", `\nLimitCORE=(.*)`),
		excerpt(t, "cdc@.service", `\nEnvironment=(.*)`),
		excerpt(t, "../docs/install.md", "(?s)```ini\n(.*?)```"),
		"exec " + excerpt(t, "cdc@.service", `\nExecStart=(.*)`),
	}, "\n"))

	service := cdc.StartShell(script)
	if got := service.Events(1)[0].String(); got != "insert orders id=1" {
		t.Errorf("the consumer got %q", got)
	}
	cdctest.Eventually(t, "the batch is acknowledged", func() bool { return cdc.Status("orders").Delivery[0].PendingEvents == 0 })
	service.Stop().Want(0)

	// Go's runtime treats SIGQUIT as it does a panic or a lack of memory.
	db.Exec(t, "INSERT INTO orders VALUES (2)")
	service = cdc.StartShell(script)
	service.Events(1)
	service.Signal(syscall.SIGQUIT)
	crashed := service.Wait()
	leftDown := strings.Fields("0 " + excerpt(t, "cdc@.service", `\nRestartPreventExitStatus=(.*)`))
	if slices.Contains(leftDown, strconv.Itoa(crashed.Status)) {
		t.Errorf("a crash exits %d, which systemd does not restart", crashed.Status)
	}
}
