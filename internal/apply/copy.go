package apply

import (
	"context"
	"encoding/hex"
	"slices"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Copy finds, in a destination, the tables and columns that apply writes a source's to. It only reads.
type Copy struct{ db *database }

// OpenCopy takes one connection from the pool until Close. maps are the values of --map.
func OpenCopy(ctx context.Context, pool *sqldb.DB, maps []string) (*Copy, error) {
	names, err := parseMapping(maps)
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(ctx, pool, names)
	if err != nil {
		return nil, sqldb.Classify(err)
	}
	return &Copy{db}, nil
}

// Close gives the connection back.
func (c *Copy) Close() { c.db.close() }

// CopyTable is where a table of the source goes.
type CopyTable struct {
	Name    schema.Name
	Catalog *sqldb.Table  // nil if the copy lacks the table
	Columns []*CopyColumn // for each of the source's; nil where the copy lacks it
}

// Table finds a table of the source in the copy.
func (c *Copy) Table(ctx context.Context, source codec.Source, table schema.Name, columns []schema.Column) (*CopyTable, error) {
	target, _, _, err := c.db.target(ctx, &destination.Table{Source: source, Schema: table.Schema, Name: table.Name})
	if err != nil {
		return nil, sqldb.Classify(err)
	}
	described, err := c.db.describe(ctx, target)
	if err != nil {
		return nil, sqldb.Classify(err)
	}
	found := &CopyTable{Name: target, Catalog: described.Catalog, Columns: make([]*CopyColumn, len(columns))}
	sourceHas := func(name string) bool {
		return slices.ContainsFunc(columns, func(column schema.Column) bool { return column.Name == name })
	}
	for i := 0; i < len(columns) && described.Exists(); i++ {
		if column := c.db.columnFor(described, columns[i].Name, sourceHas); column != nil {
			from := engine.TypeOf(&columns[i])
			speltAlike := source.Type == c.db.identity.Type && column.Kind == engine.JSONKind && from.ID == described.Catalog.Column(column.Name).BaseID
			found.Columns[i] = &CopyColumn{Name: column.Name, column: column, from: from, speltAlike: speltAlike}
		}
	}
	return found, nil
}

// CopyColumn compares the values of a column of the source with those of its copy. Several goroutines may use it at once.
type CopyColumn struct {
	Name string

	column     *engine.Column
	from       engine.SourceType
	speltAlike bool // both sides spell JSON the same way, so it need not be parsed
}

// AppendSource appends the canonical form of a source's value, spelt as in events.
// It equals that of the copy's value exactly if the copy holds it.
func (c *CopyColumn) AppendSource(dst, text []byte) []byte {
	if c.speltAlike {
		return append(dst, text...)
	}
	return c.column.AppendCanonical(dst, text, c.from, engine.OfSource)
}

// AppendCopy appends the canonical form of the copy's value, spelt as an event of the copy would spell it.
func (c *CopyColumn) AppendCopy(dst, text []byte) []byte {
	if c.speltAlike {
		return append(dst, text...)
	}
	return c.column.AppendCanonical(dst, text, c.from, engine.OfCopy)
}

// Stored returns a source's value as the copy would have it, spelt as in events. After an error no row can have it.
func (c *CopyColumn) Stored(text []byte) ([]byte, error) {
	cell, err := c.column.Convert(text, c.from)
	switch {
	case err != nil:
		return nil, err
	case c.column.Kind == engine.MoneyKind: // the cell is spelt for the session
		return text, nil
	case cell.Form == engine.AsBytes:
		return hex.AppendEncode([]byte(`\x`), cell.Text), nil
	}
	return cell.Text, nil
}
