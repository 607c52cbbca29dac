package pg

import (
	"regexp"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// CheckSlotName refuses a name that no slot can have. One that passes is safe unquoted in a replication command.
func CheckSlotName(name string) error {
	if slotName.MatchString(name) {
		return nil
	}
	return fault.New(fault.Usage, "%q cannot be a slot's name, which is up to 63 lower-case letters, digits and underscores", name).
		Hint("SELECT slot_name FROM pg_replication_slots;")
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
		missing := fault.New(fault.Usage, "slot %s does not exist", name).Hint("%s", server.CreateSlotSQL(name))
		if server.InRecovery && server.oldStandby() == nil {
			missing = missing.Hint("the server is a standby, where that waits for the primary; %s", IdleStandbyHint)
		}
		return append([]error{missing}, fault.Split(server.NoFreeSlot())...)
	}
	if server.IsCopy(slot) {
		return []error{copiedSlotFault(name)}
	}
	var faults []error
	unfit := func(format string, args ...any) {
		faults = append(faults, replaceSlot(fault.New(fault.Usage, format, args...), server, slot))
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

// replaceSlot adds the way to a slot that listen can read. The unfit one may be another program's, so no hint drops it.
// A new slot would skip what the old one has yet to send, while a copy starts where that one stands.
func replaceSlot(unfit *fault.Error, server Server, slot *Slot) error {
	own := slot.Name[:min(len(slot.Name), 59)] + "_cdc"
	if slot.Physical || slot.Invalidated || slot.Database != server.Database {
		return unfit.Hint("%s -- then use --slot %s", server.CreateSlotSQL(own), own)
	}
	literal := sqldb.Postgres.Literal
	return unfit.Hint("SELECT pg_copy_logical_replication_slot(%s, %s, false, 'pgoutput'); -- then use --slot %s", literal(slot.Name), literal(own), own).
		Hint("the copy keeps the backlog, but cannot send changes older than the publication: if that is new, first let the slot's own reader get past its creation")
}

// StreamFaults lists what is wrong with a publication and a slot, in the order in which to mend it.
// The publication comes first: a slot that is older fails for good at the first change between the two.
func StreamFaults(server Server, slotName string, slot *Slot, publication string, publicationExists bool) []error {
	faults := SlotFaults(server, slotName, slot)
	if publicationExists {
		return faults
	}
	missing := missingPublication(publication)
	if slot != nil && len(faults) == 0 {
		missing = missing.Hint("if it is not just misspelt, slot %s is older, so make that again afterwards: %s %s", slotName, DropSlotSQL(slotName), server.CreateSlotSQL(slotName))
	}
	return append([]error{missing}, faults...)
}

// MissingPublication is the fault for a publication that does not exist.
func MissingPublication(name string) error { return missingPublication(name) }

func missingPublication(name string) *fault.Error {
	return fault.New(fault.Usage, "publication %s does not exist in this database", name).
		Hint("CREATE PUBLICATION %s FOR TABLE your_table; -- before the slot: a slot cannot send changes older than its publication", sqldb.Postgres.Quote(name))
}
