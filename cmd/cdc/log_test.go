package main

import (
	"strings"
	"testing"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 3, 10, 1, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"2d": "03-07 23:00:00", "90 Minutes ago": "03-09 21:30:00", "NOW": "03-09 23:00:00", "today": "03-09 22:00:00", "yesterday": "03-08 22:00:00",
		"2026-03-01": "02-28 22:00:00", "2026-03-01 9:05": "03-01 07:05:00", "0:30": "03-09 22:30:00", "22:30 UTC": "03-09 22:30:00",
		"2026-03-01T14:30:00.123456Z": "03-01 14:30:00.123456", "2026-03-01 14:30:00.123 UTC": "03-01 14:30:00.123",
		"2026-03-01 14:30:00+05:30": "03-01 09:00:00", "2026-03-01 14:30:00-03": "03-01 17:30:00",
	} {
		if got, err := parseMoment(text, now); err != nil || got.UTC().Format("01-02 15:04:05.999999") != want {
			t.Errorf("%q: %v, %v", text, got.UTC(), err)
		}
	}
	for _, text := range []string{"", "2", "0", "3M", "03/01/2026", "2026-02-30", "25:00", "Z", "14:30 PST", "0001-01-01 00:00Z"} {
		if got, err := parseMoment(text, now); err == nil {
			t.Errorf("%q: %v", text, got)
		}
	}
}

func TestUntilTakesInTheCommitWhoseTimeDiffPrinted(t *testing.T) {
	for text, want := range map[string]string{
		"2026-03-01 14:30:00.123 UTC": "00.123999", "2026-03-01T14:30:00.123000Z": "00.123000", "2026-03-01T14:30:00Z": "00.000000",
	} {
		if got, err := parseUntil(text); err != nil || got.Format("05.000000") != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func FuzzMoment(f *testing.F) {
	f.Add("2026-03-01T14:30:00.5+05:30")
	f.Add("2 days ago")
	f.Fuzz(func(t *testing.T, text string) {
		moment, err := parseMoment(text, time.Now())
		if err != nil || moment.UTC().Year() < 1900 || moment.UTC().Year() > 9999 {
			return
		}
		if again, err := parseMoment(moment.UTC().Format(time.RFC3339Nano), time.Now()); err != nil || !again.Equal(moment) {
			t.Fatal(moment, again, err)
		}
	})
}

// logged returns each change that cdc log prints as operation and Id.
func logged(cdc *cdctest.CDC, flags ...string) (changes string, result cdctest.Result) {
	result = cdc.OK(append([]string{"log", "-c", "c"}, flags...)...)
	for _, row := range result.Rows() {
		changes += strings.TrimSpace(row.Operation+" "+row.ID) + "; "
	}
	return strings.TrimSuffix(changes, "; "), result
}

func TestLogTellsWhatHappenedToARowBesideARunningCapture(t *testing.T) {
	s := newStage(t, "--retain", "1d", "--allow", "all")
	listener := s.Start(s.listen("--auto-ack", "--format", "rows")...)
	s.db.Exec(t, "INSERT INTO t VALUES (42, 'free'), (7, '42'), (420, 'x')", "UPDATE t SET v = 'paid' WHERE id = 42", "UPDATE t SET id = 43 WHERE id = 42", "TRUNCATE t")
	var delivered []string
	for range 6 {
		delivered = append(delivered, listener.Line())
	}
	cdctest.Eventually(t, "all is acknowledged", func() bool { return s.pending() == 0 })
	_, all := logged(s.CDC)
	if all.Stdout != strings.Join(delivered, "\n")+"\n" || all.Stderr != "" {
		t.Fatal(all)
	}
	paidAt := *all.Rows()[3].CommitTimestamp
	for flags, want := range map[string]string{
		"--table public.T --id 42":             "insert 42; update 42; update 43; truncate",
		"--id 7 --id 420 --until " + paidAt:    "insert 7; insert 420",
		"--since " + paidAt:                    "update 42; update 43; truncate",
		"--since 1h --until 30m --table t,few": "",
	} {
		if got, result := logged(s.CDC, strings.Fields(flags)...); got != want {
			t.Errorf("%s: %s\n%v", flags, got, result)
		}
	}
	s.OK("log", "-c", "c", "--table", "tt").Want(0, "no table tt", "public.t")
	s.OK("log", "-c", "c", "--since", "2d").Want(0, "has nothing from before")
	s.Run("log", "-c", "c", "--since", "1h", "--until", "2h").Want(2, "earlier than --since")
	cdctest.WantAll(t, s.OK("log", "-c", "c", "--id", "42", "--format", "diff").Stdout, "42 → 43")
	if consumers := s.Status("c", "--offline").Delivery; len(consumers) != 1 {
		t.Fatal(consumers)
	}

	listener.Stop()
	s.OK("reset", "-c", "c", "--resync", "--yes")
	s.db.Exec(t, "INSERT INTO t VALUES (1)")
	s.OK(s.listen("--once", "--auto-ack")...)
	s.OK("log", "-c", "c").Want(0, "may be missing: the capture was reset", "is not running")
}

func TestLogAndReadFromSayThatOlderChangesAreGone(t *testing.T) {
	s := newStage(t)
	s.insert(9, 10, 100_000)
	s.OK(s.listen("--once", "--exec", "cat > /dev/null")...)
	s.OK("log", "-c", "c", "--id", "1").Want(0, "older changes are gone", "cdc listen -c c --retain 7d")
	s.Run("read", "-c", "c", "--once", "--consumer", "late", "--from", "1h").Want(2, "older changes are gone", "--from oldest")

	s.OK(s.listen("--once", "--retain", "7d")...)
	from := s.db.Value(t, "SELECT clock_timestamp()::text")
	s.insert(12, 10, 100_000)
	s.OK(s.listen("--once", "--exec", "cat > /dev/null")...)
	if got, result := logged(s.CDC, "--id", "91", "--since", from); got != "insert 91" || strings.Contains(result.Stderr, "gone") {
		t.Fatal(result)
	}
	s.Shell("cdc log -c c | head -c 1").Want(141)

	s.Run("read", "-c", "c", "--once", "--from", from).Want(2, "has a consumer default already")
	replay := []string{"read", "-c", "c", "--once", "--auto-ack", "--consumer", "late", "--from", from}
	events := s.OK(append(replay, "--max-batches", "1")...).Events()

	// What it replays is far more than the backlog may be, and capture goes on all the same.
	s.insert(1, 1, 1)
	s.wantRows(s.OK(s.listen("--once", "--auto-ack", "--max-backlog", "7MiB")...).Events(), s.rows, s.rows)
	s.wantRows(append(events, s.OK(replay...).Want(0, "goes on where it is").Events()...), 91, s.rows)

	oldest := s.OK("read", "-c", "c", "--once", "--consumer", "all", "--from", "oldest").Want(0, "older changes are gone").Events()
	if len(oldest) != len(s.OK("log", "-c", "c").Rows()) {
		t.Fatal("a consumer from the oldest got", len(oldest))
	}
}

func TestPollAndSyncRetainToo(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"poll", "--all-tables", "--reconcile", "0s", "--auto-ack"}, {"sync", "--reconcile", "0s", "--to", "file:copy.db"}} {
		cdc, db := cdctest.New(t), dbtest.SQLite.Database(t)
		db.Exec(t, "CREATE TABLE lines (a text, b int, v text, PRIMARY KEY (a, b))", "INSERT INTO lines VALUES ('x,y', 1, 'old'), ('x', 1, hex(zeroblob(2500000)))")
		run := append(command, "-c", "c", "--dsn", db.DSN(), "--once", "--retain", "1GB")
		cdc.OK(run...)
		between := time.Now().UTC().Format(time.RFC3339Nano)
		db.Exec(t, "DELETE FROM lines WHERE a = 'x,y'")
		cdc.OK(run...)
		if got, result := logged(cdc, "--id", `x\,y,1`); got != `upsert x\,y,1; delete x\,y,1` {
			t.Fatal(got, result)
		}
		if got, result := logged(cdc, "--since", between); got != `delete x\,y,1` {
			t.Fatal(got, result)
		}
		cdc.OK("log", "-c", "c", "--id", "x").Want(0, "a value for each of a,b")
	}
}
