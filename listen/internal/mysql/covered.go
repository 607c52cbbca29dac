package mysql

import (
	"context"
	"maps"
	"slices"

	"cdc/internal/binlog"
	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Covered returns what a capture sends of each table, by the catalog as it is now. Any process may call it.
func Covered(ctx context.Context, c *capture.Capture, dsn sqldb.DSN) (covered []capture.Covered, err error) {
	stored, err := c.SourceState()
	if err != nil {
		return nil, err
	}
	_, own, err := decodeState(stored)
	if err != nil {
		return nil, err
	}
	if own == nil {
		own = &state{}
	}
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	server, err := binlog.ReadServer(ctx, db)
	if err != nil {
		return nil, err
	}
	reader, database := &catalogReader{db, server}, server.Fold(c.Config.Source.Database)
	matched, err := reader.matchNames(ctx, database, c.Config.Settings, own.Names)
	if err != nil {
		return nil, err
	}
	filter, known := newFilter(database, matched, ""), map[schema.Name]*table{}
	for _, t := range own.Tables {
		known[t.name()] = t
	}
	looks, err := reader.lookAtAll(ctx, filter.databases, func(name schema.Name) bool { return filter.passes(name) || known[name] != nil })
	if err != nil {
		return nil, err
	}
	for _, name := range slices.SortedFunc(maps.Keys(looks), compareNames) {
		covered = append(covered, filter.cover(known[name], looks[name]))
	}
	// The catalog hides a table that the user has no right to, just as one that was dropped.
	meant := slices.AppendSeq(slices.Collect(maps.Keys(filter.tables)), maps.Keys(known))
	slices.SortFunc(meant, compareNames)
	for _, name := range slices.Compact(meant) {
		if looks[name] != nil {
			continue
		}
		dropped, err := server.Lacks(ctx, name)
		if err != nil {
			return nil, err
		}
		if !dropped || filter.tables[name] {
			covered = append(covered, capture.Covered{Schema: name.Schema, Table: name.Name, LeftOut: "it is gone, or this user may not read it"})
		}
	}
	return covered, nil
}

// cover takes nil for a table that the capture has yet to meet.
func (f *filter) cover(t *table, seen *look) capture.Covered {
	name, columns := seen.table.Name, columnNames(seen.table.Description.Columns)
	if t == nil {
		t = &table{Look: &catalog.Table{Name: name}}
	}
	if f.check(t, columns, nil) != nil {
		return capture.Covered{Schema: name.Schema, Table: name.Name, LeftOut: "an excluded column may have been renamed, and the capture has not come that far"}
	}
	columns = slices.DeleteFunc(columns, func(column string) bool { return f.hides(t, column) })
	return capture.Covered{Schema: name.Schema, Table: name.Name, Columns: columns, Key: seen.table.Description.Key}
}
