package pg

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// From PostgreSQL 17 on, a standby keeps a copy of each slot that is marked for failover. The primary sends
// such a slot's reader nothing before the physical slots in synchronized_standby_slots have it,
// so that the reader is never ahead of the standby that is promoted.
const failoverMajor = 17

// standbyLag is how far behind a standby must be to be named as the cause of a wait. One that keeps up is always a little behind.
const standbyLag = 1 << 20

// Standby is an entry of synchronized_standby_slots, as the primary sees it.
type Standby struct {
	Slot       string
	Usable     bool // it is a physical slot, and not invalidated
	Connected  bool
	Reached    pglogrepl.LSN // how far it has flushed
	HoldsSlots bool          // its feedback tells of a logical slot there
}

const standbysQuery = `
SELECT name, COALESCE(slot_type = 'physical' AND invalidation_reason IS NULL, false), COALESCE(active, false),
	COALESCE(restart_lsn, '0/0')::text, catalog_xmin IS NOT NULL
FROM unnest($1::text[]) WITH ORDINALITY listed(name, place) LEFT JOIN pg_catalog.pg_replication_slots ON slot_name::text = name ORDER BY place`

func readStandbys(ctx context.Context, conn *pgx.Conn, setting string) ([]Standby, error) {
	var names []string
	for _, name := range sqldb.SplitNames(setting) {
		names = append(names, strings.ToLower(strings.Trim(name, `"`)))
	}
	if names == nil {
		return nil, nil
	}
	rows, _ := conn.Query(ctx, standbysQuery, oneTrip, names) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Standby])
}

// absence says why a standby confirms nothing, or is empty.
func (s Standby) absence() string {
	switch {
	case !s.Usable:
		return "synchronized_standby_slots names " + s.Slot + ", which is no valid physical slot"
	case !s.Connected:
		return "the standby of physical slot " + s.Slot + " is not connected"
	}
	return ""
}

func (s Server) absentStandbys() (absences []string) {
	for _, standby := range s.Standbys {
		if absence := standby.absence(); absence != "" {
			absences = append(absences, absence)
		}
	}
	return absences
}

// MakesFailoverSlots reports whether a new slot is safe as a failover slot. With no standby listed, its reader could get
// ahead of them all, and it would only cost speed; with a listed one away, it would send nothing.
func (s Server) MakesFailoverSlots() bool { return len(s.Standbys) > 0 && s.absentStandbys() == nil }

// WhyNoFailoverSlot names the standbys whose absence alone keeps a new slot from being a failover slot, or is empty.
func (s Server) WhyNoFailoverSlot() string { return strings.Join(s.absentStandbys(), ", and ") }

// MarkForFailoverHint says how to make a failover slot of one that exists.
func MarkForFailoverHint(slot string) string {
	return "while nothing reads the slot, in psql with replication=database: ALTER_REPLICATION_SLOT " + slot + " (FAILOVER true);"
}

// AwaitedStandby returns a transient fault if a slot can send nothing more, because a standby that it waits for is away.
func (s Server) AwaitedStandby(slot *Slot) error {
	absences := s.absentStandbys()
	if !slot.Failover || absences == nil {
		return nil
	}
	var others []string
	for _, standby := range s.Standbys {
		if standby.absence() == "" {
			others = append(others, standby.Slot)
		}
	}
	return fault.Transient("slot %s is held up: %s", slot.Name, strings.Join(absences, ", and ")).
		Hint("start that standby; or if it is gone for good: %s", s.listStandbys(others...))
}

func (s Server) listStandbys(slots ...string) string {
	return s.ChangeSetting("synchronized_standby_slots", sqldb.Postgres.Literal(strings.Join(slots, ", ")), false)
}

// Failover is what would become of a logical slot in a failover. Its JSON form is part of inspect and status.
type Failover struct {
	Survives    bool
	Explanation string
	HeldUpBy    []string `json:",omitempty"` // the physical slots of the standbys that its reader waits for
	Holdup      string   `json:",omitempty"` // that in words

	HoldupHints []string `json:"-"`
	Hints       []string `json:"-"` // to make it survive, on a server that is set up for that in part
}

// Verdict is the explanation as a sentence about the slot.
func (f Failover) Verdict() string {
	if f.Survives {
		return "would survive a failover: " + f.Explanation
	}
	return "would not survive a failover: " + f.Explanation
}

// JudgeFailover says what would become of a logical slot.
func (s Server) JudgeFailover(slot *Slot) Failover {
	var judged Failover
	switch {
	case slot.Invalidated:
		judged.Explanation = "it is invalidated"
	case s.InRecovery:
		judged = judgeOnStandby(slot)
	case slot.Temporary:
		judged.Explanation = "it is temporary"
	case s.Major() < failoverMajor:
		judged.Explanation = fmt.Sprintf("PostgreSQL copies slots to its standbys only from version %d on", failoverMajor)
	case !slot.Failover:
		judged.Explanation = "it is not a failover slot"
		if len(s.Standbys) > 0 {
			judged.Hints = []string{MarkForFailoverHint(slot.Name)}
		}
	default:
		judged = s.judgeFailoverSlot()
		s.addHoldup(&judged, slot)
	}
	return judged
}

func judgeOnStandby(slot *Slot) Failover {
	switch {
	case !slot.Synced:
		return Failover{Explanation: "it is this standby's own, and goes on only where this standby follows the new primary or becomes it"}
	case slot.Temporary:
		return Failover{Explanation: "this standby's copy is not ready; it will be once the slot's reader has moved on"}
	}
	return Failover{Survives: true, Explanation: "this standby's copy is ready, and can be read once it is promoted"}
}

func (s Server) judgeFailoverSlot() Failover {
	if len(s.Standbys) == 0 {
		return Failover{
			Explanation: "synchronized_standby_slots is empty, so its reader can get ahead of the standby that is promoted",
			Hints:       []string{"name the physical slot of each standby that may be promoted: " + s.listStandbys("standby1")},
		}
	}
	var copying []string
	for _, standby := range s.Standbys {
		if standby.Usable && standby.HoldsSlots {
			copying = append(copying, standby.Slot)
		}
	}
	if copying == nil {
		return Failover{
			Explanation: "no standby in synchronized_standby_slots has reported a copy of it yet",
			Hints:       []string{"a new copy takes up to a minute after the slot's reader has caught up; else set sync_replication_slots and hot_standby_feedback on the standby, and a dbname in its primary_conninfo"},
		}
	}
	return Failover{Survives: true, Explanation: "it waits for the standby of " + strings.Join(copying, " and ") + ", which keeps copies of slots; cdc inspect there shows whether this one's is ready"}
}

func (s Server) addHoldup(judged *Failover, slot *Slot) {
	var causes []string
	for _, standby := range s.Standbys {
		cause := standby.absence()
		if behind := int64(s.FlushLSN) - int64(standby.Reached); cause == "" && behind >= standbyLag {
			cause = fmt.Sprintf("the standby of physical slot %s is %s behind", standby.Slot, console.Size(behind))
		}
		if cause != "" {
			judged.HeldUpBy, causes = append(judged.HeldUpBy, standby.Slot), append(causes, cause)
		}
	}
	judged.Holdup = strings.Join(causes, ", and ")
	if away := s.AwaitedStandby(slot); away != nil {
		judged.HoldupHints = fault.HintsOf(away)
	} else if causes != nil {
		judged.HoldupHints = []string{"check that standby's log, disk and network"}
	}
}
