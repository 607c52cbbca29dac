package sqldb

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
)

// sqliteTypes gives the OID for the first word that a declared type contains, much as SQLite finds a column's affinity.
var sqliteTypes = []struct {
	word string
	id   uint32
}{
	{"DECIMAL_OR_BLOB", pgtype.NumericOID}, // what sync makes of a decimal that may be too long for a number
	{"INTERVAL", pgtype.TextOID}, {"POINT", pgtype.TextOID}, {"INT", pgtype.Int8OID}, {"BOOL", pgtype.BoolOID},
	{"TIMESTAMPTZ", pgtype.TimestamptzOID}, {"WITH TIME ZONE", pgtype.TimestamptzOID}, {"TIMESTAMP", pgtype.TimestampOID}, {"DATETIME", pgtype.TimestampOID},
	{"DATE", pgtype.DateOID}, {"TIME", pgtype.TimeOID}, {"JSON", pgtype.JSONOID}, {"UUID", pgtype.UUIDOID}, {"BLOB", pgtype.ByteaOID},
	{"REAL", pgtype.Float8OID}, {"FLOA", pgtype.Float8OID}, {"DOUBLE", pgtype.Float8OID}, {"NUM", pgtype.NumericOID}, {"DEC", pgtype.NumericOID},
}

func sqliteTypeID(declared string) uint32 {
	declared = strings.ToUpper(declared)
	for _, known := range sqliteTypes {
		if strings.Contains(declared, known.word) {
			return known.id
		}
	}
	return pgtype.TextOID
}

func (sqliteEngine) describe(ctx context.Context, db *DB, schema, name string) ([]*Table, error) {
	if schema != "" && !strings.EqualFold(schema, "main") {
		return nil, nil
	}
	var found []*Table
	table := Table{Schema: "main", Rows: -1}
	err := db.Each(ctx, `SELECT name, type = 'view' FROM sqlite_schema
			WHERE type IN ('table', 'view') AND (name = ?1 COLLATE NOCASE OR ?1 = '' AND name NOT LIKE 'sqlite\_%' ESCAPE '\')`, []any{name},
		[]any{&table.Name, &table.View}, func() { found = append(found, new(table)) })
	if err != nil {
		return nil, err
	}
	var tables []*Table
	for _, table := range found {
		// A view over a dropped table, or a virtual table of an unknown module, must not hide the others.
		if err := db.fillSQLite(ctx, table); err == nil {
			tables = append(tables, table)
		} else if name != "" || fault.IsTransient(err) || ctx.Err() != nil {
			return nil, err
		}
	}
	return tables, nil
}

func (db *DB) fillSQLite(ctx context.Context, table *Table) error {
	var column Column
	var keyPosition int
	key := map[int]string{}
	err := db.Each(ctx, `SELECT name, type, NOT "notnull", COALESCE(dflt_value, ''), hidden > 1, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid`, []any{table.Name},
		[]any{&column.Name, &column.Type, &column.Nullable, &column.Default, &column.Generated, &keyPosition},
		func() {
			column.TypeID = sqliteTypeID(column.Type)
			column.BaseID = column.TypeID
			table.Columns = append(table.Columns, column)
			key[keyPosition] = column.Name
		})
	if err != nil {
		return err
	}
	var part indexPart
	err = db.Each(ctx, `SELECT l.name, COALESCE(i.name, ''), i.seqno + 1, l."unique", l.origin = 'pk'
			FROM pragma_index_list(?) l, pragma_index_info(l.name) i WHERE NOT l.partial ORDER BY l.seq, i.seqno`, []any{table.Name},
		[]any{&part.index, &part.column, &part.position, &part.unique, &part.primary}, func() { table.addIndexPart(part) })
	// A primary key without an index is the rowid.
	if name, keyed := key[1]; keyed && table.Key == nil {
		table.addIndexPart(indexPart{index: "rowid", column: name, position: 1, unique: true, primary: true})
		rowid := table.Column(name)
		rowid.Nullable, rowid.Serial = false, true
	}
	return err
}
