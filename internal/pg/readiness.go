package pg

import (
	"fmt"
	"regexp"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const (
	oldestMajor  = 14
	needsRestart = " -- then restart the server"
)

// Faults lists what keeps this session's role from streaming changes.
func (s Server) Faults() []error {
	var faults []error
	add := func(message, hint string) {
		faults = append(faults, fault.New(fault.Usage, "%s", message).Hint("%s", hint))
	}
	if s.Major() < oldestMajor {
		add(fmt.Sprintf("the server is PostgreSQL %d, and streaming needs %d or later", s.Major(), oldestMajor), "upgrade it, or poll its tables: cdc poll --help")
	}
	if s.InRecovery {
		add("the server is a standby, and streaming needs the primary", "name the primary in the DSN, or list both hosts with target_session_attrs=read-write")
	}
	if s.WalLevel != "logical" {
		add("wal_level is "+s.WalLevel+", and streaming needs logical", "ALTER SYSTEM SET wal_level = logical;"+needsRestart)
	}
	if s.FreeSenders <= 0 {
		add(fmt.Sprintf("no WAL sender is free: max_wal_senders is %d", s.MaxSenders), fmt.Sprintf("ALTER SYSTEM SET max_wal_senders = %d;"+needsRestart, s.MaxSenders+10))
	}
	if !s.CanReplicate {
		add("role "+s.Role+" may not replicate", s.GrantReplicationSQL())
	}
	return append(faults, fault.Split(s.WouldWait())...)
}

// WouldWait returns nil unless the server would take this session's stream for a synchronous standby.
func (s Server) WouldWait() error {
	if !namesStandby(s.SynchronousStandbyNames, s.ApplicationName) {
		return nil
	}
	return fault.New(fault.Usage, "synchronous_standby_names is '%s', so the server would take %s for a synchronous standby and make commits wait for it", s.SynchronousStandbyNames, s.ApplicationName).
		Hint("list only the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'standby1'; SELECT pg_reload_conf();")
}

// GrantReplicationSQL lets the session's role replicate.
func (s Server) GrantReplicationSQL() string {
	if s.CloudRole != "" {
		return "GRANT " + sqldb.Postgres.Quote(s.CloudRole) + " TO " + sqldb.Postgres.Quote(s.Role) + ";"
	}
	return "ALTER ROLE " + sqldb.Postgres.Quote(s.Role) + " REPLICATION;"
}

// NoFreeSlot returns nil if another slot can be created.
func (s Server) NoFreeSlot() error {
	if s.FreeSlots > 0 {
		return nil
	}
	return fault.New(fault.Usage, "no replication slot is free: max_replication_slots is %d", s.MaxSlots).
		Hint("ALTER SYSTEM SET max_replication_slots = %d;"+needsRestart, s.MaxSlots+10)
}

var (
	standbyCount = regexp.MustCompile(`^\s*(?i:first|any)?\s*\d+\s*\(`)
	standbyName  = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,()]+`)
)

// namesStandby matches as the server does: in any letter case, quoted or not.
func namesStandby(setting, application string) bool {
	for _, name := range standbyName.FindAllString(standbyCount.ReplaceAllString(setting, ""), -1) {
		if len(name) > 1 && name[0] == '"' {
			name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
		}
		if name == "*" || strings.EqualFold(name, application) {
			return true
		}
	}
	return false
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// CheckSlotName refuses a name that no slot can have. One that passes is safe unquoted in a replication command.
func CheckSlotName(name string) error {
	if slotName.MatchString(name) {
		return nil
	}
	return fault.New(fault.Usage, "%q cannot be a slot's name, which is up to 63 lower-case letters, digits and underscores", name).
		Hint("SELECT slot_name FROM pg_replication_slots;")
}

// CreateSlotSQL creates a slot that listen can read.
func CreateSlotSQL(name string) string {
	return "SELECT pg_create_logical_replication_slot(" + sqldb.Postgres.Literal(name) + ", 'pgoutput');"
}

// DropSlotSQL drops a slot.
func DropSlotSQL(name string) string {
	return "SELECT pg_drop_replication_slot(" + sqldb.Postgres.Literal(name) + ");"
}

// SlotFaults lists what keeps listen from reading the slot, which is nil if it is missing.
// Invalidation is not among them: that is lost continuity.
func SlotFaults(server Server, name string, slot *Slot) []error {
	if err := CheckSlotName(name); err != nil {
		return []error{err}
	}
	if slot == nil {
		faults := []error{fault.New(fault.Usage, "slot %s does not exist", name).Hint("%s", CreateSlotSQL(name))}
		return append(faults, fault.Split(server.NoFreeSlot())...)
	}
	// The slot may be another program's, so no hint drops it.
	own := name[:min(len(name), 59)] + "_cdc"
	var faults []error
	unfit := func(format string, args ...any) {
		faults = append(faults, fault.New(fault.Usage, format, args...).Hint("%s -- then use --slot %s", CreateSlotSQL(own), own))
	}
	if slot.Physical {
		unfit("slot %s is physical: it keeps WAL for a standby or a backup, and decodes no rows", name)
		return faults
	}
	if slot.Database != server.Database {
		faults = append(faults, fault.New(fault.Usage, "slot %s belongs to database %s, but the DSN names %s", name, slot.Database, server.Database).
			Hint("name database %s in the DSN", slot.Database))
	}
	if slot.Plugin != "pgoutput" {
		unfit("slot %s uses the plugin %s, and listen needs pgoutput", name, slot.Plugin)
	}
	if slot.Temporary {
		unfit("slot %s is temporary, and goes with the session that made it", name)
	}
	if slot.TwoPhase {
		unfit("slot %s is two-phase, and would send prepared transactions that may yet roll back", name)
	}
	return faults
}

// MissingPublication is the fault for a publication that does not exist.
func MissingPublication(name string) error {
	return fault.New(fault.Usage, "publication %s does not exist in this database", name).
		Hint("CREATE PUBLICATION %s FOR TABLE your_table; -- before the slot: a slot cannot send changes older than its publication", sqldb.Postgres.Quote(name))
}
