package peek

import (
	"context"
	"slices"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// TableFilter is --table on PostgreSQL. A table passes under a new name too, as does a new one under its name,
// and so do their partitions and children. A nil filter passes all.
type TableFilter struct {
	session *pg.Session
	names   map[sqldb.Name]bool
	passes  map[uint32]bool // the tables that are known to
}

// MatchTyped returns the known tables that the values of --table mean. which ends the sentence that refuses a name.
func MatchTyped(typed []string, known []sqldb.Name, which string) (map[sqldb.Name]bool, error) {
	named, unknown := sqldb.MatchLists(typed, known)
	var faults []error
	for _, name := range unknown {
		faults = append(faults, fault.New(fault.Usage, "--table %s matches no table %s", name, which).Hint("to list the tables: cdc inspect"))
	}
	return named, fault.Join(faults...)
}

// NewTableFilter matches typed names with the tables that a stream can have, as MatchTyped does.
func NewTableFilter(session *pg.Session, typed []string, tables []pg.PublishedTable, which string) (*TableFilter, error) {
	var known []sqldb.Name
	for _, table := range tables {
		known = append(known, namesOf(table)...)
	}
	names, err := MatchTyped(typed, known, which)
	f := &TableFilter{session: session, names: names, passes: map[uint32]bool{}}
	for _, table := range tables {
		if f.Names(table) {
			f.passes[table.OID] = true
		}
	}
	return f, err
}

func namesOf(table pg.PublishedTable) (names []sqldb.Name) {
	for _, name := range append([]pg.TableName{table.Name}, table.Ancestors...) {
		names = append(names, sqldb.Name{Schema: name.Schema, Table: name.Name})
	}
	return names
}

// Names reports whether the table, or one above it, was named.
func (f *TableFilter) Names(table pg.PublishedTable) bool {
	return f == nil || slices.ContainsFunc(namesOf(table), func(name sqldb.Name) bool { return f.names[name] })
}

const ancestorsQuery = `
WITH RECURSIVE above(id) AS (SELECT $1::oid UNION SELECT inhparent FROM pg_catalog.pg_inherits JOIN above ON inhrelid = id)
SELECT n.nspname::text, c.relname::text FROM above JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace`

// Passes judges a table that a stream has just described. It may ask the catalog.
func (f *TableFilter) Passes(ctx context.Context, oid uint32, name sqldb.Name) (passes bool, err error) {
	if f == nil || f.passes[oid] || f.names[name] {
		return true, nil
	}
	err = pg.Ask(ctx, func(ctx context.Context) error {
		above, err := pg.Collect[sqldb.Name](ctx, f.session.Conn, ancestorsQuery, oid)
		passes = slices.ContainsFunc(above, func(name sqldb.Name) bool { return f.names[name] })
		return err
	})
	return passes, err
}
