package apply

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/goccy/go-json"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// progressTable has a row with the progress of each table that apply writes, and another with its definition if it has one.
// Each schema has its own, so that it is dumped and dropped with the tables, and every role finds the same one.
const progressTable = "cdc_progress"

const definitionPrefix = "cdc_definition:"

// definitionKey is the target of a definition's row. MySQL's column takes 64 characters.
func definitionKey(table string) string {
	const room, hashDigits = 64 - len(definitionPrefix), 16
	if len(table) > room {
		return fmt.Sprintf("%s%s%016x", definitionPrefix, cutToBytes(table, room-hashDigits), xxhash.Sum64String(table))
	}
	return definitionPrefix + table
}

// books is the session's transaction, and its reading and writing of progressTable.
type books struct {
	db     *database
	traits engine.Traits
	create bool

	kept         map[string]bool // the schemas that are known to have a progressTable
	isOpen       bool
	held         []*table
	alterations  int    // in the open transaction
	closing      string // statements to go with the commit
	schemaLocked bool
	messages     []func() // to give once the transaction has committed
}

func (b *books) in(schema string) string { return b.db.driver.Quote(schema, progressTable) }

func (b *books) exist(ctx context.Context, schema string) (bool, error) {
	if b.kept[schema] {
		return true, nil
	}
	found, err := b.db.catalog.Table(ctx, schema, progressTable)
	b.kept[schema] = found != nil
	return found != nil, err
}

// ensure makes a schema's progressTable, outside any transaction. It counts as success if another process has just done so.
func (b *books) ensure(ctx context.Context, schema string) error {
	exists, err := b.exist(ctx, schema)
	if err != nil || exists {
		return err
	}
	if b.create {
		err = b.db.ensureSchema(ctx, schema)
	}
	if err == nil {
		err = b.db.engine.Exec(ctx, "CREATE TABLE "+b.in(schema)+" ("+b.traits.ProgressColumns+")"+b.traits.TableOptions)
	}
	if exists, _ := b.exist(ctx, schema); exists || err == nil {
		return nil
	}
	return fmt.Errorf("cannot make %s.%s, which records what was applied: %w", schema, progressTable, err)
}

func (b *books) read(ctx context.Context, schema, target string) (stored []byte, err error) {
	err = b.db.conn.QueryRowContext(ctx, "SELECT applied FROM "+b.in(schema)+" WHERE target = "+b.db.driver.Placeholder(1)+b.traits.ForUpdate, target).Scan(&stored)
	return stored, err
}

// hold locks the tables' progress until the transaction ends, and brings what the session knows of them up to date.
func (b *books) hold(ctx context.Context, tables ...*table) error {
	for _, t := range tables {
		if t.progress != nil {
			continue
		}
		if err := b.lockProgress(ctx, t); err != nil {
			return err
		}
		// Another process may have changed the definition. Deletes from a missing table count as applied, so it must still be missing.
		if t.shown == nil || t.revision != t.progress.Revision {
			if err := b.load(ctx, t); err != nil {
				return err
			}
		} else if !t.shown.Exists() {
			if err := b.describe(ctx, t); err != nil {
				return err
			}
		}
		b.forgetDropped(t)
	}
	return nil
}

func (b *books) begin(ctx context.Context) error {
	if b.isOpen {
		return nil
	}
	b.isOpen = true
	return b.db.engine.Exec(ctx, b.traits.Begin)
}

func (b *books) lockProgress(ctx context.Context, t *table) error {
	if err := b.begin(ctx); err != nil {
		return err
	}
	stored, err := b.read(ctx, t.name.Schema, t.name.Name)
	if errors.Is(err, sql.ErrNoRows) {
		insert := "INSERT INTO " + b.in(t.name.Schema) + " (target, applied) VALUES (" + b.db.driver.Literal(t.name.Name) + ", '{}')" + b.traits.UnlessPresent
		if err = b.db.engine.Exec(ctx, insert); err == nil {
			stored, err = b.read(ctx, t.name.Schema, t.name.Name)
		}
	}
	if err != nil {
		return err
	}
	t.progress = &progress{Version: progressVersion}
	b.held = append(b.held, t)
	if json.Unmarshal(stored, t.progress) != nil || !t.progress.wellFormed() {
		return fault.New(fault.Destination, "the progress of %s is damaged, or was written by a newer cdc", t.name).
			Hint("to apply whatever comes next, replays too: %s", t.forgetProgress)
	}
	return nil
}

func (b *books) load(ctx context.Context, t *table) error {
	t.definition, t.revision = nil, t.progress.Revision
	stored, err := b.read(ctx, t.name.Schema, definitionKey(t.name.Name))
	switch {
	case errors.Is(err, sql.ErrNoRows):
	case err != nil:
		return err
	case json.Unmarshal(stored, &t.definition) != nil || t.definition == nil || !t.definition.wellFormed():
		return fault.New(fault.Destination, "the definition of %s is damaged, or was written by a newer cdc", t.name).
			Hint("to treat the table as one of your own: %s", b.deletion(t.name.Schema, definitionKey(t.name.Name)))
	case t.definition.Phase == staging:
		t.definition.Unsettled = true // the user may have widened a column for a value that was refused, which the stage must follow
	}
	return b.describe(ctx, t)
}

// describe reads a table and its stage from the catalog.
func (b *books) describe(ctx context.Context, t *table) (err error) {
	t.bindings, t.stage = map[*destination.Shape]*binding{}, nil
	if t.shown, err = b.db.describe(ctx, t.name); err != nil {
		return err
	}
	if t.definition != nil && t.definition.StageName != nil {
		t.stage, err = b.db.describe(ctx, *t.definition.StageName)
	}
	return err
}

// forgetDropped clears the progress of a table that the user has dropped, so that its successor skips nothing.
func (b *books) forgetDropped(t *table) {
	isMoving := t.definition != nil && t.definition.MovingTo != nil
	if b.create && t.progress.Existed && !t.shown.Exists() && !isMoving {
		t.progress.Streams, t.progress.Existed = nil, false
	}
}

func (b *books) deletion(schema, target string) string {
	return "DELETE FROM " + b.in(schema) + " WHERE target = " + b.db.driver.Literal(target)
}

// commit saves what is held and ends the transaction, in one round trip.
// It writes even after a batch of replays, and so syncs what a killed process may have left unsynced.
func (b *books) commit(ctx context.Context) error {
	if !b.isOpen {
		return nil
	}
	var statements strings.Builder
	for _, t := range b.held {
		if err := b.spellSaving(&statements, t); err != nil {
			return err
		}
		t.progress = nil
	}
	if err := b.db.engine.Exec(ctx, statements.String()+b.closing+b.traits.Commit); err != nil {
		return fmt.Errorf("cannot commit: %w", err)
	}
	for _, give := range b.messages {
		give()
	}
	b.forgetTransaction()
	return nil
}

func (b *books) forgetTransaction() {
	b.isOpen, b.held, b.alterations, b.closing, b.messages = false, b.held[:0], 0, "", nil
}

func (b *books) spellSaving(statements *strings.Builder, t *table) error {
	literal, in := b.db.driver.Literal, b.in(t.name.Schema)
	if t.edited {
		t.edited, t.revision = false, rand.Text()
		key := definitionKey(t.name.Name)
		statements.WriteString(b.deletion(t.name.Schema, key) + "; ")
		if t.definition != nil {
			stored, err := json.Marshal(t.definition)
			if err != nil {
				return err
			}
			fmt.Fprintf(statements, "INSERT INTO %s (target, applied) VALUES (%s, %s); ", in, literal(key), literal(string(stored)))
		}
	}
	p := t.progress
	p.UpdatedAt, p.Existed, p.Revision = time.Now().UTC(), p.Existed || t.shown.Exists(), t.revision
	stored, err := json.Marshal(p)
	fmt.Fprintf(statements, "UPDATE %s SET applied = %s WHERE target = %s; ", in, literal(string(stored)), literal(t.name.Name))
	return err
}

// say gives a message once what it tells of has been committed.
func (b *books) say(message func()) { b.messages = append(b.messages, message) }

// rollBack ends the transaction, and forgets what was read in it.
func (b *books) rollBack(ctx context.Context) error {
	for _, t := range b.held {
		t.progress, t.shown, t.edited = nil, nil, false
	}
	b.forgetTransaction()
	return b.db.engine.Exec(ctx, "ROLLBACK")
}
