package status_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// documentedMetrics returns the metrics, which promtool must accept and the manual must name.
func documentedMetrics(t *testing.T, cdc *cdctest.CDC) string {
	t.Helper()
	metrics := cdc.OK("status", "--format", "prometheus").Stdout
	promtool(t, metrics, "check", "metrics")
	manual, err := os.ReadFile("../docs/monitoring.md")
	dbtest.Must(t, err)
	for line := range strings.SplitSeq(metrics, "\n") {
		if help, found := strings.CutPrefix(line, "# HELP "); found && !strings.Contains(string(manual), "`"+strings.Fields(help)[0]+"`") {
			t.Errorf("the manual lacks %s", help)
		}
	}
	return metrics
}

// The test holds the capture as a run does, so that its copy stays half done.
func TestWhatARunSaysOfItsTables(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	polled(t, cdc, "c", "t")
	cdc.OK("status", "--require-fresh")
	run, err := capture.Acquire(t.Context(), capture.Request{Dir: cdc.Dir, Name: "c", Command: capture.Poll, Given: func(string) bool { return false }})
	dbtest.Must(t, err)
	defer run.Close()
	run.Update(func(report *capture.Report) {
		report.CopyRate, report.Copies = 10, []capture.Copy{{Schema: "s", Table: "big", RowsDone: 100, RowsExpected: 1000, Reason: "it was rewritten"}}
		report.Copies = append(report.Copies, capture.Copy{Schema: "s", Table: "uncounted", RowsDone: 7, RowsExpected: 7})
		report.Stale = []capture.Stale{{Schema: "s", Table: "my t", Reason: "a partition was dropped"}, {Schema: "s", Table: "my t", Reason: "a label was renamed"}}
		report.Poll.Tables = []capture.PollTable{{Schema: "s", Table: "broken", Error: "it has no key"}, {Schema: "s", Table: "fine", Cursor: "u", LastReconcileAt: new(time.Now())}}
	})
	run.StoreReport()

	cdctest.WantAll(t, cdc.OK("status").Stdout, "s.big; rows: 100 of about 1000; 90s left; again, since it was rewritten", "s.uncounted; rows: 7 so far",
		"a partition was dropped; to copy it again: cdc snapshot -c c --table 's.my t'", "s.broken: it has no key", "s.fine: cursor u")
	cdctest.WantAll(t, cdc.OK("status", "--format", "json").Stdout, `"SecondsLeft":90`, `"Stale":[{"Schema":"s"`, `"Skipped":[{"Schema":"s","Table":"broken"`)
	metrics := documentedMetrics(t, cdc)
	cdctest.WantAll(t, metrics, `cdc_copy_left_seconds{capture="c",schema="s",table="big"} 90`, `cdc_table_skipped{capture="c",schema="s",table="broken"} 1`)
	if series := strings.Count(metrics, "cdc_table_stale{"); series != 1 {
		t.Errorf("%d series for one stale table", series)
	}
	cdc.Run("status", "--require-fresh").Want(8, "table s.my t is stale", "table s.broken is not followed")
}

func TestTheLastVerificationIsShownAndChecked(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	polled(t, cdc, "c", "t")
	cdc.Run("status", "--max-verify-age", "1h").Want(8, "never been verified")
	cdc.Run("status", "c", "-c", "other").Want(2, "one capture's name")
	c, err := capture.Open(cdc.Dir, "c")
	dbtest.Must(t, err)
	for breach, result := range map[string]capture.Verification{
		"found differences: 3":  {At: time.Now(), Differences: 3},
		"only some tables":      {At: time.Now(), Equal: true, Partial: true},
		"over --max-verify-age": {At: time.Now().Add(-2 * time.Hour), Equal: true},
	} {
		dbtest.Must(t, c.StoreVerification(result))
		cdc.Run("status", "--max-verify-age", "1h").Want(8, breach)
	}
	dbtest.Must(t, c.StoreVerification(capture.Verification{At: time.Now(), Equal: true, Tables: 1, Rows: 7}))
	cdctest.WantAll(t, cdc.OK("status", "--max-verify-age", "1h").Stdout, "ago: equal (tables: 1, rows: 7)")
	cdctest.WantAll(t, documentedMetrics(t, cdc), `cdc_verify_equal{capture="c"} 1`, "cdc_verify_last_timestamp_seconds{")
}

func TestEachTableOfAPollIsShown(t *testing.T) {
	t.Parallel()
	cdc, db := cdctest.New(t), dbtest.SQLite.Database(t)
	db.Exec(t, "CREATE TABLE a (id int PRIMARY KEY, u int NOT NULL)", "CREATE TABLE b (id int PRIMARY KEY)", "INSERT INTO a VALUES (1, 7)")
	cdc.OK("poll", "-c", "c", "--dsn", db.DSN(), "--all-tables", "--cursor", "a=u", "--reconcile", "1h", "--once")
	cdctest.WantAll(t, cdc.OK("status", "--require-fresh").Stdout, "--all-tables", "main.a: cursor u", "main.b: no cursor")
	cdctest.WantAll(t, documentedMetrics(t, cdc), `cdc_poll_table_last_reconcile_timestamp_seconds{capture="c",schema="main",table="b"}`)
}
