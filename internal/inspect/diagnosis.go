package inspect

import (
	"fmt"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// reason says why a slot holds WAL.
type reason string

const (
	keepingUp       reason = "none"
	noReader        reason = "no-reader"
	notConfirming   reason = "not-confirming"
	catchingUp      reason = "catching-up"
	openTransaction reason = "open-transaction"
	invalidated     reason = "invalidated"
)

const (
	// noticeableWal is the least WAL that needs explaining: even a reader that keeps up is always a little behind.
	noticeableWal = 1 << 20
	// troublingWal is the usual size of a WAL file. Less than that keeps no more on the disk than the server would anyway.
	troublingWal = 16 << 20
	// longTransaction is the age at which a transaction is worth naming beside another reason.
	longTransaction = time.Minute
)

// evidence is what was seen of one slot.
type evidence struct {
	server    pg.Server
	slot      pg.Slot
	capture   *capture.Capture // nil unless one in this directory is bound to the slot
	reader    *reader          // nil without one
	oldest    *transaction     // the oldest that stayed open between two looks, if any
	advancing bool             // the confirmed position moved between them

	throughCopy bool // cdc listen reads it through a temporary copy, or it is that copy
}

type diagnosis struct {
	reason      reason
	explanation string
	hints       []string
	transaction *transaction
}

// diagnose splits the retained WAL at the confirmed position. What lies after it waits for the reader;
// what lies before it is kept so that transactions that are still open can be decoded from their start.
func (e evidence) diagnose() diagnosis {
	slot := e.slot
	confirmedWal := slot.RetainedWalBytes - slot.LagBytes
	switch {
	case slot.Invalidated && e.capture != nil:
		return diagnosis{reason: invalidated, explanation: slot.WhyInvalidated(), hints: []string{
			"capture " + e.capture.Name + " reads it, and says how to go on: " + e.capture.Command("listen"),
		}}
	case slot.Invalidated:
		return diagnosis{reason: invalidated, explanation: slot.WhyInvalidated(), hints: []string{
			"its reader needs a new slot and a new copy of the data; drop this one: " + pg.DropSlotSQL(slot.Name),
		}}
	case e.server.IsCopy(&slot):
		return diagnosis{reason: keepingUp, explanation: "it is this standby's copy of a slot of the primary, and moves as that does"}
	case e.reader == nil:
		return e.alsoTransaction(e.withoutReader())
	case e.throughCopy:
		return diagnosis{reason: catchingUp, explanation: fmt.Sprintf("cdc listen, as %s, is catching up through a temporary copy of a slot", e.reader)}
	case !slot.Physical && e.oldest != nil && (beingCreated(slot) || confirmedWal >= noticeableWal && confirmedWal > slot.LagBytes):
		return e.behindTransaction()
	case slot.LagBytes >= noticeableWal && e.advancing:
		return diagnosis{reason: catchingUp, explanation: fmt.Sprintf("its reader, %s, is confirming, and is %s behind", e.reader, console.Size(slot.LagBytes))}
	case slot.LagBytes >= noticeableWal:
		return e.alsoTransaction(e.unconfirmed())
	case confirmedWal >= noticeableWal:
		return diagnosis{reason: keepingUp, explanation: fmt.Sprintf("its reader, %s, has confirmed nearly everything; the server frees the WAL in steps, about every 15 s while it is written to", e.reader)}
	}
	return diagnosis{reason: keepingUp, explanation: fmt.Sprintf("its reader, %s, keeps up", e.reader)}
}

// beingCreated holds until the server has found the point from which the slot can decode.
func beingCreated(slot pg.Slot) bool {
	return !slot.Physical && slot.ActivePID != 0 && slot.ConfirmedLSN == 0
}

func (e evidence) withoutReader() diagnosis {
	explanation, reader := "it has no reader", "its reader"
	if e.slot.Physical {
		explanation, reader = "it is physical and has no reader, such as a standby or a backup", "its standby"
	}
	if since := e.slot.InactiveSince; since != nil {
		explanation += ", and has had none for " + console.Age(time.Since(*since))
	}
	if c := e.capture; c != nil {
		return diagnosis{reason: noReader, explanation: explanation + "; it belongs to capture " + c.Name, hints: []string{
			"start it: " + c.Command("listen"), "the slot moves only past what is acknowledged: " + c.Command("status"),
		}}
	}
	return diagnosis{reason: noReader, explanation: explanation, hints: []string{
		"start " + reader + ", or if nothing needs it: " + pg.DropSlotSQL(e.slot.Name),
	}}
}

func (e evidence) unconfirmed() diagnosis {
	explanation := fmt.Sprintf("its reader, %s, does not confirm the last %s", e.reader, console.Size(e.slot.LagBytes))
	hint := "check that the reader runs and confirms; for cdc listen, cdc status shows what is unacknowledged"
	switch unsent := e.reader.UnsentBytes; {
	case unsent == nil:
	case *unsent < noticeableWal:
		explanation += ", though the server has sent all of it"
	default:
		explanation += fmt.Sprintf(", and has yet to receive %s of it", console.Size(*unsent))
	}
	if e.capture != nil {
		hint = "see what capture " + e.capture.Name + " has yet to have acknowledged: " + e.capture.Command("status")
	}
	if e.slot.Physical {
		hint = "check the standby's log, disk and network"
	}
	return diagnosis{reason: notConfirming, explanation: explanation, hints: []string{hint}}
}

func (e evidence) behindTransaction() diagnosis {
	explanation := "its reader confirms, but all WAL is kept since the start of an open transaction, "
	if beingCreated(e.slot) {
		explanation = "its creation waits for an open transaction, "
	}
	return diagnosis{reason: openTransaction, explanation: explanation + e.oldest.String(), hints: []string{e.oldest.remedy()}, transaction: e.oldest}
}

// alsoTransaction names a transaction that would go on holding WAL once the first reason is mended.
func (e evidence) alsoTransaction(first diagnosis) diagnosis {
	if open := e.oldest; open != nil && !e.slot.Physical && (open.AgeSeconds == nil || seconds(*open.AgeSeconds) >= longTransaction) {
		first.explanation += "; WAL is also kept for an open transaction, " + open.String()
		first.transaction = open
	}
	return first
}

// problem reports whether the slot needs someone's attention.
func (e evidence) problem(verdict diagnosis) (problem, bool) {
	slot := e.slot
	trouble := problem{Hints: append([]string{}, verdict.hints...)}
	if slot.Invalidated {
		trouble.Message = fmt.Sprintf("slot %s is invalidated, and its changes are lost: %s", slot.Name, verdict.explanation)
		return trouble, true
	}
	trouble.Message = fmt.Sprintf("slot %s holds %s of WAL: %s", slot.Name, console.Size(slot.RetainedWalBytes), verdict.explanation)
	if slot.WalStatus == "unreserved" {
		trouble.Message += "; it is past max_slot_wal_keep_size, and the next checkpoint will invalidate it"
		twiceAsMuch := fmt.Sprintf("%d", 2*slot.RetainedWalBytes>>20+64) // in MB, the setting's own unit
		trouble.Hints = append(trouble.Hints, "to save it: "+e.server.ChangeSetting("max_slot_wal_keep_size", twiceAsMuch, false))
		return trouble, true
	}
	return trouble, beingCreated(slot) && verdict.transaction != nil ||
		slot.RetainedWalBytes >= troublingWal && verdict.reason != keepingUp && verdict.reason != catchingUp
}

func (r *reader) String() string {
	details := []string{r.Application, console.Labelled("role ", r.Role)}
	if r.Address != nil {
		details = append(details, "from "+*r.Address)
	}
	return fmt.Sprintf("pid %d%s", r.Pid, console.InBrackets(details...))
}

func (t *transaction) String() string {
	details := []string{t.Application, console.Labelled("role ", t.Role), console.Labelled("database ", t.Database)}
	age := "whose age this role cannot see"
	if t.AgeSeconds != nil {
		age = "open for " + console.Age(seconds(*t.AgeSeconds))
	}
	if t.PreparedAs != nil {
		return fmt.Sprintf("prepared as %s%s, %s", *t.PreparedAs, console.InBrackets(details...), age)
	}
	if t.State != nil {
		details = append(details, *t.State)
	}
	return fmt.Sprintf("pid %d%s, %s", *t.Pid, console.InBrackets(details...), age)
}

func (t *transaction) remedy() string {
	if t.PreparedAs != nil {
		return fmt.Sprintf("have its coordinator finish it, or in database %s: ROLLBACK PREPARED %s;", t.Database, sqldb.Postgres.Literal(*t.PreparedAs))
	}
	return fmt.Sprintf("let it finish, or roll it back: SELECT pg_terminate_backend(%d);", *t.Pid)
}

func seconds(count int64) time.Duration { return time.Duration(count) * time.Second }
