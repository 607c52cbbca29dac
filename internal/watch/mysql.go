package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/peek"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

const flushInterval = 100 * time.Millisecond

var systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema"}

// mysql is one run on MySQL or MariaDB, and the handler of its log.
type mysql struct {
	ctx       context.Context //nolint:containedctx // a binlog.Handler is given none
	db        *sqldb.DB
	server    *binlog.Server
	out       *peek.Printer
	warnings  console.Warnings
	databases []string            // empty for all but the system's
	named     map[sqldb.Name]bool // nil for all their tables
	started   bool

	// The server keeps its log, so a stream that lets go is followed by one that misses nothing.
	mark    binlog.Mark
	xa      binlog.XA
	memory  binlog.Memory
	tx      codec.Transaction
	ordinal uint64
	printed uint64 // of tx's events, by this stream or the last

	routes map[*binlog.TableMap]*route
	change binlog.Change
}

func watchMySQL(ctx context.Context, output io.Writer, dsn sqldb.DSN, options Options) (err error) {
	m := &mysql{ctx: ctx, out: peek.NewPrinter(output, options.Diff, options.Limit), routes: map[*binlog.TableMap]*route{}}
	if m.db, err = dsn.OpenSource(ctx); err != nil {
		return err
	}
	defer func() { _ = m.db.Close() }()
	if m.server, err = binlog.ReadServer(ctx, m.db); err != nil {
		return err
	}
	m.server.Impatient = true
	source, err := m.db.Identity(ctx)
	if err != nil {
		return err
	}
	if err := m.chooseTables(m.server.Fold(source.Database), options.Tables); err != nil {
		return err
	}
	problems, err := m.server.Problems(ctx, m.databases)
	if err != nil {
		return err
	}
	var faults []error
	for _, problem := range problems {
		faults = append(faults, problem.Err())
	}
	if err := fault.Join(faults...); err != nil {
		return err
	}
	if m.mark.Position, err = m.server.Position(ctx); err != nil {
		return err
	}
	m.out.SetOrigin(codec.Origin{Source: source})
	return m.out.Run(ctx, m.stream)
}

// chooseTables looks for a name in the DSN's database first.
func (m *mysql) chooseTables(database string, typed []string) error {
	if len(typed) == 0 {
		if database != "" {
			m.databases = []string{database}
		}
		return nil
	}
	var name sqldb.Name
	var all []sqldb.Name
	const query = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
	err := m.db.Each(m.ctx, query, nil, []any{&name.Schema, &name.Table}, func() {
		all = append(all, sqldb.Name{Schema: m.server.Fold(name.Schema), Table: m.server.Fold(name.Table)})
	})
	if err != nil {
		return err
	}
	own, rest := sqldb.MatchLists(typed, slices.DeleteFunc(slices.Clone(all), func(name sqldb.Name) bool { return name.Schema != database }))
	m.named, err = peek.MatchTyped(rest, all, "that this user may see")
	maps.Copy(m.named, own)
	for name := range m.named {
		m.databases = append(m.databases, name.Schema)
	}
	slices.Sort(m.databases)
	m.databases = slices.Compact(m.databases)
	return err
}

func (m *mysql) wants(table schema.Name) bool {
	switch {
	case m.named != nil:
		return m.named[sqldb.Name{Schema: table.Schema, Table: table.Name}]
	case m.databases != nil:
		return slices.Contains(m.databases, table.Schema)
	}
	return !slices.Contains(systemDatabases, table.Schema)
}

func (m *mysql) stream(ctx context.Context) error {
	for {
		if err := m.read(ctx); !errors.Is(err, binlog.ErrReadAgain) {
			return err
		}
	}
}

// takeBack follows a rollback in a transaction that was too large to hold until its end. The next stream leaves out what was undone.
func (m *mysql) takeBack() {
	if m.ordinal > 0 {
		console.Warn("transaction " + m.tx.GTID + " was rolled back, in whole or in part: what was shown of it does not count, and what was committed follows")
	}
	m.tx, m.ordinal = codec.Transaction{}, 0
}

func (m *mysql) read(ctx context.Context) error {
	reader, err := m.server.Resume(ctx, m.mark, m.xa, &m.memory)
	if err != nil {
		return err
	}
	defer reader.Close()
	defer func() { m.mark, m.xa = reader.Mark, reader.XA }()
	if !m.started {
		m.started = true
		announce(cmp.Or(console.Labelled("database ", strings.Join(m.databases, ", ")), "every database"))
	}
	for {
		reader.SetDeadline(time.Now().Add(flushInterval))
		for err = nil; err == nil; {
			err = reader.Next(ctx, m)
		}
		flushed := m.out.Flush(ctx)
		if errors.Is(err, binlog.ErrReadAgain) {
			m.takeBack()
		}
		if flushed != nil || !errors.Is(err, binlog.ErrIdle) {
			return cmp.Or(flushed, err)
		}
	}
}

// Begin implements binlog.Handler.
func (m *mysql) Begin(begun binlog.Transaction) error {
	tx := codec.Transaction{CommitLSN: begun.Sequence, CommittedAt: begun.Time, XID: uint32(begun.GTID.Number), GTID: begun.GTID.String()}
	if m.ordinal = 0; tx != m.tx {
		m.tx, m.printed = tx, 0
	}
	return nil
}

// Commit implements binlog.Handler.
func (m *mysql) Commit() error {
	m.ordinal = 0
	return nil
}

// Rows implements binlog.Handler.
func (m *mysql) Rows(rows *binlog.Rows) error {
	if !m.wants(rows.Map.Name) {
		return nil
	}
	r, err := m.routeOf(rows.Map)
	for more := r != nil; more && err == nil; {
		if more, err = rows.Next(r.parsed, r.shown, &m.change); more {
			err = m.print(codec.Event{Table: r.output, Operation: m.change.Operation, Before: r.pick(m.change.Before), After: r.pick(m.change.After)})
		}
	}
	if gap, isGap := errors.AsType[*binlog.Gap](err); isGap {
		return m.Gap(gap)
	}
	return err
}

func (m *mysql) print(event codec.Event) error {
	event.Ordinal = m.ordinal
	if m.ordinal++; m.ordinal <= m.printed {
		return nil
	}
	m.printed = m.ordinal
	return m.out.Add(m.ctx, m.tx, &event)
}

// Statement implements binlog.Handler.
func (m *mysql) Statement(statement *binlog.Statement) error {
	if statement.Writes && (m.databases == nil || slices.ContainsFunc(m.databases, statement.MayTouch)) {
		return m.Gap(&binlog.Gap{
			What: "the binary log has a statement in place of the rows that it changed",
			Cure: "SET GLOBAL binlog_format = ROW; and have the sessions that are open connect again",
		})
	}
	for _, effect := range statement.Effects {
		if effect.Kind == binlog.Truncates && m.wants(effect.Table) {
			return m.print(codec.Event{Table: &codec.Table{Schema: effect.Table.Schema, Name: effect.Table.Name}, Operation: codec.Truncate})
		}
		clear(m.routes)
	}
	return nil
}

// Gap implements binlog.Handler.
func (m *mysql) Gap(gap *binlog.Gap) error {
	var hints []string
	if gap.Cure != "" {
		hints = append(hints, gap.Cure)
	}
	m.warnings.Once(fmt.Sprintf("%s; such changes are not shown", gap.What), hints...)
	return nil
}
