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
	arguments := sqldb.Postgres.Literal(name) + ", 'pgoutput'"
	if s.MakesFailoverSlots() {
		arguments += ", failover => true"
	}
	return s.selectSpillingAll("pg_create_logical_replication_slot(" + arguments + ")")
}

// CreateTemporarySlotSQL creates a slot that ends with its connection.
func (s Server) CreateTemporarySlotSQL(name, plugin string) string {
	literal := sqldb.Postgres.Literal
	return s.selectSpillingAll("pg_catalog.pg_create_logical_replication_slot(" + literal(name) + ", " + literal(plugin) + ", true)")
}

func (s Server) selectSpillingAll(call string) string {
	if s.Major() < looksForRollbacksMajor {
		return "SELECT " + call + ";"
	}
	return "SELECT " + call + " FROM pg_catalog.set_config('" + spillSetting + "', 'immediate', true);"
}
