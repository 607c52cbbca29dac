package setup

import (
	"context"
	"strings"
	"testing"

	"cdc/internal/capture"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// shop is a database, and a capture of the same name that a Keeper sets up for it.
type shop struct {
	*dbtest.Database
	t        *testing.T
	cdc      *cdctest.CDC
	dsn      string
	settings capture.Settings
	keeper   Keeper
	skipped  []capture.Stale
}

func newShop(t *testing.T, statements ...string) *shop {
	t.Parallel()
	return shopOn(t, dbtest.SharedPostgres(t), statements...)
}

// newShopAlone is for a test that leaves a transaction open, which would hold up every other test's slot.
func newShopAlone(t *testing.T, statements ...string) *shop {
	t.Parallel()
	return shopOn(t, dbtest.NewPostgres(t), statements...)
}

func shopOn(t *testing.T, server *dbtest.Postgres, statements ...string) *shop {
	db := server.Database(t)
	db.Exec(t, statements...)
	return &shop{Database: db, t: t, cdc: cdctest.New(t), dsn: db.DSN(), settings: capture.Settings{Setup: true, Snapshot: true, MaxBacklog: 1 << 20}}
}

// ending is how far an attempt comes after Make.
type ending int

const (
	bound ending = iota
	failed
	killed
)

// attempt calls the Keeper as one attempt of a listener does.
func (s *shop) attempt(ctx context.Context, end ending) error {
	dsn, err := sqldb.ParseDSN("", s.dsn)
	dbtest.Must(s.t, err)
	runner, err := capture.Acquire(ctx, capture.Request{Dir: s.cdc.Dir, Name: s.Name, Command: capture.Listen, Settings: s.settings, Given: func(string) bool { return false }})
	dbtest.Must(s.t, err)
	defer runner.Close()
	recorder := runner.NewRecorder(false, func() {})
	defer recorder.Close()
	session, err := pg.Connect(ctx, dsn)
	dbtest.Must(s.t, err)
	defer session.End()

	settings := recorder.Settings()
	Name(&settings, s.Name)
	if end != killed {
		defer s.keeper.UndoUnlessBound(recorder, dsn)
	}
	if err := s.keeper.Make(ctx, recorder, session, dsn, &settings); err != nil || end != bound {
		return err
	}
	server, err := pg.ReadServer(ctx, session.Conn)
	dbtest.Must(s.t, err)
	dbtest.Must(s.t, recorder.Bind(capture.Binding{Source: server.Identity(), Driver: string(dsn.Driver), DSN: dsn.Redacted()}, settings))
	_, err = s.keeper.Maintain(ctx, recorder, session.Conn)
	recorder.Update(func(report *capture.Report) { s.skipped = report.Skipped })
	runner.StoreReport()
	return err
}

// look runs an attempt to its end, and wants these tables published afterwards.
func (s *shop) look(want string) {
	s.t.Helper()
	dbtest.Must(s.t, s.attempt(s.t.Context(), bound))
	got := s.Value(s.t, "SELECT COALESCE(string_agg(relname::text, ' ' ORDER BY relname), '') FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid")
	if got != want {
		s.t.Fatalf("published: %s\nwant:      %s\nskipped: %v", got, want, s.skipped)
	}
}

// refused wants an attempt to fail as wrong set-up, and returns the hints.
func (s *shop) refused(parts ...string) (hints []string) {
	s.t.Helper()
	err := s.attempt(s.t.Context(), bound)
	if fault.StatusOf(err) != fault.Usage {
		s.t.Fatalf("got %v, want a refusal", err)
	}
	cdctest.WantAll(s.t, err.Error(), parts...)
	for _, one := range fault.Split(err) {
		hints = append(hints, fault.HintsOf(one)...)
	}
	return hints
}

// wantOnServer counts the database's publications and slots.
func (s *shop) wantOnServer(want string) {
	s.t.Helper()
	got := s.Value(s.t, "SELECT (SELECT count(*) FROM pg_publication) || ' ' || (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())")
	if got != want {
		s.t.Fatalf("publications and slots: %s, want %s", got, want)
	}
}

// wantWritable updates and deletes in every table, as the application may.
func (s *shop) wantWritable() {
	s.t.Helper()
	for _, table := range s.Rows(s.t, "SELECT oid::regclass FROM pg_class WHERE relkind IN ('r', 'p') AND oid > 16383") {
		s.Exec(s.t, "UPDATE "+table[0]+" SET id = id", "DELETE FROM "+table[0]+" WHERE id < 0")
	}
}

// cure runs the SQL that ends each skipped table's reason.
func (s *shop) cure() {
	s.t.Helper()
	for _, table := range s.skipped {
		_, statement, found := strings.Cut(table.Reason, " ALTER ")
		if !found {
			s.t.Fatalf("no cure in %v", table)
		}
		s.Exec(s.t, "ALTER "+statement)
	}
}
