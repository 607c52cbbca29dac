package verify_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/console"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// rig is a source, a copy, and the capture "shop" between them.
type rig struct {
	t              *testing.T
	cdc            *cdctest.CDC
	source, copied *dbtest.Database

	feed string   // the command line that keeps the copy; %s is where --once goes
	to   []string // what verify must be told of the copy
}

func newRig(t *testing.T, source, copied *dbtest.Database) *rig {
	return &rig{t: t, cdc: cdctest.New(t), source: source, copied: copied}
}

func postgresRig(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, dbtest.PostgreSQL.Database(t), dbtest.PostgreSQL.Database(t))
}

// sourceDatabase is an empty database that cdc sync can follow by its log, if the engine has one.
func sourceDatabase(t *testing.T, engine dbtest.Engine) *dbtest.Database {
	if slices.Contains(dbtest.MySQLEngines(), engine) {
		return dbtest.SharedBinlog(t, engine).Database(t)
	}
	return engine.Database(t)
}

// sync makes the copy with cdc sync, which then stops.
func (r *rig) sync(flags ...string) {
	r.t.Helper()
	args := append([]string{"sync", "-c", "shop", "--dsn", r.source.DSN(), "--to", r.copied.DSN(), "--once"}, flags...)
	if r.source.Engine == dbtest.PostgreSQL && !slices.Contains(flags, "--poll") {
		args = append(args, r.publish("ALL TABLES")...)
	}
	r.cdc.OK(args...)
	r.feed = "exec cdc sync -c shop %s"
}

// publish makes a publication, unless the test has, and a slot. It returns the flags that name them.
func (r *rig) publish(what string) []string {
	r.t.Helper()
	if r.source.Value(r.t, "SELECT count(*) FROM pg_publication") == "0" {
		r.source.Exec(r.t, "CREATE PUBLICATION shop FOR "+what)
	}
	r.source.Exec(r.t, "SELECT pg_create_logical_replication_slot('"+r.source.Name+"', 'pgoutput')")
	return []string{"--slot", r.source.Name, "--publication", "shop"}
}

// listen makes the copy with cdc listen and cdc apply.
func (r *rig) listen(flags ...string) {
	r.t.Helper()
	r.pipe("listen", slices.Concat(r.publish("ALL TABLES"), []string{"--snapshot"}, flags))
}

// poll makes the copy with cdc poll and cdc apply.
func (r *rig) poll(flags ...string) {
	r.t.Helper()
	r.pipe("poll", flags)
}

// pipe gives cdc apply the flags that r.to already has.
func (r *rig) pipe(command string, flags []string) {
	r.t.Helper()
	r.to = append(r.to, "--to", r.copied.DSN())
	r.feed = "cdc " + command + " -c shop %s | cdc apply --create " + shellWords(r.to) + " | cdc ack"
	r.cdc.Shell(fmt.Sprintf(r.feed, shellWords(append(flags, "--once", "--dsn", r.source.DSN())))).Want(0)
}

func shellWords(words []string) (line string) {
	for _, word := range words {
		line += " " + console.ShellWord(word)
	}
	return line
}

func (r *rig) catchUp() {
	r.t.Helper()
	r.cdc.Shell(fmt.Sprintf(r.feed, "--once")).Want(0)
}

// follow keeps the copy until the test ends.
func (r *rig) follow() {
	r.t.Helper()
	r.awaitRunning(r.cdc.StartShell(fmt.Sprintf(r.feed, "")))
}

func (r *rig) awaitRunning(process *cdctest.Process) {
	r.t.Helper()
	cdctest.Eventually(r.t, "the capture runs", func() bool {
		if !process.Running() {
			r.t.Fatalf("the capture has ended: %s", process.Stderr())
		}
		return r.cdc.Run("status", "-c", "shop", "--offline", "--require-running").Status == 0
	})
}

func (r *rig) args(flags ...string) []string {
	return slices.Concat([]string{"verify", "-c", "shop"}, r.to, flags)
}

func (r *rig) verify(flags ...string) cdctest.Result {
	r.t.Helper()
	return r.cdc.Run(r.args(flags...)...)
}

// line is either kind of line of --format json.
type line struct {
	Schema, Table string
	ID            *string `json:"Id"`
	Difference    string
	Columns       []string

	Equal                                   bool
	Rows, Missing, Extra, Changed, Changing int
	MissingTable                            bool
	MissingColumns                          []string
	Error                                   *string
}

// parse returns each difference as "table difference id columns", sorted, and the tables' lines by name.
func (r *rig) parse(result cdctest.Result) (differences []string, tables map[string]line) {
	r.t.Helper()
	lines, err := cdctest.ParseLines[line](result.Stdout)
	dbtest.Must(r.t, err)
	tables = map[string]line{}
	for _, one := range lines {
		if one.Difference == "" {
			tables[one.Table] = one
			continue
		}
		if len(tables) > 0 {
			r.t.Fatalf("a difference follows a table's line in %v", result)
		}
		id := "-"
		if one.ID != nil {
			id = *one.ID
		}
		differences = append(differences, strings.TrimSpace(strings.Join([]string{one.Table, one.Difference, id, strings.Join(one.Columns, ",")}, " ")))
	}
	slices.Sort(differences)
	return differences, tables
}

// want verifies, and wants exactly these differences.
func (r *rig) want(differences ...string) (tables map[string]line) {
	r.t.Helper()
	result := r.verify("--format", "json")
	got, tables := r.parse(result)
	slices.Sort(differences)
	if !slices.Equal(got, differences) {
		r.t.Fatalf("\n got %.80q\nwant %.80q\nfrom %v", got, differences, result)
	}
	result.Want(8 * min(len(differences), 1))
	return tables
}

// repair mends a copy whose capture is stopped, and wants it equal.
func (r *rig) repair() {
	r.t.Helper()
	r.verify("--repair").Want(8, "asked capture shop to repair")
	r.catchUp()
	r.want()
}

// fill adds the rows 1 to count to a table, each with the values that the format gives its number.
func fill(t *testing.T, db *dbtest.Database, table, format string, count int) {
	t.Helper()
	rows := make([]string, count)
	for i := range rows {
		rows[i] = "(" + fmt.Sprintf(format, i+1) + ")"
	}
	for some := range slices.Chunk(rows, 2000) {
		db.Exec(t, "INSERT INTO "+table+" VALUES "+strings.Join(some, ","))
	}
}
