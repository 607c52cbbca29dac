package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/schema"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func onEachEngine(t *testing.T, test func(*testing.T, dbtest.Engine)) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

// onSharedServers gives the test a database of its own on each engine, with these statements run.
func onSharedServers(t *testing.T, setUp string, test func(*testing.T, *fixture)) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		test(t, newFixture(t, dbtest.SharedBinlog(t, engine), setUp))
	})
}

// fixture is a database and a capture of it, named c, by a user with the fewest rights that will do.
type fixture struct {
	t      *testing.T
	server *dbtest.MySQLServer
	db     *dbtest.Database
	dsn    string
	cdc    *cdctest.CDC
	mirror mirror
}

func newFixture(t *testing.T, server *dbtest.MySQLServer, setUp string) *fixture {
	t.Helper()
	db := server.Database(t)
	db.Exec(t, setUp)
	return &fixture{t: t, server: server, db: db, dsn: db.LogReader(t), cdc: cdctest.New(t), mirror: mirror{t: t}}
}

func (f *fixture) onMariaDB() bool { return f.db.Engine == dbtest.MariaDB }

// either picks the engine's spelling.
func (f *fixture) either(mariaDB, mysql string) string {
	if f.onMariaDB() {
		return mariaDB
	}
	return mysql
}

func (f *fixture) exec(statements ...string) {
	f.t.Helper()
	f.db.Exec(f.t, statements...)
}

// alone runs statements in a session that nothing else will use, so that they may change its settings.
func (f *fixture) alone(statements ...string) {
	f.t.Helper()
	f.db.Session(f.t)(statements...)
}

func (f *fixture) args(flags ...string) []string {
	return append([]string{"listen", "--dsn", f.dsn, "-c", "c", "--auto-ack"}, flags...)
}

func (f *fixture) run(flags ...string) cdctest.Result {
	f.t.Helper()
	return f.cdc.Run(f.args(append(flags, "--once")...)...)
}

// once catches up, and returns the events.
func (f *fixture) once(flags ...string) []cdctest.Event {
	f.t.Helper()
	return f.run(flags...).Want(0).Events()
}

// expect catches up, and compares the events' summaries.
func (f *fixture) expect(want ...string) {
	f.t.Helper()
	same(f.t, f.once(), want...)
}

// start runs the capture in the background, and returns when it is ready.
func (f *fixture) start(flags ...string) *cdctest.Process {
	f.t.Helper()
	p := f.cdc.Start(f.args(append(flags, "--verbose")...)...)
	cdctest.Eventually(f.t, "the capture is ready", func() bool { return strings.Contains(p.Stderr(), "is ready") || !p.Running() })
	return p
}

func same(t *testing.T, events []cdctest.Event, want ...string) {
	t.Helper()
	if got := cdctest.Summaries(events); !slices.Equal(got, want) {
		t.Fatalf("events:\n%.3000s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// series is a table of the numbers from 1 to n, as column n. It is for up to 100,000.
func series(n int) string {
	const digit = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT n FROM (SELECT 1 + a.d + 10*b.d + 100*c.d + 1000*d.d + 10000*e.d n FROM %[1]s a, %[1]s b, %[1]s c, %[1]s d, %[1]s e) all_of WHERE n <= %d) series", digit, n)
}

// mirror is a strict consumer of --mirror: it holds each row to the last description, and follows only what the events say.
type mirror struct {
	t      *testing.T
	tables map[string]*mirrored // by identity
	copies []string             // the tables whose copies have begun
}

type mirrored struct {
	name        string
	description schema.Description
	rows        []map[string]string
	due         bool // its copy is to come
	copying     bool
}

func (m *mirror) named(name string) *mirrored {
	m.t.Helper()
	for _, table := range m.tables {
		if table.name == name {
			return table
		}
	}
	m.t.Fatalf("no schema event has described table %s", name)
	return nil
}

func (m *mirror) apply(events []cdctest.Event) {
	m.t.Helper()
	for _, event := range events {
		if event.Operation == "schema" {
			m.describe(event)
			continue
		}
		switch table := m.named(event.Table); event.Operation {
		case "copy-begin":
			table.rows, table.due, table.copying, m.copies = nil, false, true, append(m.copies, table.name)
		case "copy-end":
			table.copying = false
		case "truncate":
			table.rows = nil
		default:
			m.change(table, event)
		}
	}
}

func (m *mirror) describe(event cdctest.Event) {
	described := *event.Description
	table := m.tables[described.Identity]
	if described.Gone {
		delete(m.tables, described.Identity)
		return
	}
	if table == nil {
		if table = new(mirrored); !described.CopyFollows {
			m.t.Fatalf("table %s is new, and no copy follows", event.Table)
		}
	}
	for _, other := range m.tables {
		if other != table && other.name == event.Table {
			other.name = "" // it has another, which is still to be told
		}
	}
	for i, old := range table.rows {
		table.rows[i] = map[string]string{}
		for _, column := range described.Columns {
			switch {
			case column.OldValue != nil:
				table.rows[i][column.Name] = *column.OldValue
			case column.Added:
				table.rows[i][column.Name] = dbtest.Null
			case column.Was != "":
				table.rows[i][column.Name] = old[column.Was]
			default:
				table.rows[i][column.Name] = old[column.Name]
			}
		}
	}
	table.name, table.description, table.due = event.Table, described, described.CopyFollows
	if m.tables == nil {
		m.tables = map[string]*mirrored{}
	}
	m.tables[described.Identity] = table
}

func (m *mirror) change(table *mirrored, event cdctest.Event) {
	m.t.Helper()
	matching := func(image cdctest.Image) func(map[string]string) bool {
		return func(row map[string]string) bool {
			for name, cell := range image {
				if row[name] != cell.String() {
					return false
				}
			}
			return image != nil
		}
	}
	if len(table.description.Key) == 0 && event.Before != nil {
		at := slices.IndexFunc(table.rows, matching(event.Before))
		if at < 0 {
			m.t.Fatalf("%v is of a row that the mirror lacks", event)
		}
		table.rows = slices.Delete(table.rows, at, at+1)
	}
	table.rows = slices.DeleteFunc(slices.DeleteFunc(table.rows, matching(event.KeyBefore)), matching(event.KeyAfter))
	if event.After == nil {
		return
	}
	row := map[string]string{}
	for _, column := range table.description.Columns {
		if cell := event.After[column.Name]; cell.TypeID != column.TypeID || len(event.After) != len(table.description.Columns) {
			m.t.Fatalf("%v does not fit %+v", event, table.description)
		}
		row[column.Name] = event.After[column.Name].String()
	}
	table.rows = append(table.rows, row)
}

// catchUp runs the mirror once, checks that it equals the database, and returns the tables that were copied for that.
func (f *fixture) catchUp(flags ...string) (copied string) {
	f.t.Helper()
	f.mirror.apply(f.once(append(flags, "--mirror")...))
	return f.checkMirror()
}

func (f *fixture) checkMirror() (copied string) {
	f.t.Helper()
	for _, listed := range f.db.Rows(f.t, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'") {
		f.checkMirrored(listed[0])
	}
	slices.Sort(f.mirror.copies)
	copied, f.mirror.copies = strings.Join(slices.Compact(f.mirror.copies), " "), nil
	return copied
}

func (f *fixture) checkMirrored(name string) {
	f.t.Helper()
	table := f.mirror.named(name)
	columns := f.db.Rows(f.t, "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '"+name+"' ORDER BY ordinal_position")
	var got [][]string
	for _, row := range table.rows {
		var values []string
		for _, column := range columns {
			values = append(values, row[column[0]])
		}
		got = append(got, values)
	}
	want := f.db.Rows(f.t, "SELECT * FROM "+name)
	slices.SortFunc(got, slices.Compare)
	slices.SortFunc(want, slices.Compare)
	if table.due || table.copying || len(columns) != len(table.description.Columns) || !slices.EqualFunc(got, want, slices.Equal) {
		f.t.Fatalf("the mirror of %s has %d rows, want %d:\n%.1000s\n%.1000s\n%+v", name, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want), table.description)
	}
}
