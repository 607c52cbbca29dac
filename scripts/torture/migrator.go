package main

import (
	"context"
	"math/rand/v2"

	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// migrated starts the names of the tables that are altered at random. The others keep
// their shape, so that no fresh copy of them hides a change that was lost.
const migrated = "m_"

// migrator alters tables and writes to them, without regard to the faults that strike meanwhile.
type migrator struct {
	trial  *trial
	writer migration.Writer
	done   int
}

func (m *migrator) createTables() error {
	db := m.trial.source.db.Load()
	for _, name := range []string{migrated + "1", migrated + "2", migrated + "3"} {
		if err := db.Run(migration.Named(migration.Standard, name)); err != nil {
			return err
		}
		if err := m.writer.Insert(db, migration.Table{Name: name}, 200); err != nil {
			return err
		}
	}
	return nil
}

// run ignores errors: a fault ends a migration halfway, as it would an application's.
func (m *migrator) run(ctx context.Context) {
	random := m.trial.random(forMigrations)
	for ctx.Err() == nil {
		if m.trial.calm.Load() {
			m.write(random)
			pause(random, 800)
			continue
		}
		statements, _ := migration.Random(m.trial.source.db.Load(), migrated, random)
		for i, statement := range statements {
			err := m.trial.source.db.Load().Run(statement)
			m.trial.logf("migration: %s: %v", statement, err)
			if err != nil {
				break
			}
			if i == len(statements)-1 {
				m.done++
			}
			m.write(random)
		}
		pause(random, 800)
	}
}

func (m *migrator) write(random *rand.Rand) {
	db := m.trial.source.db.Load()
	tables, _ := migration.Tables(db, migrated)
	for _, table := range tables {
		if random.IntN(2) == 0 {
			_ = m.writer.Touch(db, table)
		}
	}
}

// rewriteItems changes every row of the one table whose copy takes long enough for faults to fall inside it.
func (m *migrator) rewriteItems(context.Context, *rand.Rand) error {
	db := m.trial.source.db.Load()
	switch db.Engine {
	case dbtest.PostgreSQL:
		return db.Run("ALTER TABLE items ALTER version TYPE int USING version + 1000")
	case dbtest.SQLite:
		return db.Run("UPDATE items SET version = version + 1000")
	default:
		return db.Run("ALTER TABLE items DROP gone, ADD gone boolean NOT NULL DEFAULT true AFTER doc")
	}
}
