package dbtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// StartStandby starts a streaming standby of p, fed by a physical slot that it creates there.
// The caller closes it.
func (p *Postgres) StartStandby(settings ...string) (*Postgres, error) {
	slot := uniqueName("standby")
	return startPostgres(func(standby *Postgres) error {
		err := standby.runProgram("pg_basebackup", "--pgdata", standby.DataDir(), "--checkpoint=fast", "--no-sync",
			"--create-slot", "--slot", slot, "--host=127.0.0.1", "--port", strconv.Itoa(p.Port), "--username=postgres")
		if err != nil {
			return err
		}
		if err := standby.writeFile(filepath.Join(standby.DataDir(), "standby.signal"), nil); err != nil {
			return err
		}
		// Synchronising failover slots needs a database in primary_conninfo.
		return standby.Configure(append([]string{
			"primary_slot_name=" + slot,
			fmt.Sprintf("primary_conninfo=host=127.0.0.1 port=%d user=postgres dbname=postgres", p.Port),
		}, settings...)...)
	})
}

// CatchUp waits until the standby p has replayed all that primary has flushed.
func (p *Postgres) CatchUp(primary *Postgres) error {
	flushed, err := primary.Admin.QueryValue("SELECT pg_current_wal_flush_lsn()")
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		replayed, err := p.Admin.QueryValue("SELECT pg_last_wal_replay_lsn() >= '" + flushed + "'")
		if err != nil || replayed == "t" {
			return err
		}
	}
	return fmt.Errorf("the standby has not replayed %s after %v:\n%s", flushed, patience, p.Log())
}

// Promote makes the standby p a primary, on a new timeline.
func (p *Postgres) Promote() error {
	return p.runProgram("pg_ctl", "promote", "--wait", "--pgdata", p.DataDir())
}

// SaveCopy restarts the server to take a cold copy of its data directory, as a disk snapshot would.
func (p *Postgres) SaveCopy() error {
	return p.copyWhileStopped(p.DataDir(), p.DataDir()+".saved")
}

// RestoreCopy restarts the server from what SaveCopy took, with the same system identifier and timeline.
func (p *Postgres) RestoreCopy() error {
	return p.copyWhileStopped(p.DataDir()+".saved", p.DataDir())
}

func (p *Postgres) copyWhileStopped(from, to string) error {
	if err := p.Stop(); err != nil {
		return err
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if err := p.run("cp", "-Rp", from, to); err != nil {
		return err
	}
	return p.Start()
}

// StartSuccessor fails over from the stopped server p and keeps its slots, on any version:
// it starts a standby from a copy of p's files and promotes it. The caller closes it.
func (p *Postgres) StartSuccessor() (*Postgres, error) {
	successor, err := startPostgres(func(standby *Postgres) error {
		if err := standby.run("cp", "-Rp", p.DataDir(), standby.DataDir()); err != nil {
			return err
		}
		return standby.writeFile(filepath.Join(standby.DataDir(), "standby.signal"), nil)
	})
	if err != nil {
		return nil, err
	}
	if err := successor.Promote(); err != nil {
		successor.Close()
		return nil, err
	}
	return successor, nil
}
