package poll

import (
	"context"
	"slices"

	"cdc/internal/scan"
	"cdc/internal/sqldb"
	"cdc/poll/internal/window"
)

// engine is what polling needs of a database beyond the reading of rows, which is scan's. One serves one session.
type engine interface {
	traits() traits
	// start readies the session. With many tables a statement must give way to a lock soon, since the others wait behind it.
	start(ctx context.Context, many bool) error

	// allTables describes the tables that --all-tables means, and names those that cannot be described.
	allTables(ctx context.Context) (tables []*sqldb.Table, unreadable []sqldb.Name, err error)
	// hides reports whether a table that the catalog does not show may exist all the same, closed to this user.
	hides(ctx context.Context, name sqldb.Name) (bool, error)
	// examine adds what the engine knows of the tables beyond their description. It returns errAltered if the two disagree.
	examine(ctx context.Context, looks []*look) error
	// examineAgain adds only the facts and the refusal.
	examineAgain(ctx context.Context, one *look) error
	// changeMark returns a text that stays the same only while nothing is written to the database; empty if there is none.
	changeMark(ctx context.Context) (string, error)
	// expectedRows is an estimate for the progress bar, or zero.
	expectedRows(ctx context.Context, table *scan.Table) int64

	// ceiling returns a cursor that no write from now on can fall below, or nil if that holds for the highest.
	ceiling(ctx context.Context, table *scan.Table, clock *clock, highest []byte, reached []scan.Position) ([]byte, error)
	// writers lists the open transactions that could still commit a row that the query would return.
	writers(ctx context.Context, table *scan.Table, q scan.Query) ([]window.Writer, error)
	// showCursor turns a cursor's sort value into text.
	showCursor(value []byte) string

	// grant returns the SQL that lets this user read the table; empty if it cannot tell.
	grant(ctx context.Context, table *scan.Table) string
}

// traits are the ways of an engine that change how a table is followed.
type traits struct {
	// isFile says that there are no schemas, and that a lock is on all tables at once.
	isFile bool
	// hidesItsWriter says that there is one writer at a time, which no reader can see.
	hidesItsWriter bool
	// mixesKinds says that any column may hold any kind of value.
	mixesKinds bool
	// listsEveryTransaction says that writers are all open transactions, most of which end in a moment.
	listsEveryTransaction bool
	// countsForWriters says that looking for writers costs a count of the span.
	countsForWriters bool
}

func newEngine(session *scan.Session) engine {
	return map[sqldb.Driver]engine{
		sqldb.Postgres: &postgres{session: session}, sqldb.MySQL: &mysql{session: session}, sqldb.SQLite: &sqlite{session: session},
	}[session.DB.Driver]
}

// clock keeps one round's readings of the source's clock, so that tables can share them.
type clock struct{ readings map[string][]byte }

func (c *clock) forget() { c.readings = nil }

// recall returns this round's answer to a query of the clock, if it is as good as a new one: no row or position lies above it.
func (c *clock) recall(query string, table *scan.Table, highest []byte, reached []scan.Position) []byte {
	reading := c.readings[query]
	isAbove := func(place scan.Position) bool { return place != nil && table.CompareCursors(place[0], reading) > 0 }
	if reading == nil || isAbove(scan.Position{highest}) || slices.ContainsFunc(reached, isAbove) {
		return nil
	}
	return reading
}

func (c *clock) note(query string, reading []byte) {
	if c.readings == nil {
		c.readings = map[string][]byte{}
	}
	c.readings[query] = reading
}
