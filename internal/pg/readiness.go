package pg

import (
	"fmt"
	"regexp"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const oldestMajor = 14

// Faults lists what keeps this session's role from streaming changes.
func (s Server) Faults() []error {
	var faults []error
	add := func(message, hint string) {
		faults = append(faults, fault.New(fault.Usage, "%s", message).Hint("%s", hint))
	}
	if s.Major() < oldestMajor {
		add(fmt.Sprintf("the server is PostgreSQL %d, and streaming needs %d or later", s.Major(), oldestMajor), "upgrade it, or poll its tables: cdc poll --help")
	}
	faults = append(faults, fault.Split(s.oldStandby())...)
	if s.WalLevel != "logical" {
		remedy := s.ChangeSetting("wal_level", "logical", true)
		if s.InRecovery {
			remedy = "on the primary, and then here: " + remedy
		}
		add("wal_level is "+s.WalLevel+", and streaming needs logical", remedy)
	}
	if s.FreeSenders <= 0 {
		add(fmt.Sprintf("no WAL sender is free: max_wal_senders is %d", s.MaxSenders), s.ChangeSetting("max_wal_senders", fmt.Sprint(s.MaxSenders+10), true))
	}
	if !s.CanReplicate {
		add("role "+s.Role+" may not replicate", s.GrantReplicationSQL())
	}
	if s.RefusesPgoutput() {
		faults = append(faults, s.pgoutputFault())
	}
	return append(faults, fault.Split(s.WouldWait())...)
}

// Cautions lists the settings under which streaming works, but may lose its slot later.
func (s Server) Cautions() []error {
	if s.IdleSlotTimeout == 0 {
		return s.standbyCautions()
	}
	return append(s.standbyCautions(), fault.New(fault.Usage, "idle_replication_slot_timeout is %s: a capture that is stopped for longer loses its slot, and must copy the source again", s.IdleSlotTimeout).
		Hint("run it more often than that, or: %s", s.ChangeSetting("idle_replication_slot_timeout", "0", false)))
}

// WouldWait returns nil unless the server would take this session's stream for a synchronous standby.
func (s Server) WouldWait() error {
	if !namesStandby(s.SynchronousStandbyNames, s.ApplicationName) {
		return nil
	}
	return fault.New(fault.Usage, "synchronous_standby_names is '%s', so the server would take %s for a synchronous standby and make commits wait for it", s.SynchronousStandbyNames, s.ApplicationName).
		Hint("list only the real standbys: %s", s.ChangeSetting("synchronous_standby_names", "'standby1'", false))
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
		Hint("%s", s.ChangeSetting("max_replication_slots", fmt.Sprint(s.MaxSlots+10), true))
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
