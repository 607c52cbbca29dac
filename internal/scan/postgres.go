package scan

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/jackc/pgx/v5/stdlib"

	"cdc/internal/buffer"
	"cdc/internal/sqldb"
)

type postgres struct {
	money         sqldb.MoneyScale
	respellsMoney bool
}

// start makes a statement give way to a long lock, so that a run cannot hang behind it.
// With stale statistics a bitmap scan looks cheap, and would sort the rest of the range for each page.
func (p *postgres) start(ctx context.Context, s *Session) (id int64, err error) {
	if p.money, err = s.DB.MoneyScale(ctx); err != nil {
		return 0, err
	}
	p.respellsMoney = p.money.Respells()
	err = s.DB.QueryRowContext(ctx, `SELECT pg_backend_pid(), set_config('lock_timeout', '10s', false) || set_config('enable_bitmapscan', 'off', false)`).
		Scan(&id, new(string))
	return id, err
}

func (*postgres) busy(ctx context.Context, other *sqldb.DB, id int64) (busy bool, err error) {
	err = other.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity
		WHERE pid = $1 AND state <> 'idle' AND wait_event IS DISTINCT FROM 'ClientWrite' AND wait_event IS DISTINCT FROM 'ClientRead')`, id).Scan(&busy)
	return busy, err
}

func (p *postgres) prepare(ctx context.Context, s *Session, t *Table, spec Spec) error {
	if spec.Only {
		t.from = "ONLY " + t.from
	}
	t.eachTerm(func(term *Term) {
		if p.respells(term.Column) {
			t.sortApart(term, term.Name) // the server takes back only its own spelling
		}
	})
	// A primary key's index always has its types' own order, and the built-in types' operators are always in reach.
	hasUserType := slices.ContainsFunc(t.ByKey, func(term Term) bool { return term.Column.TypeID >= firstUserOID })
	if len(spec.Key) == 0 || !hasUserType && slices.Equal(spec.Key, spec.Table.Key) {
		return nil
	}
	var answer string
	if err := s.DB.QueryRowContext(ctx, PostgresKeyQuery(spec.Table.Schema, spec.Table.Name, spec.Key)).Scan(&answer); err != nil {
		return err
	}
	key, err := ParsePostgresKey(spec.Key, answer)
	if err != nil {
		return err
	}
	t.eachTerm(func(term *Term) {
		if i := slices.Index(spec.Key, term.Column.Name); i >= 0 {
			term.operators, term.Sorting = key.order[i].operators, key.order[i].Sorting
		}
	})
	return nil
}

func (*postgres) comparesRows() bool { return true }

func (*postgres) seeksPastTies(order Order) bool { return sharesOperators(order) }

// withAlternatives allows bitmap scans for a while, since nothing else joins several seeks.
func (*postgres) withAlternatives(ctx context.Context, s *Session, work func() error) error {
	if err := s.Exec(ctx, "SET enable_bitmapscan = on"); err != nil {
		return err
	}
	err := work()
	return cmp.Or(err, s.Exec(ctx, "SET enable_bitmapscan = off"))
}

func (*postgres) bind(_ *sqldb.Column, value []byte, n int) (string, any) {
	return sqldb.Postgres.Placeholder(n), value
}

// respells reports whether events spell the column otherwise than the session does.
func (p *postgres) respells(column *sqldb.Column) bool {
	return p.respellsMoney && column.BaseID == sqldb.MoneyOID
}

func (p *postgres) sortValue(column *sqldb.Column, text string, _ bool) (_ []byte, err error) {
	if p.respells(column) && !column.Array {
		text, err = p.money.SessionText(text)
	}
	return []byte(text), err
}

func (p *postgres) readings(column *sqldb.Column, text string) [][]byte {
	return soleReading(p.sortValue(column, text, true))
}

func (*postgres) compare(cursor *sqldb.Column, a, b []byte) int { return compareTexts(cursor, a, b) }

func (p *postgres) read(ctx context.Context, conn driver.Conn, t *Table, stmt statement, into *Page, wantsMore func() bool) error {
	args := make([][]byte, len(stmt.args))
	for i, arg := range stmt.args {
		args[i] = arg.([]byte)
	}
	result := conn.(*stdlib.Conn).Conn().PgConn().ExecParams(ctx, stmt.text, args, nil, nil, nil)
	for result.NextRow() {
		t.session.rowsRead.Add(1)
		if !wantsMore() {
			continue // the rest must be read all the same, and counts as a sign of life
		}
		for i, text := range result.Values() {
			switch {
			case text == nil:
				into.addNull()
			case p.respellsMoney && i < len(t.Columns) && p.respells(t.Columns[i]):
				into.add(p.money.AppendSpelling(into.text, text))
			default:
				into.add(buffer.Append(into.text, text))
			}
		}
		clear(result.Values()) // or the driver keeps the row's memory, however large, until its next row
	}
	_, err := result.Close()
	return err
}
