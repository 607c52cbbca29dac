package migration_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

// mirror is a source that one sync for each destination follows.
type mirror struct {
	t      *testing.T
	cdc    *cdctest.CDC
	source *dbtest.Database
	copies map[string]*dbtest.Database // by capture
	// ownPublication is made by the test; without it, the syncs use --setup.
	ownPublication string
}

const allTables = "FOR ALL TABLES WITH (publish_via_partition_root)"

func newMirror(t *testing.T, source dbtest.Engine, destinations ...dbtest.Engine) *mirror {
	m := &mirror{t: t, cdc: cdctest.New(t), copies: map[string]*dbtest.Database{}}
	if slices.Contains(dbtest.MySQLEngines(), source) {
		m.source = dbtest.SharedBinlog(t, source).Database(t)
	} else {
		m.source = source.Database(t)
	}
	for _, engine := range destinations {
		m.copies[m.captureName(string(engine))] = engine.Database(t)
	}
	return m
}

// captureName is also free as the name of a slot on the shared server.
func (m *mirror) captureName(purpose string) string {
	if m.source.Engine == dbtest.PostgreSQL {
		return m.source.Name + "_" + purpose
	}
	return purpose
}

// firstFlags bind a new capture to the source.
func (m *mirror) firstFlags(capture string) []string {
	flags := []string{"-c", capture, "--dsn", m.source.DSN()}
	switch {
	case m.source.Engine == dbtest.SQLite:
		return append(flags, "--reconcile", "0s")
	case m.source.Engine != dbtest.PostgreSQL:
		return flags
	case m.ownPublication == "":
		return append(flags, "--setup")
	}
	if m.source.Value(m.t, "SELECT count(*) FROM pg_publication") == "0" {
		m.source.Exec(m.t, "CREATE PUBLICATION own "+m.ownPublication)
	}
	m.source.Exec(m.t, "SELECT pg_create_logical_replication_slot('"+capture+"', 'pgoutput')")
	return append(flags, "--slot", capture, "--publication", "own")
}

func (m *mirror) makeCopies() {
	m.t.Helper()
	for capture, copied := range m.copies {
		m.syncOnce(capture, append(m.firstFlags(capture), "--to", copied.DSN())...)
	}
}

func (m *mirror) catchUp() {
	m.t.Helper()
	for capture := range m.copies {
		m.syncOnce(capture, "-c", capture)
	}
}

// syncOnce leaves out from then on a copy whose sync fails, so that the others are still checked.
func (m *mirror) syncOnce(capture string, flags ...string) {
	m.t.Helper()
	if result := m.cdc.Run(append([]string{"sync", "--once"}, flags...)...); result.Status != 0 {
		m.t.Errorf("into %s: status %d\n%s", m.copies[capture].Engine, result.Status, lastLines(result.Stderr))
		delete(m.copies, capture)
	}
}

func lastLines(text string) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-6):], "\n")
}

// whileRunning calls work with every sync running, and then waits for them to make the copies equal by themselves.
func (m *mirror) whileRunning(work func()) {
	m.t.Helper()
	syncs := map[string]*cdctest.Process{}
	for capture := range m.copies {
		syncs[capture] = m.cdc.Start("sync", "-c", capture)
	}
	for capture, sync := range syncs {
		cdctest.Eventually(m.t, "the sync has started", func() bool {
			return !sync.Running() || m.cdc.Status(capture, "--offline").Pid == sync.Pid()
		})
	}
	work()
	deadline := time.Now().Add(cdctest.Patience)
	for capture, sync := range syncs {
		for sync.Running() && migration.CompareAll(m.source, m.copies[capture], "") != nil {
			if time.Now().After(deadline) {
				m.t.Errorf("into %s: the running sync does not make the copy equal", m.copies[capture].Engine)
				break
			}
			time.Sleep(time.Second) // a comparison is costly
		}
		if !sync.Running() {
			m.t.Errorf("into %s: the sync has stopped\n%s", m.copies[capture].Engine, lastLines(sync.Stderr()))
			delete(m.copies, capture)
			continue
		}
		sync.Stop().Want(0)
	}
}

// played is one migration on tables of its own.
type played struct {
	migration.Case
	table string
	// busy has the application write before and after each step. Otherwise only the catalog shows the migration.
	busy   bool
	writer migration.Writer
	failed map[dbtest.Engine]bool
}

func (p *played) String() string {
	if p.busy {
		return fmt.Sprintf("%q among writes", p.Name)
	}
	return fmt.Sprintf("%q without writes", p.Name)
}

// prepare makes and fills the tables of every migration. To find a fault's cause, set
// CDC_TEST_MIGRATION to a pattern for the names of those to keep.
func (m *mirror) prepare() (all []*played) {
	chosen := regexp.MustCompile(os.Getenv("CDC_TEST_MIGRATION"))
	for i, c := range migration.Cases(m.source.Engine) {
		if !chosen.MatchString(c.Name) || c.AllTablesOnly && m.ownPublication != allTables {
			continue
		}
		for suffix, busy := range map[string]bool{"b": true, "q": false} {
			p := &played{Case: c, table: fmt.Sprintf("m%03d%s", i, suffix), busy: busy, failed: map[dbtest.Engine]bool{}}
			for _, statement := range c.Before {
				m.source.Exec(m.t, migration.Named(statement, p.table))
			}
			for _, table := range m.tables(p.table) {
				dbtest.Must(m.t, p.writer.Insert(m.source, table, 12))
			}
			all = append(all, p)
		}
	}
	if len(all) == 0 {
		m.t.Fatal("no migration is chosen")
	}
	return all
}

func (m *mirror) tables(prefix string) []migration.Table {
	tables, err := migration.Tables(m.source, prefix)
	dbtest.Must(m.t, err)
	return tables
}

// step runs the nth step of each migration that has one, and reports whether any had.
func (m *mirror) step(all []*played, n int) (ran bool) {
	for _, p := range all {
		if n >= len(p.Steps) {
			continue
		}
		ran = true
		if p.busy && n == 0 {
			m.touch(p)
		}
		m.source.Exec(m.t, migration.Named(p.Steps[n], p.table))
		if p.busy {
			m.touch(p)
		}
	}
	return ran
}

func (m *mirror) touch(p *played) {
	for _, table := range m.tables(p.table) {
		if err := p.writer.Touch(m.source, table); err != nil {
			m.t.Fatalf("%v: %v", p, err)
		}
	}
}

// compare wants each migration's tables equal in every copy, and none left there under a former name.
func (m *mirror) compare(all []*played) {
	m.t.Helper()
	inSource := m.tables("")
	for _, copied := range m.copies {
		inCopy, err := migration.Tables(copied, "")
		dbtest.Must(m.t, err)
		for _, p := range all {
			if p.failed[copied.Engine] {
				continue
			}
			if err := p.compare(m.source, copied, inSource, inCopy); err != nil {
				m.t.Errorf("%v, into %s: %v", p, copied.Engine, err)
				p.failed[copied.Engine] = true
			}
		}
	}
}

func (p *played) compare(source, copied *dbtest.Database, inSource, inCopy []migration.Table) error {
	names := map[string]bool{}
	for _, table := range inSource {
		names[table.Name] = true
		if strings.HasPrefix(table.Name, p.table) && table.Followable {
			if err := migration.Compare(source, copied, table); err != nil {
				return err
			}
		}
	}
	// The copy of a table that the source no longer has as one is kept on purpose. SQLite shows a rename as such a drop.
	steps := strings.Join(p.Steps, " ")
	if strings.Contains(steps, "DROP TABLE") || strings.Contains(steps, "ATTACH") || source.Engine == dbtest.SQLite {
		return nil
	}
	for _, table := range inCopy {
		if strings.Contains(table.Name, p.table) && !names[table.Name] {
			return fmt.Errorf("the copy has a table %s that the source lacks", table.Name)
		}
	}
	return nil
}
