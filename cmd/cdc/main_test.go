package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func TestScripts(t *testing.T) { cdctest.Scripts(t, "testdata/script") }

// stage is a bound capture "c" of an empty table t.
type stage struct {
	*cdctest.CDC
	t    *testing.T
	db   *dbtest.Database
	rows int
}

func newStage(t *testing.T, flags ...string) *stage {
	t.Parallel()
	s := &stage{CDC: cdctest.New(t), t: t, db: dbtest.PostgreSQL.Database(t)}
	s.db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v text)", "CREATE PUBLICATION p FOR TABLE t", "SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	s.OK(append([]string{"listen", "-c", "c", "--dsn", s.db.DSN(), "--slot", s.db.Name, "--publication", "p", "--once"}, flags...)...)
	return s
}

// insert commits transactions of that many rows, each with width bytes in v.
func (s *stage) insert(transactions, rows, width int) {
	for range transactions {
		s.db.Exec(s.t, fmt.Sprintf("INSERT INTO t SELECT g, repeat('v', %d) FROM generate_series(%d, %d) g", width, s.rows+1, s.rows+rows))
		s.rows += rows
	}
}

func (s *stage) listen(flags ...string) []string {
	return append([]string{"listen", "-c", "c"}, flags...)
}

func (s *stage) pending() int64 { return s.Status("c", "--offline").Delivery[0].PendingEvents }

func (s *stage) awaitState(state string) {
	cdctest.Eventually(s.t, "the state "+state, func() bool { return s.Status("c", "--offline").State == state })
}

// file returns what a file in the working directory holds, and "" if it is missing.
func (s *stage) file(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.Home, name))
	return string(content)
}

func (s *stage) segments() []string {
	paths, err := filepath.Glob(filepath.Join(s.Dir, "c", "log", "*.seg"))
	dbtest.Must(s.t, err)
	return paths
}

// wantRows fails unless the events are the rows from first on, each once and in order.
func (s *stage) wantRows(events []cdctest.Event, first, last int) {
	s.t.Helper()
	for i, event := range events {
		if id := event.After["id"].String(); id != fmt.Sprint(first+i) {
			s.t.Fatalf("event %d has id %s, want %d", i, id, first+i)
		}
	}
	if len(events) != last-first+1 {
		s.t.Fatalf("%d events, want rows %d to %d", len(events), first, last)
	}
}
