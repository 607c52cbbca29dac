package setup

import (
	"bufio"
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/pg"
)

func (s *shop) wantCapture(want bool) {
	s.t.Helper()
	if _, err := os.Stat(filepath.Join(s.cdc.Dir, s.Name)); (err == nil) != want {
		s.t.Fatalf("want the capture to exist: %v; got %v", want, err)
	}
}

func TestDropShowsWhatIsPendingAndAsks(t *testing.T) {
	s := newShop(t, keyed)
	s.look("t")
	s.Exec(t, "INSERT INTO t VALUES (1), (2)")
	s.cdc.OK("listen", "-c", s.Name, "--once")
	s.cdc.Pipe("y\n", "drop", "-c", s.Name).Want(2, "2 unacknowledged events", "slot cdc_"+s.Name, "nothing was dropped", "--yes")
	for _, answer := range []string{"\n", "y\n"} {
		s.wantCapture(true)
		s.wantOnServer("1 1")
		drop := s.cdc.Command("drop", "-c", s.Name)
		terminal := cdctest.StartOnTerminal(t, drop)
		_, err := bufio.NewReader(terminal).ReadString('?')
		dbtest.Must(t, err)
		_, err = terminal.WriteString(answer)
		dbtest.Must(t, err)
		if err := drop.Wait(); (err == nil) != (answer == "y\n") {
			t.Fatalf("%q gave %v", answer, err)
		}
	}
	s.wantOnServer("0 0")
	if left, err := os.ReadDir(s.cdc.Dir); len(left) > 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
	s.cdc.Run("drop", "-c", s.Name, "--yes").Want(2, "no such capture")
}

func TestDropLeavesWhatSetupDidNotMake(t *testing.T) {
	s := newShop(t, keyed, "CREATE TABLE other (id int PRIMARY KEY)", "CREATE PUBLICATION theirs FOR TABLE t")
	s.settings.Publication = "theirs"
	s.look("t")
	s.wantOnServer("1 1")
	s.cdc.OK("drop", "-c", s.Name, "--yes")
	s.wantOnServer("1 0")

	s.Exec(t, pg.Server{}.CreateSlotSQL(s.Name))
	s.settings.Slot = s.Name
	s.look("t")
	s.cdc.Run("drop", "-c", s.Name, "--yes").Want(0, "stays and goes on holding WAL", pg.DropSlotSQL(s.Name))
	s.wantOnServer("1 1")
	s.wantCapture(false)
}

func TestDropLeavesAPublicationThatAnotherCaptureReads(t *testing.T) {
	s := newShop(t, keyed)
	s.look("t")
	s.Exec(t, pg.Server{}.CreateSlotSQL(s.Name))
	s.cdc.OK("listen", "-c", "audit", "--dsn", s.dsn, "--slot", s.Name, "--publication", "cdc_"+s.Name, "--once")
	s.cdc.Run("drop", "-c", s.Name, "--yes").Want(0, "capture audit reads it too")
	s.wantOnServer("1 1")
}

func TestDropKeepsTheCaptureUntilItsSlotIsGone(t *testing.T) {
	s := newShop(t, keyed)
	proxy := dbtest.NewProxy(t, s.Addr)
	s.dsn = s.Via(proxy).DSN()
	s.look("t")
	listener := s.cdc.Start("listen", "-c", s.Name)
	cdctest.Eventually(t, "it streams", func() bool { return s.cdc.Status(s.Name).State == "streaming" })
	s.cdc.Run("drop", "-c", s.Name, "--yes").Want(6, "busy")
	listener.Stop()

	proxy.Close()
	s.cdc.Run("drop", "-c", s.Name, "--yes").Want(1, "is kept", "--delete --yes")
	s.cdc.Run("drop", "-c", s.Name, "--yes", "--dsn", dbtest.PostgreSQL.Database(t).DSN()).Want(2, "is not the primary of database "+s.Name)
	s.wantCapture(true)
	s.cdc.OK("drop", "-c", s.Name, "--yes", "--dsn", s.DSN())
	s.wantOnServer("0 0")
}
