package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/cdctest/migration"
)

// difference is a line of cdc verify --format json. A table's own line has no Difference.
type difference struct {
	Table      string
	ID         string `json:"Id"`
	Difference string
}

// verifyUnderWrites wants no false difference in the tables that change most, while sync is restarted around it.
func (c *syncedCopy) verifyUnderWrites(ctx context.Context, _ *rand.Rand) error {
	if !await(ctx, func() bool { return c.progress() != "" }) {
		return nil
	}
	// verify waits for sync to catch up. On a slow machine migrations can call for copies faster than they are made,
	// and under a small backlog a copy takes a hundred snapshots, each of which waits for the long transactions.
	hold := time.AfterFunc(10*time.Second, func() { c.trial.calm.Store(true) })
	defer c.trial.calm.Store(false)
	defer hold.Stop()
	_, err := c.cdc(0, "verify", "-c", "c", "--table", "commits", "--table", "items", "--format", "json")
	if err != nil && strings.Contains(err.Error(), "not moving") {
		return nil // it fell between two runs of sync, and said so
	}
	return err
}

// checkVerify takes a copy that our own comparison has found equal. verify must say so too,
// find exactly the damage that is then planted, and have it repaired.
func (c *syncedCopy) checkVerify() error {
	if _, err := c.cdc(0, "verify", "-c", "c", "--format", "json"); err != nil {
		return fmt.Errorf("the copy is equal, but %w", err)
	}
	want, err := c.damage()
	if err != nil {
		return err
	}
	output, err := c.cdc(8, "verify", "-c", "c", "--format", "json")
	if err != nil {
		return fmt.Errorf("the copy is damaged, but %w", err)
	}
	found, err := cdctest.ParseLines[difference](output)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(line difference) bool { return line.Difference == "" })
	if len(found) != len(want) || slices.ContainsFunc(want, func(d difference) bool { return !slices.Contains(found, d) }) {
		return fmt.Errorf("verify found %v, want %v", found, want)
	}
	if _, err := c.cdc(8, "verify", "-c", "c", "--repair"); err != nil {
		return err
	}
	if err := c.catchUpAndCompare(); err != nil {
		return fmt.Errorf("after the repair: %w", err)
	}
	return nil
}

func (c *syncedCopy) damage() ([]difference, error) {
	ends, err := c.db.Query("SELECT min(id), max(id) FROM items")
	if err != nil {
		return nil, err
	}
	first, last := ends[0][0], ends[0][1]
	err = c.db.Run("DELETE FROM items WHERE id = "+first, "UPDATE items SET note = 'damaged' WHERE id = "+last, "INSERT INTO commits VALUES (-1, 0)")
	if err == nil && migration.CompareAll(c.trial.source.db.Load(), c.db, "items") == nil {
		err = errors.New("our own comparison misses the damage")
	}
	return []difference{{"items", first, "missing"}, {"items", last, "changed"}, {"commits", "-1", "extra"}}, err
}
