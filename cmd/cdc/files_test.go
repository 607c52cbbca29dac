package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

func TestHintedResetGetsPastAnyMissingFile(t *testing.T) {
	for _, lost := range []string{"capture.json", "head", "log", "consumers", "consumers/default/acked", "consumers/default/cuts"} {
		t.Run(lost, func(t *testing.T) {
			s := newStage(t)
			s.insert(1, 1, 1)
			s.OK(s.listen("--once")...)
			dbtest.Must(t, os.RemoveAll(filepath.Join(s.Dir, "c", lost)))

			s.Run("status", "--offline").Want(4, lost)
			// The hint must reach this capture, and no namesake in the usual directory.
			elsewhere := "export CDC_DIR=elsewhere; "
			failed := s.Shell(elsewhere+"cdc listen -c c --once --dir "+s.Dir).Want(4, lost)
			if strings.Count(failed.Stderr, "cdc: error:") != 1 {
				t.Fatal(failed.Stderr)
			}
			hint := regexp.MustCompile("cdc reset .*").FindString(failed.Stderr)
			s.Shell(elsewhere + hint).Want(0)
			s.wantRows(s.OK(s.listen("--once", "--dsn", s.db.DSN(), "--slot", s.db.Name, "--publication", "p")...).Events(), 1, 1)
		})
	}
}

func TestResetGetsPastDamageThatOnlyOneOfSeveralConsumersMeets(t *testing.T) {
	for lost, flag := range map[string]string{"consumers/other/acked": "--discard-pending", "tail": "--accept-gap"} {
		t.Run(lost, func(t *testing.T) {
			s := newStage(t)
			s.insert(1, 1, 1)
			s.OK(s.listen("--once", "--capture-only", "--consumer", "other")...)
			dbtest.Must(t, os.Remove(filepath.Join(s.Dir, "c", lost)))
			s.OK("reset", "-c", "c", flag, "--yes")
			for _, consumer := range []string{"other", "late"} {
				s.OK("read", "-c", "c", "--once", "--consumer", consumer)
			}
		})
	}
}

func TestCaptureOfAnotherUserIsNeitherHiddenNorTakenOver(t *testing.T) {
	s := newStage(t)
	path := filepath.Join(s.Dir, "c")
	if os.Geteuid() == 0 {
		dbtest.Must(t, os.Chown(filepath.Join(path, "capture.json"), 4242, 4242))
		for _, command := range [][]string{s.listen("--once"), {"read", "-c", "c", "--once"}, {"reset", "-c", "c", "--resync"}} {
			s.Run(command...).Want(2, "belongs to user 4242", "sudo -u")
		}
		s.OK("status", "--offline")
		return
	}
	dbtest.Must(t, os.Chmod(path, 0))
	defer func() { dbtest.Must(t, os.Chmod(path, 0o700)) }()
	s.Run("status", "--offline").Want(2, "permission denied", "hint: run cdc as the user who owns")
}

func TestStatusTellsOfAFailureOnAFullDisk(t *testing.T) {
	s := newStage(t)
	s.insert(1, 1, 1)
	dbtest.Must(t, os.Symlink("/dev/full", filepath.Join(s.Dir, "c", "run.json.new")))
	s.Run(s.listen("--once", "--exec", "false")...).Want(7)
	if state := s.Status("c", "--offline").State; state != "failed" {
		t.Fatal(state)
	}
}
