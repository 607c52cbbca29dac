package apply

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"cdc/internal/fault"
)

// progressTable has a row for each table that apply writes. Each schema has its own,
// so that it is dumped and dropped with the tables, and every role finds the same one.
const progressTable = "cdc_progress"

func (s *session) ensureProgressTable(ctx context.Context, schema string) error {
	if s.hasProgress[schema] {
		return nil
	}
	n := name{schema, progressTable}
	found, err := s.db.Table(ctx, n.schema, n.table)
	if err == nil && found == nil {
		_, err = s.createTable(ctx, n, s.progressColumns)
	}
	if err != nil {
		return fmt.Errorf("cannot make %s, which records what was applied: %w", n, err)
	}
	s.hasProgress[schema] = true
	return nil
}

// lockProgress reads a table's progress and holds its row until the transaction ends.
func (s *session) lockProgress(ctx context.Context, t *table) error {
	driver := s.db.Driver
	from := driver.Quote(t.name.schema, progressTable)
	var stored string
	read := func() error {
		return s.conn.QueryRowContext(ctx, "SELECT applied FROM "+from+" WHERE target = "+driver.Placeholder(1)+s.forUpdate, t.name.table).Scan(&stored)
	}
	err := read()
	if errors.Is(err, sql.ErrNoRows) {
		if _, err = s.conn.ExecContext(ctx, "INSERT INTO "+from+" (target, applied) VALUES ("+driver.Placeholder(1)+", '{}')"+s.unlessPresent, t.name.table); err == nil {
			err = read()
		}
	}
	if err != nil {
		return err
	}
	t.progress = &progress{Version: progressVersion}
	if err := json.Unmarshal([]byte(stored), t.progress); err != nil || t.progress.Version != progressVersion || !t.progress.wellFormed() {
		return fault.New(fault.Destination, "the progress of %s is damaged, or was written by a newer cdc", t.name).
			Hint("to apply whatever comes next, replays too: %s", t.forgetProgress)
	}
	return nil
}

func (p *progress) wellFormed() bool {
	for _, s := range p.Streams {
		if s == nil || len(s.Spans) == 0 {
			return false
		}
	}
	return true
}

// commit saves the tables' progress and ends the transaction, in one round trip.
// It writes even after a batch of replays, and so syncs what a killed process may have left unsynced.
func (s *session) commit(ctx context.Context, tables ...*table) error {
	var statements strings.Builder
	for _, t := range tables {
		t.progress.UpdatedAt, t.progress.Existed = time.Now().UTC(), t.exists()
		stored, err := json.Marshal(t.progress)
		if err != nil {
			return err
		}
		driver := s.db.Driver
		fmt.Fprintf(&statements, "UPDATE %s SET applied = %s WHERE target = %s; ", driver.Quote(t.name.schema, progressTable), driver.Literal(string(stored)), driver.Literal(t.name.table))
	}
	if err := s.exec(ctx, statements.String()+s.end); err != nil {
		return fmt.Errorf("cannot commit: %w", withDetail(err))
	}
	return nil
}

// forgetDropped clears the progress of a table that was dropped, so that its successor skips nothing.
func (s *session) forgetDropped(ctx context.Context, t *table) error {
	if err := s.exec(ctx, s.begin); err != nil {
		return err
	}
	if err := s.lockProgress(ctx, t); err != nil {
		return err
	}
	// Another process may have made and filled the table before the lock was ours.
	if err := s.describe(ctx, t); err != nil {
		return err
	}
	if !t.exists() && t.progress.Existed {
		t.progress.Streams = nil
	}
	return s.commit(ctx, t)
}
