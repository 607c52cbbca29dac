package pg

import (
	"cdc/internal/fault"
)

// standbyMajor is the first version that decodes on a standby.
const standbyMajor = 16

// IdleStandbyHint is for a wait on a standby for a new slot. That begins at the primary's next record of its
// open transactions, which comes every 15 s while the primary is written to, and else never.
const IdleStandbyHint = "to end the wait, run this on the primary: SELECT pg_log_standby_snapshot();"

// oldStandby refuses a standby that cannot decode.
func (s Server) oldStandby() error {
	if !s.InRecovery || s.Major() >= standbyMajor {
		return nil
	}
	return fault.New(fault.Usage, "the server is a standby, and streaming there needs PostgreSQL %d or later", standbyMajor).Hint("name the primary in the DSN, or list both hosts")
}

// standbyCautions lists what lets the primary remove catalog rows that a standby's slots need.
func (s Server) standbyCautions() (cautions []error) {
	if !s.InRecovery || s.oldStandby() != nil {
		return nil
	}
	const risk = "%s, so a VACUUM on the primary can invalidate this standby's slots, and a capture must then copy the source again"
	if !s.HotStandbyFeedback {
		cautions = append(cautions, fault.New(fault.Usage, risk, "hot_standby_feedback is off").Hint("%s", s.ChangeSetting("hot_standby_feedback", "on", false)))
	}
	if s.PrimarySlotName == "" {
		cautions = append(cautions, fault.New(fault.Usage, risk, "primary_slot_name is empty and the feedback lapses with each disconnection").
			Hint("on the primary: SELECT pg_create_physical_replication_slot('standby1'); then here: %s", s.ChangeSetting("primary_slot_name", "'standby1'", false)))
	}
	return cautions
}

// IsCopy reports whether the slot is a standby's copy of a failover slot, which nothing can read before a promotion.
func (s Server) IsCopy(slot *Slot) bool { return s.InRecovery && slot != nil && slot.Synced }

func copiedSlotFault(name string) error {
	return fault.New(fault.Usage, "the server is a standby, where slot %s is a copy that can be read only after a promotion", name).
		Hint("name the primary in the DSN, or list both hosts; to read this standby, give it a slot of its own")
}

// NotReplayed returns a transient fault while a standby is short of a position, as it is for a while after a restart.
func (s Server) NotReplayed(position uint64) error {
	if !s.InRecovery || uint64(s.FlushLSN) >= position {
		return nil
	}
	return fault.Transient("the standby has replayed up to %s, and the journal is further", s.FlushLSN).Hint("check that it follows its primary")
}
