package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"cdc/internal/dbtest"
)

const (
	writers      = 3
	streamKeys   = 300
	snapshotKeys = 30_000 // enough that faults fall inside the copy
	toastBytes   = 2500
	bulkRows     = 10_500 // past the limit of an ordinary transaction

	// rolledBack is the note of every write that is undone.
	rolledBack = "rolled back"
)

// writer changes its own share of the keys, so writers never wait for each other's locks.
// Every update adds one to the row's version, and every write has a note of its own.
type writer struct {
	trial  *trial
	id     int
	random *rand.Rand
	writes int
}

func (w *writer) run(ctx context.Context) {
	for ctx.Err() == nil {
		// A fault or a duplicate key rolls the transaction back, and the tables tell what was committed.
		if w.trial.source.resting.Load() || w.trial.source.commit(w.transaction()) != nil {
			time.Sleep(10 * time.Millisecond)
		}
		pause(w.random, 20)
	}
}

// transaction is a plan, made before anything can fail so that it follows from the seed alone.
type transaction struct {
	statements []string
	linger     time.Duration // before the end, which makes a late commit
	rollBack   bool
}

func (w *writer) transaction() transaction {
	tx := transaction{rollBack: w.random.IntN(10) == 0}
	if w.random.IntN(20) == 0 {
		tx.linger = time.Duration(w.random.IntN(400)) * time.Millisecond
	}
	for range 1 + w.random.IntN(6) {
		w.writes++
		note := fmt.Sprintf(`"é" %d-%d`, w.id, w.writes)
		switch {
		case tx.rollBack:
			tx.statements = append(tx.statements, w.change(rolledBack))
		case w.random.IntN(15) == 0:
			tx.statements = append(tx.statements, "SAVEPOINT s", w.change(rolledBack), "ROLLBACK TO SAVEPOINT s")
		default:
			tx.statements = append(tx.statements, w.change(note))
		}
	}
	if !w.trial.listen && !w.trial.sync {
		// Nothing writes this row again, so no later version can hide its loss.
		_, now := clock(w.trial.engine)
		tx.statements = append(tx.statements,
			fmt.Sprintf("INSERT INTO items VALUES (%d, 0, 'once %[1]d', NULL, false, %s)", streamKeys+w.writes*writers+w.id, now))
		return tx
	}
	if w.id == 0 && w.random.IntN(200) == 0 {
		tx.statements = append(tx.statements, w.refillBulk()...)
	}
	if w.trial.sync && w.trial.listen {
		// This table has no key, so a change that is applied twice shows too.
		tx.statements = append(tx.statements, fmt.Sprintf("INSERT INTO history VALUES (%d, %d)", w.id, w.writes))
	}
	// This count shows a lost transaction even when a later one hides its effects.
	tx.statements = append(tx.statements, fmt.Sprintf("UPDATE commits SET version = version + 1 WHERE id = %d", w.id))
	return tx
}

func (w *writer) refillBulk() []string {
	empty := "DELETE FROM bulk" // elsewhere TRUNCATE would commit the transaction
	if w.trial.engine == dbtest.PostgreSQL {
		empty = "TRUNCATE bulk"
	}
	return []string{empty, fmt.Sprintf("INSERT INTO bulk SELECT n + %d, 0 FROM %s", w.writes, numbers(bulkRows))}
}

func (w *writer) key() int {
	keys := streamKeys
	if w.trial.snapshot {
		keys = snapshotKeys
	}
	return w.random.IntN(keys/writers)*writers + w.id
}

func (w *writer) change(note string) string {
	_, now := clock(w.trial.engine)
	key := w.key()
	update := func(columns string) string {
		return fmt.Sprintf("UPDATE items SET version = version + 1, note = '%s', changed = %s, %s WHERE id = %d", note, now, columns, key)
	}
	seesDeletes := w.trial.listen || w.trial.reconcile
	switch choice := w.random.IntN(10); {
	case choice < 3:
		doc := pick(w.random, "NULL", "''", "'"+strings.Repeat("d", toastBytes)+"'")
		return fmt.Sprintf(`INSERT INTO items SELECT %d, 0, '%s', %s, false, %s
			FROM (SELECT count(*) AS n FROM items WHERE id = %[1]d) AS found WHERE n = 0`, key, note, doc, now)
	case choice == 3 && seesDeletes:
		return fmt.Sprintf("DELETE FROM items WHERE id = %d", key)
	case choice == 4 && seesDeletes:
		return update(fmt.Sprintf("id = %d", w.key()))
	case choice == 5:
		return update("gone = true")
	default:
		return update("gone = false")
	}
}

func (s *source) commit(plan transaction) error {
	tx, err := s.db.Load().SQL.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, statement := range plan.statements {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
	}
	time.Sleep(plan.linger)
	if plan.rollBack {
		return nil
	}
	return tx.Commit()
}
