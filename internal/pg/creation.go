package pg

import "cdc/internal/sqldb"

// Before it spills a large transaction, PostgreSQL 18 looks whether that was rolled back. If so, it can tell the plugin of the end
// of parts that it never sent. test_decoding faults at that, and so does any plugin while its slot is being created, and the whole
// server restarts. With this setting a connection spills every change, and does not look.
const (
	looksForRollbacksMajor = 18
	spillSetting           = "debug_logical_replication_streaming"
)

// SpillAllSQL keeps a connection's decoding from crashing the server. scope is SESSION or LOCAL. It is empty where there is no need.
func (s Server) SpillAllSQL(scope string) string {
	if s.Major() < looksForRollbacksMajor {
		return ""
	}
	return "SET " + scope + " " + spillSetting + " = immediate;"
}

// CreateSlotSQL creates a slot that listen can read, and that survives a failover where that is safe.
func (s Server) CreateSlotSQL(name string) string {
	if s.MakesFailoverSlots() {
		return s.createSlotSQL(name, "'pgoutput', failover => true")
	}
	return s.createSlotSQL(name, "'pgoutput'")
}

// CreateTemporarySlotSQL creates a slot that ends with its connection.
func (s Server) CreateTemporarySlotSQL(name, plugin string) string {
	return s.createSlotSQL(name, sqldb.Postgres.Literal(plugin)+", true")
}

func (s Server) createSlotSQL(name, otherArguments string) string {
	create := "SELECT pg_create_logical_replication_slot(" + sqldb.Postgres.Literal(name) + ", " + otherArguments + ")"
	if s.Major() < looksForRollbacksMajor {
		return create + ";"
	}
	return create + " FROM set_config('" + spillSetting + "', 'immediate', true);"
}
