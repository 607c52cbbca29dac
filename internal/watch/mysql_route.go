package watch

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/catalog"
	"cdc/internal/schema"
)

// route is how the rows under one table map become events.
type route struct {
	parsed *binlog.Table
	shown  []bool // for each of its columns
	output *codec.Table
}

// routeOf returns nil for one of MariaDB's sequences, which the log shows as a table.
func (m *mysql) routeOf(tableMap *binlog.TableMap) (*route, error) {
	if known, has := m.routes[tableMap]; has {
		return known, nil
	}
	parsed, err := m.parse(tableMap)
	if err != nil {
		return nil, err
	}
	if len(m.routes) > 8192 {
		clear(m.routes)
	}
	if parsed.Columns[0].Name != "next_not_cached_value" {
		m.routes[tableMap] = newRoute(parsed)
	} else {
		m.routes[tableMap] = nil
	}
	return m.routes[tableMap], nil
}

// parse asks the catalog what a map leaves open. Of a table that the user may not see, a UUID then shows as bytes and JSON as text.
func (m *mysql) parse(tableMap *binlog.TableMap) (*binlog.Table, error) {
	// A statement is logged before the catalog shows it. The definition waits for its end, so that comes first.
	definition, err := m.server.Definition(m.ctx, tableMap.Name)
	if err != nil {
		return nil, err
	}
	described, err := m.db.Table(m.ctx, tableMap.Name.Schema, tableMap.Name.Name)
	if err != nil {
		return nil, err
	}
	declared := &schema.Description{}
	if described != nil {
		for i := range described.Columns {
			if column := &described.Columns[i]; column.Type == "longtext" && slices.Contains(definition.JSON, column.Name) {
				column.TypeID, column.BaseID = pgtype.JSONOID, pgtype.JSONOID
			}
		}
		declared = &catalog.Declared(described).Description
	}
	parsed, err := tableMap.Parse(declared.Column)
	if err == nil && definition.Versioned {
		parsed.SetVersioned(definition.RowEnd)
	}
	return parsed, err
}

func newRoute(parsed *binlog.Table) *route {
	r := &route{parsed: parsed, output: &codec.Table{Schema: parsed.Name.Schema, Name: parsed.Name.Name}}
	var places []int
	for at, column := range parsed.Columns {
		if r.shown = append(r.shown, !column.Hidden); !column.Hidden {
			places = append(places, at)
			r.output.Columns = append(r.output.Columns, codec.Column{Name: column.Name, TypeID: column.TypeID, BaseID: column.TypeID})
		}
	}
	for _, at := range parsed.Key {
		r.output.Key = append(r.output.Key, slices.Index(places, at))
	}
	if slices.Contains(r.output.Key, -1) {
		r.output.Key = nil
	}
	return r
}

// pick moves the hidden columns out of a row, in place.
func (r *route) pick(row []codec.Value) []codec.Value {
	picked := row[:0]
	for at, value := range row {
		if r.shown[at] {
			picked = append(picked, value)
		}
	}
	return picked
}
