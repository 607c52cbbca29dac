package listen

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// table is a shape made ready for rows.
type table struct {
	oid    uint32
	output *codec.Table // nil if its changes are filtered out
	kept   []bool       // for each column that the server sends
	padded bool         // an old row holds only the key, whatever the server calls it
}

// catalog adds to a shape what the stream leaves out. It is newer than the WAL, so it may lack what a change names.
type catalog struct {
	session  *pg.Session
	types    map[uint32]sqldb.Type
	builtins map[uint32]string
}

func newCatalog(session *pg.Session) *catalog {
	return &catalog{session, map[uint32]sqldb.Type{}, map[uint32]string{}}
}

// completeKey gives the primary key to a shape whose replica identity names none.
// Where the catalog no longer fits the shape, the key stays the earlier one.
func (c *catalog) completeKey(ctx context.Context, oid uint32, described shape, earlier []string) (_ shape, padded bool, err error) {
	if len(described.Key) > 0 {
		return described, false, nil
	}
	var keying *pg.Keying
	err = pg.Ask(ctx, func(ctx context.Context) (err error) {
		keying, err = pg.ReadKeying(ctx, c.session.Conn, oid)
		return err
	})
	if err != nil || keying == nil {
		return described.keyedBy(earlier), false, err
	}
	keyed := described.keyedBy(keying.PrimaryKey)
	if len(keyed.Key) != len(keying.PrimaryKey) {
		keyed = described.keyedBy(earlier)
	}
	return keyed, keying.Padded && len(keyed.Key) > 0, nil
}

func (c *catalog) table(ctx context.Context, oid uint32, described shape, excluded []string) (*table, error) {
	if err := c.resolveTypes(ctx, described); err != nil {
		return nil, err
	}
	made := &table{oid: oid, output: &codec.Table{Schema: described.Schema, Name: described.Name}}
	for _, column := range described.Columns {
		keep := !slices.Contains(excluded, column.Name)
		if made.kept = append(made.kept, keep); !keep {
			continue
		}
		if slices.Contains(described.Key, column.Name) {
			made.output.Key = append(made.output.Key, len(made.output.Columns))
		}
		resolved := c.resolved(column.TypeID)
		made.output.Columns = append(made.output.Columns, codec.Column{Name: column.Name, TypeID: column.TypeID, BaseID: resolved.BaseID, Array: resolved.Array})
	}
	return made, nil
}

func (c *catalog) resolveTypes(ctx context.Context, described shape) error {
	var unknown []uint32
	for _, column := range described.Columns {
		if _, known := c.types[column.TypeID]; !known {
			unknown = append(unknown, column.TypeID)
		}
	}
	if unknown == nil {
		return nil
	}
	return pg.Ask(ctx, func(ctx context.Context) error {
		found, err := sqldb.ResolveTypes(ctx, c.session.PgConn(), unknown)
		maps.Copy(c.types, found)
		return err
	})
}

// resolved falls back on the stream's word for a domain that has since been dropped.
func (c *catalog) resolved(typeID uint32) sqldb.Type {
	found := c.types[typeID]
	if name := c.builtins[typeID]; name != "" && found.BaseID == typeID {
		if builtin, known := pgtype.NewMap().TypeForName(name); known {
			if array, isArray := builtin.Codec.(*pgtype.ArrayCodec); isArray {
				return sqldb.Type{BaseID: array.ElementType.OID, Array: true}
			}
			return sqldb.Type{BaseID: builtin.OID}
		}
	}
	return found
}
