package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// mirrored is what a copy in a database and one in a lake have in common.
type mirrored struct {
	trial    *trial
	migrator *migrator
}

func newCopy(t *trial) receiver {
	m, engines := mirrored{t, &migrator{trial: t}}, dbtest.Engines()
	if t.lake {
		return &exportedLake{mirrored: m, inBucket: t.seed&1 > 0, piped: t.seed&2 > 0 && t.listen, delta: t.seed&4 > 0}
	}
	synced := &syncedCopy{mirrored: m, engine: engines[t.seed%uint64(len(engines))]}
	if t.piped {
		return &pipedCopy{syncedCopy: synced}
	}
	return synced
}

// askForCopy waits for the capture to exist, which a row in the copy proves.
func (m mirrored) askForCopy(ctx context.Context, random *rand.Rand) error {
	if !await(ctx, func() bool { return m.trial.receiver.progress() != "" }) {
		return nil
	}
	tables := []string{"items", "items"}
	if m.trial.listen {
		tables = append(tables, "history")
	}
	_, err := m.cdc(0, "snapshot", "-c", "c", "--table", pick(random, tables...))
	return err
}

// cdc runs a command that no fault is aimed at, and returns its output.
func (m mirrored) cdc(wantStatus int, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), cdctest.Patience)
	defer cancel()
	var output strings.Builder
	cmd := exec.Command(m.trial.binary, args...)
	cmd.Stdout = &output
	cdc, err := m.trial.pipeline.start(cmd)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, cdc.kill)()
	<-cdc.exited
	m.trial.logf("%q: %v\n%s", args, cmd.ProcessState, &cdc.stderr)
	if status := cdctest.ExitStatus(cmd.ProcessState); status != wantStatus {
		return "", fmt.Errorf("cdc %s exited %d, want %d: %.1000s%.1000s", args[0], status, wantStatus, &cdc.stderr, &output)
	}
	return output.String(), nil
}
