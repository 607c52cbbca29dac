package inspect_test

import (
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestTheScriptMakesABinlogReady(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			cdc, db := cdctest.New(t), dbtest.NewBinlog(t, engine, "binlog-format=MIXED", "binlog-row-metadata=MINIMAL", "binlog-expire-logs-seconds=7200").Database(t)
			db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY)", "CREATE TABLE items (id int PRIMARY KEY, o int, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE)")
			dsn := db.Reader(t)
			text := cdc.OK("inspect", "--dsn", dsn).Stdout
			cdctest.WantAll(t, text, "not ready for listen", "binlog_format is MIXED", "binlog_row_metadata is MINIMAL", "GRANT REPLICATION SLAVE")
			cdctest.WantNone(t, text, "cdc listen")

			script := cdc.OK("inspect", "--dsn", dsn, "--sql").Stdout
			runClient(t, db, script)
			text = cdc.OK("inspect", "--dsn", dsn).Stdout
			cdctest.WantAll(t, text, "\nready for listen: the binary log is kept for 7200s", marked(script, "run"))
			cdctest.WantNone(t, text, "problem")
			cdc.Shell(marked(script, "run") + " --once").Want(0)
			cdctest.WantAll(t, cdc.OK("inspect", "--dsn", dsn, "--format", "json").Stdout, `"Server":null`, `"Ready":true`, `"RetentionSeconds":7200`)
			logsCascades := len(db.Rows(t, "SHOW VARIABLES WHERE variable_name = 'innodb_native_foreign_keys' AND value = 'OFF'")) > 0
			if named := strings.Contains(text, ".items references "+db.Name+".orders ON DELETE"); named == logsCascades {
				t.Errorf("the server logs cascades: %v\n%s", logsCascades, text)
			}
		})
	}
}

func TestAServerWithoutABinlogSaysWhatToDoByHand(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.MariaDB.Database(t)
	cdctest.WantAll(t, cdc.OK("inspect", "--dsn", db.DSN()).Stdout, "keeps no binary log", "poll needs none")
	cdctest.WantAll(t, cdc.OK("inspect", "--dsn", db.DSN(), "--sql").Stdout, "-- by hand: put log_bin")
	cdc.Run("inspect", "--dsn", db.DSN(), "--slot", "s").Want(2, "only PostgreSQL has slots")
	cdc.Run("inspect", "--dsn", dbtest.SQLite.Database(t).DSN(), "--sql").Want(2, "--cursor")
}
