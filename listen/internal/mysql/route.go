package mysql

import (
	"context"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/schema"
	"cdc/listen/internal/txn"
)

// route is what becomes of the rows under one table map.
type route struct {
	parsed *binlog.Table // nil if the rows are passed over unread
	gap    *binlog.Gap   // why they cannot be read
	wanted []bool        // the columns whose text is needed

	table    *table // nil if it is not captured
	output   *codec.Table
	kept     []int // the columns of output; nil if those are all
	shape    txn.Shape
	admitted bool // its shape has been checked

	counted  bool // its rows take ordinals, so that a filter changes no EventId
	triggers []trigger
}

// router works out routes, and keeps them until a table changes.
type router struct {
	tables  *tables
	catalog *catalogReader

	routes     map[*binlog.TableMap]*route
	generation int
	unseen     map[schema.Name]bool // tables in the log that the catalog has not shown
}

func (r *router) routeOf(ctx context.Context, m *binlog.TableMap) (*route, error) {
	if known := r.routes[m]; known != nil && r.generation == r.tables.generation {
		return known, nil
	}
	made, err := r.makeRoute(ctx, m)
	if err != nil {
		return nil, err
	}
	if r.routes == nil || r.generation != r.tables.generation || len(r.routes) > 8192 {
		r.routes, r.generation = map[*binlog.TableMap]*route{}, r.tables.generation
	}
	r.routes[m] = made
	return made, nil
}

func (r *router) makeRoute(ctx context.Context, m *binlog.TableMap) (*route, error) {
	ts := r.tables
	made := &route{table: ts.byName[m.Name], counted: ts.filter.inScope(m.Name) || ts.byName[m.Name] != nil}
	if !made.counted && ts.triggersOf(m.Name, nil) == nil {
		return made, nil
	}
	if err := made.parse(m); err != nil {
		return nil, err
	}
	if made.parsed != nil && made.parsed.Columns[0].Name == sequenceColumn {
		return &route{}, nil
	}
	if made.table == nil && ts.filter.passes(m.Name) && !r.unseen[m.Name] {
		seen, err := r.catalog.look(ctx, m.Name)
		if err == nil {
			err = ts.checkStranger(ctx, r.catalog, m.Name, seen)
		}
		if err != nil {
			return nil, err
		}
		ts.adopt(m.Name, seen, newToCapture)
		return r.makeRoute(ctx, m)
	}
	var columns []binlog.Column
	if made.parsed != nil {
		columns = made.parsed.Columns
	}
	if !r.catalog.server.LogsCascades {
		made.triggers = ts.triggersOf(m.Name, columns)
	}
	if made.table == nil && made.parsed != nil && made.triggers != nil && r.catalog.server.MariaDB {
		// A delete from a system-versioned table is logged as an update, and cascades all the same.
		definition, err := r.catalog.server.Definition(ctx, m.Name)
		if err != nil {
			return nil, err
		}
		if definition.Versioned {
			made.parsed.SetVersioned(definition.RowEnd)
		}
	}
	made.wanted = make([]bool, len(columns))
	for _, trigger := range made.triggers {
		for _, at := range trigger.columns {
			made.wanted[at] = true
		}
	}
	if made.table != nil && made.parsed != nil {
		if err := r.catalog.readDefaults(ctx, made.table); err != nil {
			return nil, err
		}
		made.layOut(ts.filter)
	}
	return made, nil
}

const newToCapture = "it is new to the capture, and the rows that it had were not sent"

func (r *route) parse(m *binlog.TableMap) (err error) {
	r.parsed, err = m.Parse(func(name string) *schema.Column {
		if r.table == nil {
			return nil
		}
		return r.table.column(name)
	})
	if gap, isGap := errors.AsType[*binlog.Gap](err); isGap {
		r.parsed, r.gap = nil, gap
		return nil
	}
	if err == nil && r.table != nil && r.table.Definition.Versioned {
		r.parsed.SetVersioned(r.table.Definition.RowEnd)
	}
	return err
}

func (r *route) layOut(filter *filter) {
	name := r.parsed.Name
	r.output, r.shape = &codec.Table{Schema: name.Schema, Name: name.Name}, txn.Shape{Schema: name.Schema, Name: name.Name}
	for at, column := range r.parsed.Columns {
		if column.Hidden {
			continue
		}
		r.shape.Columns = append(r.shape.Columns, shapeColumn(column.Name, column.TypeID, column.Type))
		if !filter.hides(r.table, column.Name) {
			r.wanted[at], r.kept = true, append(r.kept, at)
			r.output.Columns = append(r.output.Columns, codec.Column{Name: column.Name, TypeID: column.TypeID, BaseID: column.TypeID})
		}
	}
	var key []string
	for _, at := range r.parsed.Key {
		key = append(key, r.parsed.Columns[at].Name)
		r.output.Key = append(r.output.Key, slices.Index(r.kept, at))
	}
	if r.shape = r.shape.KeyedBy(key); r.shape.Key == nil {
		r.output.Key = nil
	}
	r.declareLogged()
	if len(r.kept) == len(r.parsed.Columns) {
		r.kept = nil
	}
}

func shapeColumn(name string, typeID uint32, typeText string) txn.Column {
	return txn.Column{Name: name, TypeID: typeID, Modifier: int32(xxhash.Sum64String(typeText))}
}

// shapeOf returns the shape that the log has for a table that the catalog describes so.
func shapeOf(name schema.Name, described schema.Description) txn.Shape {
	shape := txn.Shape{Schema: name.Schema, Name: name.Name}
	for _, column := range described.Columns {
		shape.Columns = append(shape.Columns, shapeColumn(column.Name, column.TypeID, binlog.TypeOf(column)))
	}
	return shape.KeyedBy(described.Key)
}

func (f *filter) narrowShape(t *table, shape txn.Shape) txn.Shape {
	shape.Columns = slices.DeleteFunc(slices.Clone(shape.Columns), func(column txn.Column) bool { return f.hides(t, column.Name) })
	return shape
}

// sameShape passes over the order of the columns, which events do not go by.
func sameShape(a, b txn.Shape) bool {
	return a.String() == b.String() && len(a.Columns) == len(b.Columns) && sameSet(a.Key, b.Key) &&
		!slices.ContainsFunc(a.Columns, func(column txn.Column) bool { return !slices.Contains(b.Columns, column) })
}

// pick returns a row's values for the output. It may use the buffer.
func (r *route) pick(row []codec.Value, buffer *[]codec.Value) []codec.Value {
	if r.kept == nil || row == nil {
		return row
	}
	*buffer = (*buffer)[:0]
	for _, at := range r.kept {
		*buffer = append(*buffer, row[at])
	}
	return *buffer
}
