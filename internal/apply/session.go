package apply

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// engine is what differs between destinations. Writes may wait in a queue until flush.
type engine interface {
	// inspect fills in what the table's columns can hold, and refuses a table that could lose rows.
	inspect(ctx context.Context, t *table) error
	// columnType is the type that --create gives a column. keyColumns is the size of the key that it belongs to, or zero.
	columnType(ctx context.Context, source codec.Source, typeID uint32, keyColumns int) (string, error)

	// insert and remove write a run: changes to one table with the same columns and different keys.
	insert(ctx context.Context, run []change, assumeNew bool) error
	remove(ctx context.Context, run []change) error
	// write writes any one change but an insert.
	write(ctx context.Context, c *change) error
	flush(ctx context.Context) error
}

// session is one connection to the destination, and what is known of its tables.
type session struct {
	*applier
	db       *sqldb.DB
	conn     *sql.Conn
	engine   engine
	identity codec.Source
	traits

	routes      map[*batchline.Table]*route
	tables      map[name]*table
	hasProgress map[string]bool // by schema
	plan        plan
}

// traits are the facts about an engine and its connection that need no method.
type traits struct {
	defaultSchema   string
	begin           string
	end             string // commits durably
	forUpdate       string
	unlessPresent   string // ends an INSERT into the progress table
	tableOptions    string
	progressColumns string
	checksKeys      bool // foreign keys are checked, so changes to different tables must stay in order
}

func (a *applier) connect(ctx context.Context) (*session, error) {
	db, err := a.dsn.OpenDestination(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{applier: a, db: db, routes: map[*batchline.Table]*route{}, tables: map[name]*table{}, hasProgress: map[string]bool{}}
	s.plan.runOfKey = map[uint64]int{}
	if err := s.open(ctx); err != nil {
		s.close()
		return nil, sqldb.Classify(err)
	}
	return s, nil
}

func (s *session) open(ctx context.Context) (err error) {
	if s.identity, err = s.db.Identity(ctx); err != nil {
		return err
	}
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	s.db.SetConnMaxIdleTime(time.Second) // the catalog is read seldom, on a connection of its own
	switch s.db.Driver {
	case sqldb.Postgres:
		s.engine, s.traits, err = openPostgres(ctx, s.conn)
	case sqldb.MySQL:
		s.engine, s.traits, err = openMySQL(ctx, s.conn)
	case sqldb.SQLite:
		s.engine, s.traits, err = openSQLite(ctx, s.conn)
	}
	return err
}

// close rolls back what is not committed.
func (s *session) close() {
	if statements, ok := s.engine.(*sqliteEngine); ok && statements != nil {
		statements.close()
	}
	if s.conn != nil {
		_ = s.conn.Close()
	}
	_ = s.db.Close()
}

func (s *session) exec(ctx context.Context, statement string) error {
	_, err := s.conn.ExecContext(ctx, statement)
	return err
}

// apply makes one attempt at a batch. After an error the session is of no further use.
func (s *session) apply(ctx context.Context, events []batchline.Event, pace pace) error {
	// Tables are made first, since on MySQL that commits.
	routes := make([]*route, len(events))
	var tables []*table
	for i := range events {
		var err error
		if routes[i], err = s.findTable(ctx, &events[i]); err != nil {
			return blame(&events[i], err)
		}
		if i == 0 || routes[i] != routes[i-1] {
			tables = append(tables, routes[i].table)
		}
	}
	for i := range events {
		if err := s.findColumns(ctx, routes[i].table, &events[i]); err != nil {
			return blame(&events[i], err)
		}
	}
	// One order of locks keeps processes from deadlock.
	slices.SortFunc(tables, func(a, b *table) int { return cmp.Compare(a.quoted, b.quoted) })
	tables = slices.Compact(tables)

	if err := s.exec(ctx, s.begin); err != nil {
		return err
	}
	for _, t := range tables {
		if err := s.lockProgress(ctx, t); err != nil {
			return err
		}
		// Deletes from a missing table count as applied, so it must still be missing under the lock.
		if !t.exists() {
			if err := s.describe(ctx, t); err != nil || t.exists() {
				return cmp.Or[error](err, fault.Transient("another process has just created %s", t.name))
			}
		}
	}
	s.plan.reset()
	for i := range events {
		if err := s.plan.add(&events[i], routes[i]); err != nil {
			return blame(&events[i], err)
		}
	}
	for _, t := range tables {
		if err := t.checkTruncates(); err != nil {
			return err
		}
	}
	if err := s.write(ctx, len(tables) > 1, pace); err != nil {
		return err
	}
	if err := s.commit(ctx, tables...); err != nil {
		return err
	}
	s.warnOfGaps(tables)
	return nil
}

func (s *session) write(ctx context.Context, severalTables bool, pace pace) error {
	changes := s.plan.changes
	if pace == oneByOne {
		for i := range changes {
			err := s.writeRun(ctx, changes[i:i+1], pace)
			if err == nil {
				err = s.engine.flush(ctx)
			}
			if err != nil {
				return blame(changes[i].event, err)
			}
		}
		return nil
	}
	if severalTables && !s.checksKeys {
		slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.table.quoted, b.table.quoted) })
	}
	for len(changes) > 0 {
		length := s.plan.runLength(changes)
		if err := s.writeRun(ctx, changes[:length], pace); err != nil {
			return err
		}
		changes = changes[length:]
	}
	return s.engine.flush(ctx)
}

func (s *session) writeRun(ctx context.Context, run []change, pace pace) error {
	switch first := &run[0]; {
	case first.action == insert:
		isNew := pace == assumeNew && !s.hadRows[first.table.name] && !slices.ContainsFunc(run, func(c change) bool { return !c.likelyNew() })
		err := s.engine.insert(ctx, run, isNew)
		if isNew && err != nil && !fault.IsTransient(sqldb.Classify(err)) {
			s.hadRows[first.table.name] = true
		}
		return err
	case len(run) > 1:
		return s.engine.remove(ctx, run)
	default:
		return s.engine.write(ctx, first)
	}
}

// warnOfGaps says once for each table that the batch could not make it equal to its source.
func (s *session) warnOfGaps(tables []*table) {
	for _, t := range tables {
		for _, each := range t.progress.Streams {
			if each.rewoundBy != nil {
				s.warnOnce("rewound "+t.quoted, fmt.Sprintf("%s is new but has an id that was used before, so its capture was restored or copied; %s may lack the late rows and deletes just before it", each.rewoundBy, t.name),
					"to send every row again: cdc reset -c NAME --resync")
			}
		}
	}
	for i := range s.plan.changes {
		switch c := &s.plan.changes[i]; {
		case c.missed && (c.keyless || !c.table.progress.hasCopy()):
			s.warnOnce("missed "+c.table.quoted, fmt.Sprintf("%s found no row to change in %s, which so differs from its source", c.event, c.table.name),
				"rows from before the capture began need a copy: cdc listen --snapshot")
		case c.action == insert && c.binding == nil:
			s.warnOnce("unsent "+c.table.quoted, fmt.Sprintf("%s adds a row without its Unchanged values, which %s so lacks", c.event, c.table.name),
				"at the source: ALTER TABLE "+sqldb.Postgres.Quote(c.event.Table.Schema, c.event.Table.Name)+" REPLICA IDENTITY FULL")
		}
	}
}

// blame names the event that an error arose from, and keeps the error's status and hints.
func blame(event *batchline.Event, err error) error {
	err = sqldb.Classify(err)
	if fault.IsTransient(err) || errors.Is(err, context.Canceled) {
		return err
	}
	blamed := fault.New(fault.StatusOf(err), "cannot apply %s: %w", event, err)
	if blamed.Hints = fault.HintsOf(err); blamed.Hints == nil {
		return blamed.Hint("the batch was rolled back and stays pending; mend the destination's table and run the pipeline again")
	}
	return blamed
}
