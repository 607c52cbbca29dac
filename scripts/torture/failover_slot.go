package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"cdc/internal/dbtest"
)

const slotFailover = "fail over to a standby's copy of the slot"

// hasFailoverSlots reports whether the trial reads a slot of a server that can copy it to a standby.
func (t *trial) hasFailoverSlots() bool {
	postgres, is := t.source.server.(*dbtest.Postgres)
	return is && t.listen && postgres.Version() >= 17
}

// failOverWithSlot promotes a streaming standby that has only its own copy of the capture's slot.
// The standby misses the primary's last commits, so they never happened, and cdc must not have sent them.
func (t *trial) failOverWithSlot(ctx context.Context, random *rand.Rand) (err error) {
	s, old := t.source, t.source.server.(*dbtest.Postgres)
	// Until the capture exists, --setup may yet make the slot again.
	if !await(ctx, func() bool { _, err := os.Stat(filepath.Join(t.captures, "c", "capture.json")); return err == nil }) {
		return errors.New("there is no capture")
	}
	standby, err := old.StartStandby("hot_standby_feedback=on", "sync_replication_slots=on", "wal_receiver_status_interval=1")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			t.logf("the standby's log:\n%s", standby.Log())
			standby.Close()
		}
	}()
	if err := t.awaitSlotCopy(ctx, old, standby); err != nil {
		return err
	}

	pause(random, holdMilliseconds)
	if err := standby.Stop(); err != nil {
		return err
	}
	pause(random, holdMilliseconds)
	if err := errors.Join(old.Crash(), standby.Start(), standby.Promote()); err != nil {
		return err
	}
	s.server = standby
	s.db.Store(standby.Admin)
	s.proxy.Redirect(standby.Admin.Addr)
	old.Close()
	return nil
}

// awaitSlotCopy makes the capture's slot a failover slot that waits for the standby, and returns when that has a copy.
// That takes until the slot has passed the standby's start, so the writers rest for a slow consumer to get there.
func (t *trial) awaitSlotCopy(ctx context.Context, primary, standby *dbtest.Postgres) error {
	s := t.source
	s.resting.Store(true)
	defer s.resting.Store(false)
	physical, err := standby.Admin.QueryValue("SHOW primary_slot_name")
	if err != nil {
		return err
	}
	if err := primary.Admin.Run("ALTER SYSTEM SET synchronized_standby_slots = '"+physical+"'", "SELECT pg_reload_conf()"); err != nil {
		return err
	}
	if err := errors.Join(s.markForFailover(primary), standby.CatchUp(primary)); err != nil {
		return err
	}
	isReady := func() bool {
		time.Sleep(50 * time.Millisecond)
		_ = primary.Admin.Run("SELECT pg_current_xact_id()", "SELECT pg_log_standby_snapshot()") // which lets the slot move on; else it is 15 s
		const copied = "SELECT catalog_xmin::text FROM pg_replication_slots WHERE synced AND NOT temporary AND invalidation_reason IS NULL"
		needed, _ := standby.Admin.QueryValue(copied)
		if needed == "" {
			return false
		}
		// Until the standby's feedback has come, the primary may remove catalog rows that the copy needs, and replay then invalidates it.
		held, _ := primary.Admin.QueryValue("SELECT count(*) FROM pg_replication_slots WHERE slot_name = '" + physical + "' AND catalog_xmin::text::int8 <= " + needed)
		if held != "1" {
			return false
		}
		time.Sleep(time.Second) // a statement that began before the feedback may still remove them
		if standby.CatchUp(primary) != nil {
			return false
		}
		needed, _ = standby.Admin.QueryValue(copied)
		return needed != ""
	}
	for before := t.receiver.progress(); !await(ctx, isReady); before = t.receiver.progress() {
		if t.receiver.progress() == before {
			return errors.New("the standby has no copy of the slot, and nothing arrives")
		}
	}
	return nil
}

// markForFailover does what cdc inspect suggests. That waits for the slot, so cdc is cut off until it is done.
func (s *source) markForFailover(primary *dbtest.Postgres) error {
	slot, err := primary.Admin.QueryValue("SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'logical' AND NOT temporary")
	if err != nil {
		return err
	}
	psql, err := dbtest.PostgresProgram("psql")
	if err != nil {
		return err
	}
	altered := make(chan error)
	go func() {
		target := fmt.Sprintf("host=127.0.0.1 port=%d user=postgres dbname=postgres replication=database", primary.Port)
		out, err := exec.Command(psql, "-X", "-d", target, "-c", "ALTER_REPLICATION_SLOT "+slot+" (FAILOVER true)").CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, out)
		}
		altered <- err
	}()
	for {
		select {
		case err := <-altered:
			s.proxy.Cut() // a catch-up through a copy of the slot has not noticed
			return err
		case <-time.After(100 * time.Millisecond):
			s.proxy.Cut()
		}
	}
}
