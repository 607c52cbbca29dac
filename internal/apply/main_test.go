package apply_test

import (
	"slices"
	"strings"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// destination is an empty database, and a source of hand-written events for it.
type destination struct {
	*dbtest.Database
	batchtest.Source
	t   *testing.T
	cdc *cdctest.CDC
	dsn string

	identities int // of the models made so far
}

func newDestination(t *testing.T, db *dbtest.Database) *destination {
	return &destination{Database: db, t: t, cdc: cdctest.New(t), dsn: db.DSN()}
}

func onEachEngine(t *testing.T, test func(t *testing.T, d *destination)) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		t.Run(string(engine), func(t *testing.T) { test(t, newDestination(t, engine.Database(t))) })
	}
}

func (d *destination) isMySQL() bool { return d.Engine == dbtest.MariaDB || d.Engine == dbtest.MySQL }

func (d *destination) pipe(input string, flags ...string) cdctest.Result {
	return d.cdc.Pipe(input, append([]string{"apply", "--to", d.dsn}, flags...)...)
}

// apply sends one batch with --create, and wants its receipt.
func (d *destination) apply(events ...string) cdctest.Result {
	d.t.Helper()
	result := d.pipe(batchtest.Line("r", events...), "--create").Want(0)
	if result.Stdout != "r\n" {
		d.t.Fatalf("want the receipt alone, got %s", result)
	}
	return result
}

// refuse sends one batch with --create, and wants no receipt.
func (d *destination) refuse(status int, events []string, inStderr ...string) {
	d.t.Helper()
	if result := d.pipe(batchtest.Line("r", events...), "--create").Want(status, inStderr...); result.Stdout != "" {
		d.t.Fatalf("a refused batch got a receipt: %s", result)
	}
}

func (d *destination) sorted(query string) []string {
	d.t.Helper()
	var rows []string
	for _, row := range d.Rows(d.t, query) {
		rows = append(rows, strings.Join(row, "|"))
	}
	slices.Sort(rows)
	return rows
}

// want compares a query's rows in any order.
func (d *destination) want(query string, rows ...string) {
	d.t.Helper()
	slices.Sort(rows)
	if got := d.sorted(query); !slices.Equal(got, rows) {
		d.t.Fatalf("%s\n got %.200q\nwant %.200q", query, got, rows)
	}
}

// followHint runs the SQL that ends standard error.
func (d *destination) followHint(result cdctest.Result, start string) {
	d.t.Helper()
	_, rest, _ := strings.Cut(result.Stderr, start)
	d.Exec(d.t, start+rest)
}
