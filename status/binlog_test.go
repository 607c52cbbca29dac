package status_test

import (
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestLagAndPurgeOfABinlog(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc, server := cdctest.New(t), dbtest.NewBinlog(t, engine, "binlog-expire-logs-seconds=7200")
			db := server.Database(t)
			db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
			dsn := db.LogReader(t)
			cdc.OK("listen", "-c", "m", "--dsn", dsn, "--once")
			cdctest.WantMatch(t, cdc.OK("status", "--min-purge-time", "119m", "--max-retained-wal", "1B").Stdout, `^m +stopped +default +0 +- +0s +7200s$`)

			// A transaction carries its session's clock, so this one has waited for an hour and a half.
			db.Session(t)("SET timestamp = UNIX_TIMESTAMP() - 5400", "/*!80001 SET original_commit_timestamp = @@timestamp * 1000000 DIV 1 */",
				"INSERT INTO t VALUES (1)", "SET timestamp = DEFAULT", "INSERT INTO t VALUES (2)")
			cdctest.WantAll(t, cdc.OK("status", "--min-purge-time", "20m").Stdout, "transactions to read: 2; unread changes may be purged in 1")
			cdc.Run("status", "--min-purge-time", "1h").Want(8, "may purge unread changes in", "under --min-purge-time 1h")
			cdc.Run("status", "--min-purge-time", "1m", "--offline").Want(8, "is unknown")
			cdctest.WantAll(t, documentedMetrics(t, cdc), `cdc_binlog_lag_transactions{capture="m"} 2`, `cdc_binlog_lost{capture="m"} 0`, "cdc_binlog_purge_in_seconds{")

			cdc.Shell("cdc listen -c m --once | cdc ack").Want(0)
			cdctest.WantAll(t, cdc.OK("status", "--format", "json", "--min-purge-time", "1h").Stdout, `"LagTransactions":0`)
			if position, err := server.GTIDPosition(); err != nil || string(cdc.Status("m").Capture.Position) != `"`+position+`"` {
				t.Errorf("the capture is at %s, and the server at %s, %v", cdc.Status("m").Capture.Position, position, err)
			}

			db.Exec(t, "INSERT INTO t VALUES (3)")
			dbtest.Must(t, server.PurgeLog())
			cdctest.WantMatch(t, cdc.Run("status", "--min-purge-time", "0").Want(8, "capture m:").Stdout, `^m +stopped .* lost$`)
		})
	}
}
