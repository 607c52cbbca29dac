package status_test

import (
	"bufio"
	"regexp"
	"strings"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// Each capture runs, reports no error and stores no event throughout. Only the check tells the two halves apart.
func TestAStalledSourceIsToldFromAnIdleOne(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, limit string
		source      func(*testing.T) (addr string, db *dbtest.Database)
		command     []string
	}{
		{"slot", "7s", sharedPostgres, []string{"listen", "--setup"}},
		{"poll", "3s", sharedPostgres, []string{"poll", "--table", "t", "--cursor", "id", "--interval", "100ms"}},
		{"binlog", "3s", func(t *testing.T) (string, *dbtest.Database) {
			server := dbtest.SharedBinlog(t, dbtest.MariaDB)
			return server.Addr(), server.Database(t)
		}, []string{"listen"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			if test.command[0] == "listen" {
				dbtest.OnlyWithAll(t, "it waits out several heartbeats")
			}
			addr, db := test.source(t)
			cdc, proxy := cdctest.New(t), dbtest.NewProxy(t, addr)
			db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
			cdc.Start(append(test.command, "-c", db.Name, "--dsn", db.Via(proxy).DSN())...)
			check := func() cdctest.Result {
				return cdc.Run("status", "--offline", "--require-running", "--max-stall", test.limit)
			}
			cdctest.Eventually(t, "it has reached the source", func() bool { return check().Status == 0 })
			limit, _ := time.ParseDuration(test.limit)
			idleSince := time.Now()
			cdctest.Eventually(t, "it passes after being idle for longer", func() bool { return time.Since(idleSince) > limit+time.Second && check().Status == 0 })

			proxy.Stall()
			cdctest.Eventually(t, "the stall shows", func() bool { return check().Status != 0 })
			cdctest.WantNone(t, check().Want(8, "stalled: for ").Stderr, "not running")
			proxy.Resume()
			cdctest.Eventually(t, "the stall is over", func() bool { return check().Status == 0 })
		})
	}
}

func sharedPostgres(t *testing.T) (string, *dbtest.Database) {
	server := dbtest.SharedPostgres(t)
	return server.Addr(), server.Database(t)
}

func TestARunThatFindsNothingIsProgress(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	polled(t, cdc, "c", "t", "--auto-ack")
	cdctest.Eventually(t, "the first run is long ago", func() bool { return cdc.Run("status", "--max-stall", "2s").Status == 8 })
	cdctest.Eventually(t, "a run mends that", func() bool {
		return cdc.OK("poll", "-c", "c", "--once").Stdout == "" && cdc.Run("status", "--max-stall", "2s").Status == 0
	})
	cdctest.WantAll(t, documentedMetrics(t, cdc), "cdc_capture_last_progress_timestamp_seconds{")
}

func TestWatchRedrawsWithRates(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	polled(t, cdc, "c", "t")
	cdc.Run("status", "--watch", "--require-running").Want(2, "--watch")
	cdc.Run("status", "--watch", "nobody").Want(2, "nobody")

	watch := cdc.Start("status", "--watch")
	awaitLine := func(pattern string) {
		for wanted := regexp.MustCompile(pattern); !wanted.MatchString(watch.Line()); {
		}
	}
	screen := bufio.NewScanner(cdctest.StartOnTerminal(t, cdc.Command("status", "--watch")))
	awaitLine(`^c +stopped +default +1 +- +0 +0 +never$`)
	cdc.OK("read", "-c", "c", "--once", "--auto-ack")
	awaitLine(`^c +stopped +default +0 +- +0 +<1 +-$`)
	cdctest.WantNone(t, watch.Stop().Want(0).Stdout, "\x1b")
	if !screen.Scan() || !strings.HasPrefix(screen.Text(), "\x1b[H\x1b[J") {
		t.Errorf("a terminal gets %q", screen.Text())
	}
}
