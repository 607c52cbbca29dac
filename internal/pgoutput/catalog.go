package pgoutput

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// Catalog adds to a relation what the stream leaves out. It is newer than the WAL, so it may lack what a change names,
// or have what was not yet there.
type Catalog struct {
	Published func() []Relation // the tables that the stream may come to describe, for Declare to read at once; may be nil

	session    *pg.Session
	moneyScale sqldb.MoneyScale
	types      map[uint32]sqldb.Type
	builtins   map[uint32]string // the built-in type behind a domain, as the stream names it
	typeNames  map[uint32]string // likewise, whether it is built in or not
	declared   map[uint32]*declared
}

// NewCatalog reads through the session.
func NewCatalog(session *pg.Session) *Catalog {
	return &Catalog{
		session: session, moneyScale: sqldb.MoneyScaleOf(session.PgConn()),
		types: map[uint32]sqldb.Type{}, builtins: map[uint32]string{}, typeNames: map[uint32]string{}, declared: map[uint32]*declared{},
	}
}

// CompleteKey gives a key to a relation whose replica identity names none, if it had one in transaction xid.
// earlier is the key that it is known to have had before that.
func (c *Catalog) CompleteKey(ctx context.Context, described *Relation, xid uint32, earlier []string) error {
	if len(described.Key) > 0 {
		return nil
	}
	var keyings map[uint32]pg.Keying
	err := pg.Ask(ctx, func(ctx context.Context) (err error) {
		keyings, err = pg.ReadKeyings(ctx, c.session.Conn, []uint32{described.OID})
		return err
	})
	keying, exists := keyings[described.OID]
	key, fits := described.inColumnOrder(keying.Key)
	switch {
	case !exists || !fits: // it has been dropped since, or the key's columns renamed
		described.Key, _ = described.inColumnOrder(earlier)
	case keying.MadeBy == 0 || follows(xid, keying.MadeBy) || slices.Equal(key, earlier):
		described.Key = key
	default:
		// The key is younger than the transaction, whose rows need not be unique by it.
		described.keyDueAfter = keying.MadeBy
	}
	return err
}

// follows compares transaction numbers, which wrap around.
func follows(xid, other uint32) bool { return int32(xid-other) > 0 }

// inColumnOrder returns no key if the relation lacks one of its columns.
func (r *Relation) inColumnOrder(key []string) (ordered []string, fits bool) {
	for _, column := range r.Columns {
		if slices.Contains(key, column.Name) {
			ordered = append(ordered, column.Name)
		}
	}
	if len(ordered) != len(key) {
		return nil, false
	}
	return ordered, true
}

// Table makes a relation ready for rows, without the excluded columns.
func (c *Catalog) Table(ctx context.Context, described Relation, excluded []string) (*Table, error) {
	if err := c.resolveTypes(ctx, described.Columns); err != nil {
		return nil, err
	}
	output := &codec.Table{Schema: described.Schema, Name: described.Name}
	made := &Table{Relation: described, Identity: strconv.FormatUint(uint64(described.OID), 10), Output: output, moneyScale: c.moneyScale}
	for _, column := range described.Columns {
		keep := !slices.Contains(excluded, column.Name)
		made.kept = append(made.kept, keep)
		if !keep {
			continue
		}
		if slices.Contains(described.Key, column.Name) {
			output.Key = append(output.Key, len(output.Columns))
		}
		resolved := c.resolved(column.TypeID)
		if resolved.BaseID == sqldb.MoneyOID && c.moneyScale.Respells() {
			made.money = append(made.money, len(output.Columns))
		}
		output.Columns = append(output.Columns, codec.Column{Name: column.Name, TypeID: column.TypeID, BaseID: resolved.BaseID, Array: resolved.Array})
	}
	return made, nil
}

func (c *Catalog) resolveTypes(ctx context.Context, columns []Column) error {
	var unknown []uint32
	for _, column := range columns {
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
func (c *Catalog) resolved(typeID uint32) sqldb.Type {
	found, name := c.types[typeID], c.builtins[typeID]
	if name == "" || found.BaseID != typeID {
		return found
	}
	builtin, known := pgtype.NewMap().TypeForName(name)
	if !known {
		return found
	}
	if array, isArray := builtin.Codec.(*pgtype.ArrayCodec); isArray {
		return sqldb.Type{BaseID: array.ElementType.OID, Array: true}
	}
	return sqldb.Type{BaseID: builtin.OID}
}
