package inspect_test

import (
	"strconv"
	"testing"

	"cdc/internal/cdctest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// fillWAL writes about that many MiB of WAL.
func fillWAL(megabytes int) string {
	return "SELECT count(pg_logical_emit_message(true, 'fill', repeat('x', 1 << 20))) FROM generate_series(1, " + strconv.Itoa(megabytes) + ")"
}

func createSlot(name string) string {
	return "SELECT pg_create_logical_replication_slot('" + name + "', 'pgoutput')"
}
