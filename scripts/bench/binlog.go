package main

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

//go:embed orders-mysql.sql
var mysqlOrders string

// logSource is a server with a binary log and an empty table of orders. The capture s stands at the start of the log's second file.
type logSource struct {
	*dbtest.Database
	server *dbtest.MySQLServer
}

const filledLog = "binlog.000002"

func (b *bench) newLogSource(engine dbtest.Engine, settings ...string) logSource {
	server := must(dbtest.StartBinlog(engine, append(settings, "innodb-buffer-pool-size=1G")...))
	b.atExit(server.Close)
	s := logSource{must(server.CreateDatabase()), server}
	check(s.Run(mysqlOrders))
	check(server.ResetLog())
	check(s.Run("FLUSH BINARY LOGS"))
	b.removeCaptures()
	b.cdc("listen", "--dsn", s.DSN(), "-c", "s", "--once", "--allow", "large-transactions")
	return s
}

// logPrinter is the server's own program for reading its log.
func logPrinter(engine dbtest.Engine) string {
	if engine == dbtest.MariaDB {
		return must(dbtest.SystemProgram("mariadb-binlog", "mariadb-client"))
	}
	program := filepath.Join(os.Getenv("CDC_TEST_MYSQL_BIN"), "mysqlbinlog")
	if _, err := os.Stat(program); err != nil {
		failf("%w; install conda-forge's mysql-client beside the server", err)
	}
	return program
}

// binlog measures MariaDB, and MySQL too if CDC_TEST_MYSQL_BIN names it.
func (b *bench) binlog() {
	for _, engine := range dbtest.MySQLEngines() {
		for _, l := range []load{b.bulkLoad(), b.smallLoad(), {1, b.scaled(2_000_000)}} {
			b.logBacklog(engine, l)
		}
		b.compressedLog(engine)
		b.logLatency(engine)
	}
}

// logBacklog reads the same log with cdc, with the server's own printer, and without decoding it, which is the limit.
func (b *bench) logBacklog(engine dbtest.Engine, l load) {
	program, s, rows := logPrinter(engine), b.newLogSource(engine), l.rows()
	defer s.server.Close()
	check(s.Run(fmt.Sprintf("CALL fill(%d, %d)", l.transactions, l.rowsEach)))
	b.shell("rm -rf start && mv captures start")
	rewind := func() { b.shell("rm -rf captures && cp -a start captures && sync") }
	remote := fmt.Sprintf("%s --no-defaults --read-from-remote-server --host=127.0.0.1 --port=%d --user=root --to-last-log", program, s.server.Port)

	results := b.inTurns(
		func() sample {
			rewind()
			stored := b.shell("cdc listen -c s --once --capture-only")
			if got := b.status("s").Capture.Events; got != int64(rows) {
				failf("%d rows are stored, want %d", got, rows)
			}
			return stored
		},
		func() sample {
			rewind()
			return b.toFile(rows, eventMarker, "cdc listen -c s --once --auto-ack --format rows")
		},
		func() sample { return b.toFile(rows, "### INSERT INTO", "%s -vv %s", remote, filledLog) },
		func() sample {
			defer b.shell("rm -f raw-*")
			return b.shell("%s --raw --result-file=raw- %s", remote, filledLog)
		},
	)
	stored, printed, printer := results[0], results[1], peer{filepath.Base(program) + " -vv", results[2].took}
	reportFaster(fmt.Sprintf("%s, %s: stored", engine, l), stored.took, printer, 2)
	reportFaster("printed as `rows`", printed.took, printer, 1)
	timeBeside("stored, against the limit", stored.took, peer{"fetching the raw log", results[3].took}).print()
	reportMemory("peak memory, either way", max(stored.peak, printed.peak), listenMemory)
}

// compressedLog has MySQL put a huge transaction into a single event.
func (b *bench) compressedLog(engine dbtest.Engine) {
	setting := map[dbtest.Engine]string{dbtest.MariaDB: "log-bin-compress", dbtest.MySQL: "binlog-transaction-compression"}[engine]
	s, l := b.newLogSource(engine, setting), load{1, b.scaled(2_000_000)}
	defer s.server.Close()
	check(s.Run(fmt.Sprintf("CALL fill(1, %d)", l.rowsEach)))
	printed := b.toFile(l.rows(), eventMarker, "cdc listen -c s --once --auto-ack --format rows")
	reportMemory(fmt.Sprintf("%s, %s, compressed: peak memory", engine, l), printed.peak, listenMemory)
}

// logLatency counts from the start of each INSERT, which stamps its row. MariaDB's log has commit times only to the second.
func (b *bench) logLatency(engine dbtest.Engine) {
	s := b.newLogSource(engine)
	defer s.server.Close()
	reader := b.follow(b.binary, "listen", "-c", "s", "--auto-ack", "--format", "rows")
	defer reader.stop()
	await("the reader streams", cdctest.Patience, func() bool { return b.status("s").State == "streaming" })

	each, start := b.scaled(10)*transactionsPerSecond/writers, time.Now()
	s.SQL.SetMaxIdleConns(writers)
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				id := i*writers + writer
				time.Sleep(time.Until(start.Add(time.Duration(id) * time.Second / transactionsPerSecond)))
				err = s.Run(fmt.Sprintf(`INSERT INTO orders VALUES (%d, 1, 'new', 9.99, false, 'a note', '{"tag": "web"}', DEFAULT)`, id))
			}
			return err
		})
	}
	stamp := regexp.MustCompile(`"updated_at":"([^"]+)"`)
	delays := make([]time.Duration, each*writers)
	for i := range delays {
		line := reader.line()
		delays[i] = time.Since(must(time.Parse(time.RFC3339Nano, stamp.FindStringSubmatch(line)[1])))
	}
	check(group.Wait())
	sync := b.oneSync()
	timeBeside(fmt.Sprintf("%s: median from commit to output, at 1,000 transactions a second", engine), percentile(delays, 50), sync).print()
	reportWithin("p99", percentile(delays, 99), sync, 10*time.Millisecond)
}
