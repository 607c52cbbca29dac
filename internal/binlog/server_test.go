package binlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/internal/dbtest"
	"cdc/internal/sqldb"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

func onEachEngine(t *testing.T, test func(*testing.T, dbtest.Engine)) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

func readServer(t testing.TB, text string) *Server {
	t.Helper()
	dsn, err := sqldb.ParseDSN("", text)
	dbtest.Must(t, err)
	db, err := dsn.OpenSource(t.Context())
	dbtest.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	server, err := ReadServer(t.Context(), db)
	dbtest.Must(t, err)
	return server
}

func TestEachProblemsCureMendsIt(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		settings := []string{"binlog-format=MIXED", "binlog-row-metadata=MINIMAL", "binlog-row-image=NOBLOB", "binlog-ignore-db=other"}
		want := []string{"binlog_format", "binlog_row_image", "binlog_row_metadata"}
		if engine == dbtest.MySQL {
			settings = append(settings, "binlog-row-value-options=PARTIAL_JSON", "gtid-mode=OFF", "enforce-gtid-consistency=OFF")
			want = append(want, "binlog_row_value_options", "gtid_mode")
		}
		db := dbtest.NewBinlog(t, engine, settings...).Database(t)
		dsn := db.Reader(t)
		problemsOf := func(database string) (problems []Problem, names []string) {
			problems, err := readServer(t, dsn).Problems(t.Context(), []string{database})
			dbtest.Must(t, err)
			for _, problem := range problems {
				names = append(names, problem.Setting)
			}
			return problems, names
		}

		problems, names := problemsOf(db.Name)
		if want = append(want, "REPLICATION SLAVE"); !slices.Equal(names, want) {
			t.Fatalf("problems: %v, want %v", problems, want)
		}
		for _, problem := range problems {
			statements, _, _ := strings.Cut(problem.Cure, " -- ")
			db.Exec(t, statements)
		}
		if problems, _ := problemsOf(db.Name); problems != nil {
			t.Errorf("after the cures: %v", problems)
		}
		if problems, names := problemsOf("other"); !slices.Equal(names, []string{"binlog_do_db"}) {
			t.Errorf("of a database that is not logged: %v", problems)
		}
	})
}

func TestMeasureTellsTheLagThePurgeAndALoss(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		source := dbtest.NewBinlog(t, engine, "binlog-expire-logs-seconds=86400")
		db := source.Database(t)
		db.Exec(t, "CREATE TABLE t (id int PRIMARY KEY)")
		server := readServer(t, db.LogReader(t))
		position, err := server.Visible(t.Context())
		dbtest.Must(t, err)
		mark, err := server.MarkAt(t.Context(), position)
		dbtest.Must(t, err)
		measure := func() Figures {
			packed, _ := mark.Encode(Position{})
			figures, err := server.Measure(t.Context(), packed, mark.Sequence())
			dbtest.Must(t, err)
			return figures
		}

		if got := measure(); got.LagTransactions != 0 || got.Lag != 0 || *got.PurgeIn != 24*time.Hour || got.Lost != "" || got.Position != got.ServerPosition {
			t.Errorf("caught up: %+v", got)
		}
		db.Exec(t, "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
		if got := measure(); got.LagTransactions != 2 || got.Lag <= 0 || *got.PurgeIn != 24*time.Hour-got.Lag || got.Lost != "" {
			t.Errorf("behind: %+v", got)
		}
		dbtest.Must(t, source.PurgeLog())
		if got := measure(); got.Lost == "" {
			t.Errorf("after a purge: %+v", got)
		}
	})
}

func TestAReaderWithoutMoreRightsFindsTheCascades(t *testing.T) {
	onEachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		db := dbtest.SharedBinlog(t, engine).Database(t)
		db.Exec(t, "CREATE TABLE p (id int PRIMARY KEY)",
			"CREATE TABLE a (p int COMMENT 'REFERENCES x (y) ON DELETE CASCADE', FOREIGN KEY (p) REFERENCES p (id))",
			"CREATE TABLE `b``,` (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL ON UPDATE CASCADE)")
		cascades, err := readServer(t, db.LogReader(t)).Cascades(t.Context(), []string{db.Name})
		dbtest.Must(t, err)
		want := fmt.Sprintf("[%s.b`, references %[1]s.p ON DELETE SET NULL ON UPDATE CASCADE]", db.Name)
		if fmt.Sprint(cascades) != want || cascades[0].Columns[0] != "p" || cascades[0].ParentColumns[0] != "id" {
			t.Errorf("got %#v, want %s", cascades, want)
		}
	})
}
