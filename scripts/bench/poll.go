package main

import (
	"fmt"
	"net"
	"strings"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const (
	pollMemory      = 64 * mib
	tiedMemory      = 150 * mib
	reconcileMemory = 300 * mib
)

// firstCopy is a new capture, named "copy", that copies a table into a file.
func (b *bench) firstCopy(dsn, table string, rows int, flags string) trial {
	return func() sample {
		b.removeCaptures()
		return b.toFile(rows, eventMarker,
			"cdc poll -c copy --dsn '%s' --table %s --cursor updated_at --format rows --once --auto-ack %s", dsn, table, flags)
	}
}

// pollBeside reports the figures that every engine has.
func (b *bench) pollBeside(dsn string, rows int, name string, client trial, factor float64) {
	results := b.inTurns(client, b.firstCopy(dsn, "orders", rows, ""))
	plain := results[1]
	reportAtMost("first copy of "+formatCount(rows)+" rows", plain.took, peer{name, results[0].took}, factor)
	reportMemory("peak memory", plain.peak, pollMemory)

	// The rows were written moments ago. These runs close their range, as the passing of the overlap would.
	for _, overlap := range []string{"0s", "0s", "1m"} {
		b.toFile(0, eventMarker, "cdc poll -c copy --once --overlap %s", overlap)
	}
	reportWithin("idle `poll --once`", b.typicalRun(0, eventMarker, "poll", "-c", "copy", "--once"), b.oneSync(), 100*time.Millisecond)

	remembered, unchanged := b.reconcile(dsn, rows)
	reportAtMost("first copy with `--reconcile`", remembered.took, peer{"without", plain.took}, 3)
	reportAtMost("reconciling them, unchanged", unchanged.took, peer{"that copy", remembered.took}, 1)
	reportMemory("peak memory with `--reconcile`", max(remembered.peak, unchanged.peak), reconcileMemory)
}

func (b *bench) reconcile(dsn string, rows int) (firstCopy, unchanged sample) {
	results := b.inTurns(b.firstCopy(dsn, "orders", rows, "--reconcile 1h"), b.reconcileUnchanged)
	return results[0], results[1]
}

func (b *bench) reconcileUnchanged() sample {
	return b.toFile(0, eventMarker, "cdc poll -c copy --once --reconcile 0s")
}

func (b *bench) pollPostgres() {
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	b.pollBeside(s.DSN(), rows, psqlName, b.psqlCopy(s, rows), 1)
	reportMemory("peak memory when all rows share one cursor value", b.pollTied(s, rows).peak, tiedMemory)
}

// pollTied has a capture that is past its copy meet rows with one cursor value.
func (b *bench) pollTied(s *source, rows int) sample {
	// An unlogged table adds nothing to the WAL that other benchmarks read.
	check(s.Run("CREATE UNLOGGED TABLE tied (LIKE orders INCLUDING ALL)"))
	b.firstCopy(s.DSN(), "tied", 0, "")()
	check(s.Run("INSERT INTO tied SELECT id, customer_id, status, total, paid, note, attrs, now() FROM orders", "ANALYZE tied"))
	streamed := b.toFile(rows, eventMarker, "cdc poll -c copy --format rows --once --auto-ack")
	copied := b.firstCopy(s.DSN(), "tied", rows, "")()
	check(s.Run("DROP TABLE tied"))
	return sample{took: streamed.took, peak: max(streamed.peak, copied.peak)}
}

// sqliteOrders fills the orders table of a SQLite file, and returns the file's name.
func (b *bench) sqliteOrders(rows int) string {
	must(dbtest.SystemProgram("sqlite3", "sqlite3"))
	b.output("sqlite3", "orders.sqlite", fmt.Sprintf(`
		DROP TABLE IF EXISTS orders;
		CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, status TEXT NOT NULL, total NUMERIC NOT NULL,
			paid BOOLEAN NOT NULL, note TEXT, attrs JSON, updated_at DATETIME NOT NULL);
		INSERT INTO orders SELECT value, value %% 9973, CASE value %% 3 WHEN 0 THEN 'new' WHEN 1 THEN 'paid' ELSE 'shipped' END,
			(value %% 100000) / 100.0, value %% 2 = 0, CASE WHEN value %% 5 > 0 THEN 'note "' || lower(hex(randomblob(16))) || '" é' END,
			json_object('n', value %% 7, 'tag', 'web'), strftime('%%Y-%%m-%%d %%H:%%M:%%f', 'now', ((value - %[1]d) / 1000.0) || ' seconds')
		FROM generate_series(1, %[1]d);
		CREATE INDEX orders_updated ON orders (updated_at, id)`, rows))
	return "orders.sqlite"
}

func (b *bench) pollSQLite() {
	rows := b.bulkLoad().rows()
	client := func() sample {
		return b.toFile(rows, `"customer_id":`, "sqlite3 -json orders.sqlite 'SELECT * FROM orders'")
	}
	b.pollBeside(b.sqliteOrders(rows), rows, "sqlite3 -json", client, 1.5)
}

// mariaDBOrders starts MariaDB with a filled orders table.
func (b *bench) mariaDBOrders(rows int) (db *dbtest.Database, stop func()) {
	server := must(dbtest.StartMySQL(dbtest.MariaDB, "innodb-buffer-pool-size=1G", "innodb-log-file-size=1G"))
	b.atExit(server.Close)
	db = must(server.CreateDatabase())
	check(db.Run(`CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL, status varchar(16) NOT NULL, total decimal(12,2) NOT NULL,
			paid boolean NOT NULL, note text, attrs json, updated_at timestamp(6) NOT NULL, KEY (updated_at, id))`,
		fmt.Sprintf(`INSERT INTO orders SELECT seq, seq %% 9973, elt(1 + seq %% 3, 'new', 'paid', 'shipped'), (seq %% 100000) / 100, seq %% 2 = 0,
			if(seq %% 5 > 0, concat('note "', md5(seq), '" é'), NULL), json_object('n', seq %% 7, 'tag', 'web'), sysdate(6) FROM seq_1_to_%d`, rows),
		"ANALYZE TABLE orders"))
	return db, server.Close
}

func (b *bench) pollMariaDB() {
	rows := b.bulkLoad().rows()
	db, stop := b.mariaDBOrders(rows)
	defer stop()
	var pairs []string
	for column := range strings.FieldsSeq("id customer_id status total paid note attrs updated_at") {
		pairs = append(pairs, "'"+column+"', "+column)
	}
	host, port, err := net.SplitHostPort(db.Addr)
	check(err)
	client := func() sample {
		return b.toFile(rows, `"customer_id":`, `mariadb --no-defaults -h %s -P %s -u root --quick --batch --raw -N %s -e "SELECT JSON_OBJECT(%s) FROM orders"`,
			host, port, db.Name, strings.Join(pairs, ", "))
	}
	b.pollBeside(db.DSN(), rows, "mariadb with JSON_OBJECT", client, 1.5)
}

// reread follows a table that is being written, with 20 polls to an overlap, and asks the server how many rows it read.
func (b *bench) reread() {
	s := b.newSource()
	defer s.server.Close()
	// Without rows and statistics the planner would scan the whole table for every page.
	s.write("INSERT INTO orders SELECT -n, 1, 'old', 0, false, NULL, NULL, now() - interval '1 day' FROM generate_series(1, 50000) n")
	b.removeCaptures()
	b.toFile(0, eventMarker, "cdc poll --dsn %s --table orders --cursor updated_at --from now --interval 100ms --overlap 2s --once", s.DSN())
	before := s.rowsRead()

	poller := b.follow(b.binary, "poll", "-c", "orders", "--auto-ack")
	defer poller.stop()
	pgbench, transactions := b.startWriters(s, max(5, b.scaled(10)))
	defer pgbench.stop()
	for delivered := 0; delivered < transactions; {
		delivered += strings.Count(poller.line(), eventMarker)
	}
	time.Sleep(5 * time.Second) // the last rows' second read counts too
	poller.stop()
	perRow := float64(s.rowsRead()-before) / float64(transactions)
	figure{name: formatCount(transactions) + " rows, polled 20 times an overlap", ours: fmt.Sprintf("%.2f", perRow), target: "about 2", met: perRow < 2.5}.print()
}

// rowsRead waits for other sessions to end, since only then are their statistics certain to show.
func (s *source) rowsRead() int {
	await("other sessions have ended", cdctest.Patience, func() bool {
		return s.number("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()") == 0
	})
	return s.number("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'orders'")
}
