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
	if err := s.awaitSlotCopy(ctx, old, standby); err != nil {
		return err
	}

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
func (s *source) awaitSlotCopy(ctx context.Context, primary, standby *dbtest.Postgres) error {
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
	ready := await(ctx, func() bool {
		time.Sleep(50 * time.Millisecond)
		_ = primary.Admin.Run("SELECT pg_log_standby_snapshot()") // which lets the slot move on; else it is 15 s
		copies, _ := standby.Admin.QueryValue("SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary AND invalidation_reason IS NULL")
		return copies == "1"
	})
	if !ready {
		return errors.New("the standby has no copy of the slot")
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
