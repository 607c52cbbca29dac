package mysql

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/binlog"
	"cdc/internal/catalog"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// look is a table as the catalog has it now, which may be ahead of the log. Nothing in it has an identity.
type look struct {
	described  *sqldb.Table // its Key is the one that the log uses
	table      *catalog.Table
	definition binlog.Definition
}

// catalogReader takes looks.
type catalogReader struct {
	db     *sqldb.DB
	server *binlog.Server
}

func (c *catalogReader) nameOf(described *sqldb.Table) schema.Name {
	return schema.Name{Schema: c.server.Fold(described.Schema), Name: c.server.Fold(described.Name)}
}

// look returns nil if there is no such table, or if the user may not see it.
func (c *catalogReader) look(ctx context.Context, name schema.Name) (*look, error) {
	// A statement is logged before the catalog shows it. SHOW CREATE TABLE waits for its end, so that comes first.
	definition, err := c.server.Definition(ctx, name)
	if err != nil {
		return nil, err
	}
	described, err := c.db.Table(ctx, name.Schema, name.Name)
	if err != nil || described == nil || !holdsRows(described) {
		return nil, err
	}
	return c.complete(ctx, described, definition)
}

// lookAtAll takes a look at each table of the databases that is wanted.
func (c *catalogReader) lookAtAll(ctx context.Context, databases []string, wanted func(schema.Name) bool) (map[schema.Name]*look, error) {
	tables, err := c.describeAll(ctx, databases, wanted)
	if err != nil {
		return nil, err
	}
	looks := map[schema.Name]*look{}
	for _, described := range tables {
		name := c.nameOf(described)
		definition, err := c.server.Definition(ctx, name)
		if err == nil {
			looks[name], err = c.complete(ctx, described, definition)
		}
		if err != nil {
			return nil, err
		}
	}
	return looks, nil
}

func (c *catalogReader) describeAll(ctx context.Context, databases []string, wanted func(schema.Name) bool) ([]*sqldb.Table, error) {
	// This has the tables of the DSN's database, or of all if it names none.
	tables, err := c.db.Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, database := range databases {
		if !slices.ContainsFunc(tables, func(described *sqldb.Table) bool { return c.nameOf(described).Schema == database }) {
			more, err := c.describeElsewhere(ctx, database, wanted)
			if err != nil {
				return nil, err
			}
			tables = append(tables, more...)
		}
	}
	return slices.DeleteFunc(tables, func(described *sqldb.Table) bool { return !holdsRows(described) || !wanted(c.nameOf(described)) }), nil
}

func (c *catalogReader) describeElsewhere(ctx context.Context, database string, wanted func(schema.Name) bool) (tables []*sqldb.Table, err error) {
	var listed []string
	var name string
	err = c.db.Each(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? ORDER BY 1", []any{database}, []any{&name}, func() {
		if wanted(schema.Name{Schema: database, Name: c.server.Fold(name)}) {
			listed = append(listed, name)
		}
	})
	for i := 0; i < len(listed) && err == nil; i++ {
		var described *sqldb.Table
		if described, err = c.db.Table(ctx, database, listed[i]); described != nil {
			tables = append(tables, described)
		}
	}
	return tables, err
}

// sequenceColumn is the first column of one of MariaDB's sequences, which the catalog and the log both show as a table.
const sequenceColumn = "next_not_cached_value"

func holdsRows(described *sqldb.Table) bool {
	return !described.View && len(described.Columns) > 0 && described.Columns[0].Name != sequenceColumn
}

func (c *catalogReader) complete(ctx context.Context, described *sqldb.Table, definition binlog.Definition) (_ *look, err error) {
	if described.Key == nil {
		if described.Key, err = c.standInKey(ctx, described); err != nil {
			return nil, err
		}
	}
	for i := range described.Columns {
		if column := &described.Columns[i]; column.Type == "longtext" && slices.Contains(definition.JSON, column.Name) {
			column.TypeID, column.BaseID = pgtype.JSONOID, pgtype.JSONOID
		}
	}
	declared := catalog.Declared(described)
	declared.Name = c.nameOf(described)
	return &look{described, declared, definition}, nil
}

// standInKey returns the unique index that the server treats as the primary key of a table that has none.
func (c *catalogReader) standInKey(ctx context.Context, described *sqldb.Table) ([]string, error) {
	if !slices.ContainsFunc(described.Indexes, func(index sqldb.Index) bool { return index.Unique }) {
		return nil, nil
	}
	var columns []string
	var name string
	err := c.db.Each(ctx, "SELECT column_name FROM information_schema.columns WHERE table_schema = ? AND table_name = ? AND column_key = 'PRI'",
		[]any{described.Schema, described.Name}, []any{&name}, func() { columns = append(columns, name) })
	for _, index := range described.Indexes {
		if index.Unique && sameSet(index.Columns, columns) {
			return index.Columns, err
		}
	}
	return nil, err
}

func sameSet(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(name string) bool { return !slices.Contains(b, name) })
}

// shows reports whether the look has the table's columns and key.
func (l *look) shows(t *table) bool {
	own, known := l.table.Description, t.Look.Description
	return slices.Equal(own.Key, known.Key) &&
		slices.EqualFunc(own.Columns, known.Columns, func(a, b schema.Column) bool { return a.Name == b.Name && a.Type == b.Type && a.TypeID == b.TypeID })
}
