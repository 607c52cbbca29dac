package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"cdc/internal/dbtest"
)

const (
	longWriters = 2
	longKeys    = 400 // for each of them
	longPadding = 600 // bytes a row, so that one statement passes the server's logical_decoding_work_mem
)

// longWriter makes transactions that PostgreSQL sends in parts, which cdc spools until their end. They stay open
// across faults and among one another, and many are rolled back: whole, or to a savepoint with others inside it.
type longWriter struct {
	trial  *trial
	id     int
	random *rand.Rand
}

func (s scenario) spools() bool { return s.listen && s.engine == dbtest.PostgreSQL }

const longTable = "CREATE TABLE parts (id int PRIMARY KEY, version int NOT NULL, note text, doc text)"

func (w *longWriter) run(ctx context.Context) {
	for ctx.Err() == nil {
		// A fault rolls the transaction back, and the table tells what was committed.
		if !w.trial.calm.Load() {
			_ = w.trial.source.commit(w.transaction())
		}
		time.Sleep(time.Duration(200+w.random.IntN(1000)) * time.Millisecond)
	}
}

func (w *longWriter) transaction() transaction {
	rollBack := w.random.IntN(4) == 0
	return transaction{statements: w.block(0, rollBack), rollBack: rollBack}
}

// block plans the statements at one depth of savepoints. If they are doomed, a rollback will undo them.
func (w *longWriter) block(depth int, doomed bool) (statements []string) {
	for range 1 + w.random.IntN(3) {
		switch choice := w.random.IntN(5); {
		case choice < 2 && depth < 2:
			savepoint, undone := fmt.Sprint("SAVEPOINT s", depth), choice == 0
			statements = append(append(statements, savepoint), w.block(depth+1, doomed || undone)...)
			if undone {
				statements = append(statements, "ROLLBACK TO "+savepoint)
			}
			statements = append(statements, "RELEASE "+savepoint)
		default:
			statements = append(statements, w.change(doomed), fmt.Sprintf("SELECT pg_sleep(%d / 1000.0)", w.random.IntN(150)))
		}
	}
	return statements
}

func (w *longWriter) change(doomed bool) string {
	note := "kept"
	if doomed {
		note = rolledBack
	}
	first, last := w.id*longKeys+w.random.IntN(longKeys/4), (w.id+1)*longKeys-1-w.random.IntN(longKeys/4)
	if w.random.IntN(6) == 0 {
		return fmt.Sprintf("DELETE FROM parts WHERE id BETWEEN %d AND %d", first, last)
	}
	return fmt.Sprintf(`INSERT INTO parts SELECT n, 0, '%s', repeat('p', %d) FROM generate_series(%d, %d) n
		ON CONFLICT (id) DO UPDATE SET version = parts.version + 1, note = excluded.note`, note, longPadding, first, last)
}
