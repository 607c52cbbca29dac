package sqldb

import (
	"cmp"
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

var mysqlTypes = map[string]uint32{
	"tinyint": pgtype.Int2OID, "smallint": pgtype.Int2OID, "year": pgtype.Int2OID, "mediumint": pgtype.Int4OID, "int": pgtype.Int4OID, "bigint": pgtype.Int8OID,
	"smallint unsigned": pgtype.Int4OID, "int unsigned": pgtype.Int8OID, "bigint unsigned": pgtype.NumericOID,
	"decimal": pgtype.NumericOID, "float": pgtype.Float4OID, "double": pgtype.Float8OID, "bit": pgtype.BitOID,
	"date": pgtype.DateOID, "time": pgtype.TimeOID, "datetime": pgtype.TimestampOID, "timestamp": pgtype.TimestamptzOID,
	"char": pgtype.VarcharOID, "varchar": pgtype.VarcharOID, "json": pgtype.JSONBOID, "uuid": pgtype.UUIDOID, "inet4": pgtype.InetOID, "inet6": pgtype.InetOID,
	"tinytext": pgtype.TextOID, "text": pgtype.TextOID, "mediumtext": pgtype.TextOID, "longtext": pgtype.TextOID, "enum": pgtype.TextOID, "set": pgtype.TextOID,
}

// mysqlTypeID gives the nearest OID. What is left, such as blobs, geometry and vectors, arrives as bytes.
func mysqlTypeID(name, declared string) uint32 {
	if unsigned := mysqlTypes[name+" unsigned"]; unsigned != 0 && strings.Contains(declared, "unsigned") {
		return unsigned
	}
	return cmp.Or(mysqlTypes[name], pgtype.ByteaOID)
}

// describe joins nothing: MariaDB would open every table once for each row of the other side.
func (mysqlEngine) describe(ctx context.Context, db *DB, schema, name string) ([]*Table, error) {
	if schema == "" {
		if err := db.reads.QueryRowContext(ctx, "SELECT COALESCE(DATABASE(), '')").Scan(&schema); err != nil {
			return nil, Classify(err)
		}
	}
	where, args := " WHERE table_schema = ?", []any{schema}
	if name != "" {
		where, args = where+" AND table_name = ?", append(args, name)
	} else if schema == "" {
		where, args = " WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')", nil
	}

	var (
		tables []*Table
		byName = map[[2]string]*Table{}
		id     [2]string
		table  Table
	)
	err := db.Each(ctx, "SELECT table_schema, table_name, table_type = 'VIEW', COALESCE(table_rows, -1) FROM information_schema.tables"+where, args,
		[]any{&table.Schema, &table.Name, &table.View, &table.Rows},
		func() {
			tables = append(tables, new(table))
			byName[[2]string{table.Schema, table.Name}] = tables[len(tables)-1]
		})
	if err != nil || len(tables) == 0 {
		return nil, err
	}

	var column Column
	var typeName, extra string
	err = db.Each(ctx, `SELECT table_schema, table_name, column_name, data_type, column_type, is_nullable = 'YES',
			COALESCE(NULLIF(column_default, 'NULL'), ''), LOWER(COALESCE(extra, '')), COALESCE(collation_name, '')
			FROM information_schema.columns`+where+" ORDER BY ordinal_position", args,
		[]any{&id[0], &id[1], &column.Name, &typeName, &column.Type, &column.Nullable, &column.Default, &extra, &column.Collation},
		func() {
			column.TypeID = mysqlTypeID(strings.ToLower(typeName), column.Type)
			column.BaseID = column.TypeID
			column.Generated = strings.Contains(extra, " generated")
			column.Serial = strings.Contains(extra, "auto_increment")
			column.OnUpdate = strings.Contains(extra, "on update")
			if byName[id] != nil {
				byName[id].Columns = append(byName[id].Columns, column)
			}
		})
	if err != nil {
		return nil, err
	}

	var part indexPart
	err = db.Each(ctx, `SELECT table_schema, table_name, index_name, COALESCE(column_name, ''), seq_in_index, non_unique = 0, index_name = 'PRIMARY'
			FROM information_schema.statistics`+where+" AND (index_name = 'PRIMARY' OR index_type NOT IN ('FULLTEXT', 'SPATIAL', 'HASH')) ORDER BY index_name, seq_in_index", args,
		[]any{&id[0], &id[1], &part.index, &part.column, &part.position, &part.unique, &part.primary},
		func() {
			if byName[id] != nil {
				byName[id].addIndexPart(part)
			}
		})
	return tables, err
}
