package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

const verifyMemory = 100 * mib

func (b *bench) verify()        { b.verifyOrders(b.bulkLoad()) }
func (b *bench) verifyTenfold() { b.verifyOrders(load{b.scaled(10_000), 1000}) }

func (b *bench) verifyOrders(l load) {
	s := b.newSource()
	defer s.server.Close()
	s.write(fmt.Sprintf("CALL fill(%d, %d)", l.transactions, l.rowsEach))
	b.verifyInPostgres(s, l.rows())

	b.verifyAcrossEngines(s, l.rows(), "SQLite", "file:"+b.path("verified.sqlite"))
	check(os.Remove(b.path("verified.sqlite")))
	mariaDB := must(dbtest.StartMySQL(dbtest.MariaDB, "innodb-buffer-pool-size=1G", "innodb-log-file-size=1G", "innodb-flush-log-at-trx-commit=1"))
	b.atExit(mariaDB.Close)
	defer mariaDB.Close()
	b.verifyAcrossEngines(s, l.rows(), "MariaDB", must(mariaDB.CreateDatabase()).DSN())
}

// syncOnce makes the capture "s", and its copy.
func (b *bench) syncOnce(s *source, to string) sample {
	b.removeCaptures()
	s.newSlot("pgoutput")
	return b.shell("cdc sync --dsn %s --slot s --publication bench -c s --to '%s' --once", s.DSN(), to)
}

// verifying is a trial of cdc verify, which must compare so many rows and find so many differences.
func (b *bench) verifying(rows, differences int, flags string) trial {
	return func() sample {
		measured := b.shell("cdc verify -c s --format json %s > out || test $? = %d", flags, 8*min(differences, 1))
		if got, counted := count(b.path("out"), `"Difference":`), count(b.path("out"), fmt.Sprintf(`"Rows":%d,`, rows)); got != differences || counted != 1 {
			failf("verify found %d differences, want %d among %d rows", got, differences, rows)
		}
		return measured
	}
}

func (b *bench) verifyInPostgres(s *source, rows int) {
	copied := b.newServer()
	defer copied.server.Close()
	b.syncOnce(s, copied.DSN())
	copied.write("SELECT")

	times := b.inTurns(b.verifying(rows, 0, ""), func() sample {
		start := time.Now()
		check(s.Run("SET max_parallel_workers_per_gather = 0", "SET jit = off", checksum, "RESET ALL"))
		return sample{took: time.Since(start)}
	})
	equal := times[0]
	reportAtMost(formatCount(rows)+" equal rows, PostgreSQL with PostgreSQL", equal.took, peer{"one process hashing every row", times[1].took}, 1.5)
	reportFaster("the same", equal.took, b.reladiff(s, copied, 0), 1)
	b.reportBytesMoved(s, copied, rows)

	differences := min(1000, rows/1000)
	copied.write(fmt.Sprintf("UPDATE orders SET total = total + 0.01 WHERE id %% %d = 0", rows/differences))
	differences = rows / (rows / differences)
	scattered := b.repeat(b.verifying(rows, differences, ""))
	reportAtMost(formatCount(differences)+" scattered differences", scattered.took, peer{"none", equal.took}, 2)
	reportFaster("the same", scattered.took, b.reladiff(s, copied, differences), 1)

	copied.write("UPDATE orders SET paid = NOT paid")
	wholly := b.verifying(rows, rows, "")()
	timeBeside("every row differs", wholly.took, peer{"none", equal.took}).print()
	reportMemory("peak memory of all three", max(equal.peak, scattered.peak, wholly.peak), verifyMemory)
}

func (b *bench) reportBytesMoved(s, copied *source, rows int) {
	fromSource, fromCopy := must(dbtest.StartMeter(s.Addr)), must(dbtest.StartMeter(copied.Addr))
	defer fromSource.Close()
	defer fromCopy.Close()
	b.verifying(rows, 0, "--dsn "+fromSource.DSN(s.Database)+" --to "+fromCopy.DSN(copied.Database))()
	moved, size := fromSource.Bytes()+fromCopy.Bytes(), int64(s.number("SELECT pg_table_size('orders')"))
	figure{
		name: "bytes moved, to and from both servers", ours: formatSize(moved), beside: "the table, " + formatSize(size),
		ratio: fmt.Sprintf("%.2f%%", 100*float64(moved)/float64(size)), target: "under 1%", met: 100*moved < size,
	}.print()
}

// reladiff installs that peer from PyPI, into the run's own directory.
func (b *bench) reladiff(s, copied *source, differences int) peer {
	if _, err := os.Stat(b.path("venv")); err != nil {
		b.output("python3", "-m", "venv", "venv")
		install := b.command(b.path("venv/bin/pip"), "install", "--quiet", "reladiff", "psycopg2-binary")
		install.Env, install.Stderr = os.Environ(), os.Stderr // the user's settings say how pip reaches its index
		check(install.Run())
	}
	url := func(db *source) string { return strings.Replace(db.DSN(), "postgres://", "postgresql://", 1) }
	return peer{"reladiff", b.repeat(func() sample {
		return b.toFile(differences, `["-",`, "venv/bin/reladiff %s orders %s orders --key-columns id --columns %% --algorithm hashdiff --threads 2 --json", url(s), url(copied))
	}).took}
}

func (b *bench) verifyAcrossEngines(s *source, rows int, name, to string) {
	copying := b.syncOnce(s, to)
	equal := b.repeat(b.verifying(rows, 0, ""))
	reportAtMost("PostgreSQL with "+name, equal.took, peer{"the first copy", copying.took}, 0.5)
	reportMemory("peak memory", equal.peak, verifyMemory)
}

// soakWrites are run in turn, with $n for the number of the turn. Row 1 never rests, row 2 flips between two values, and row 0 comes and goes.
var soakWrites = []string{
	"UPDATE orders SET customer_id = customer_id + 1, updated_at = clock_timestamp() WHERE id = 1",
	"UPDATE orders SET paid = NOT paid WHERE id = 2",
	"INSERT INTO orders VALUES (0, 0, 'lock', 0, false, NULL, NULL, 'epoch')",
	"INSERT INTO orders VALUES (100000 + $n, $n, 'new', $n / 100.0, false, md5('$n'), '{}')",
	"UPDATE orders SET customer_id = customer_id + 1, updated_at = clock_timestamp() WHERE id = 1",
	"UPDATE orders SET status = 'paid', note = NULLIF(note, '') || '' WHERE id BETWEEN 3 + $n * 7 % 1990 AND 6 + $n * 7 % 1990",
	"DELETE FROM orders WHERE id = 0",
	"UPDATE orders SET id = -id WHERE id = 100000 + $n - 50 AND id > 100000",
	"UPDATE orders SET customer_id = customer_id + 1, updated_at = clock_timestamp() WHERE id = 1",
	"DELETE FROM orders WHERE id = -(100000 + $n - 100)",
	"INSERT INTO visits VALUES ($n, 'home'), ($n, 'home'); DELETE FROM visits WHERE turn < $n - 200",
}

// verifySoak verifies two copies again and again under writes, and fails at the first difference. At the end it plants one, which must be found.
func (b *bench) verifySoak() {
	s, copied := b.newSource(), b.newServer()
	defer s.server.Close()
	defer copied.server.Close()
	check(s.Run("CALL fill(2, 1000)", "CREATE TABLE visits (turn int, page text)", "ALTER TABLE visits REPLICA IDENTITY FULL", "ALTER PUBLICATION bench ADD TABLE visits",
		"ALTER SYSTEM SET autovacuum = on", "SELECT pg_reload_conf()"))
	b.syncOnce(s, copied.DSN())
	b.cdc("sync", "--dsn", s.DSN(), "--poll", "-c", "polled", "--to", "file:"+b.path("polled.sqlite"), "--once")
	captures := []string{"s", "polled"}
	for _, name := range captures {
		defer b.follow(b.binary, "sync", "-c", name).stop()
		await("sync is running", cdctest.Patience, func() bool { return b.command(b.binary, "status", "-c", name, "--require-running").Run() == nil })
	}

	stop, written := make(chan struct{}), make(chan error, 1)
	defer close(stop)
	go func() { written <- writeUntil(s, stop) }()
	runs, changing, length := 0, 0, time.Duration(b.scaled(3600))*time.Second
	for end := time.Now().Add(length); time.Now().Before(end); runs++ {
		changing += 2 - strings.Count(b.verifyLive(captures[runs%len(captures)], 0), `"Changing":0,`)
		select {
		case err := <-written:
			check(err)
		case <-time.After(2 * time.Second):
		}
	}
	check(copied.Run("UPDATE orders SET total = -1 WHERE id = 2000"))
	if out := b.verifyLive("s", 8); strings.Count(out, `"Difference":`) != 1 || !strings.Contains(out, `"Id":"2000"`) {
		failf("want the one planted difference, got %s", out)
	}
	figure{
		name: "false differences in " + length.String(), ours: "0", target: "0", met: true,
		beside: fmt.Sprintf("%d runs, %d of which met a row that never rested", runs, changing),
	}.print()
}

func (b *bench) verifyLive(capture string, status int) string {
	cmd := b.command(b.binary, "verify", "-c", capture, "--format", "json")
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || strings.Contains(string(out), "not moving") {
		failf("verify -c %s: %s, want status %d\n%s", capture, cmd.ProcessState, status, out)
	}
	return string(out)
}

func writeUntil(s *source, stop <-chan struct{}) error {
	for turn := 1; ; turn++ {
		for _, statement := range soakWrites {
			if err := s.Run(strings.ReplaceAll(statement, "$n", fmt.Sprint(turn))); err != nil {
				return err
			}
			select {
			case <-stop:
				return nil
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
}
