package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
)

// typesQuery reads the types of $1 and all that they are made of. A domain, an array, a range and a multirange each have one inner type.
const typesQuery = `
	WITH RECURSIVE used(oid) AS (
		SELECT unnest($1::oid[])
		UNION
		SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (
			VALUES (t.typbasetype), (t.typelem)
			UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
			UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid
			UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) parts(part)
		WHERE part <> 0)
	SELECT t.oid, n.nspname, t.typname, CASE WHEN t.typoutput = 'array_out'::regproc AND t.typtype <> 'd' THEN 'a' ELSE t.typtype::text END,
		t.typdelim = ',', inner_type.oid, t.typtypmod, format_type(inner_type.oid, t.typtypmod), t.typrelid,
		COALESCE((SELECT e.extname FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
			WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'), ''),
		(SELECT json_agg(json_build_object('OID', oid::int8, 'Text', enumlabel, 'NamedBy', xmin::text::int8) ORDER BY enumsortorder)
			FROM pg_enum WHERE enumtypid = t.oid),
		(SELECT json_agg(json_build_object('Number', attnum, 'Name', attname, 'TypeID', atttypid::int8, 'Type', format_type(atttypid, atttypmod)) ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)
	FROM used JOIN pg_type t USING (oid) JOIN pg_namespace n ON n.oid = t.typnamespace,
		LATERAL (SELECT COALESCE(NULLIF(t.typbasetype, 0), (SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid),
			(SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid), t.typelem)) inner_type(oid)`

// pgType is a row of typesQuery.
type pgType struct {
	OID           uint32
	Schema, Name  string
	Class         string // pg_type.typtype, or "a" for an array
	Commas        bool   // part the elements of its arrays
	Inner         uint32
	InnerModifier int32
	InnerType     string
	Relation      uint32 // that holds a composite's fields
	Extension     string
	Labels        []pgLabel
	Fields        []pgField
}

type pgLabel struct {
	OID     uint32
	Text    string
	NamedBy int
}

type pgField struct {
	Number     int
	Name, Type string
	TypeID     uint32 // zero if the field was dropped
}

var userKinds = map[string]schema.Kind{"e": schema.Enum, "d": schema.Domain, "c": schema.Composite, "r": schema.Range, "b": schema.Other, "m": schema.Other}

// pgTypes holds every type that any of its types is made of.
type pgTypes map[uint32]*pgType

func readTypes(ctx context.Context, tx pgx.Tx, attributes []attribute) (pgTypes, error) {
	wanted := map[uint32]bool{0: true}
	for _, one := range attributes {
		wanted[one.TypeID] = true
	}
	rows, _ := tx.Query(ctx, typesQuery, oneTrip, slices.Collect(maps.Keys(wanted)))
	found, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[pgType])
	types := make(pgTypes, len(found))
	for _, one := range found {
		types[one.OID] = one
	}
	return types, err
}

// resolve follows a column's type through its domains and one level of array, as the output formats do.
func (types pgTypes) resolve(column *schema.Column, modifier int32) {
	base := types[column.TypeID]
	for base.Class == "d" || base.Class == "a" && base.Commas && !column.Array {
		if base.Class == "a" {
			column.Array = true
		} else {
			modifier = base.InnerModifier
		}
		base = types[base.Inner]
	}
	column.Base = withModifier(schema.Base{Name: base.Name, TypeID: base.OID}, modifier)
	if base.Class == "e" {
		column.Base.Name, column.Labels = string(schema.Enum), base.labelTexts()
	}
}

// withModifier unpacks a type's modifier. Those of text and numeric count a header of four bytes.
func withModifier(base schema.Base, modifier int32) schema.Base {
	if modifier < 0 {
		return base
	}
	switch packed := int(modifier); base.TypeID {
	case pgtype.VarcharOID, pgtype.BPCharOID:
		base.Length = packed - 4
	case pgtype.BitOID, pgtype.VarbitOID:
		base.Length = packed
	case pgtype.NumericOID:
		// The scale has eleven bits, and may be negative.
		base.Precision, base.Scale = new((packed-4)>>16), new(((packed-4)&0x7ff^1024)-1024)
	case pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		base.Precision = &packed
	}
	return base
}

func (t *pgType) labelTexts() (texts []string) {
	for _, label := range t.Labels {
		texts = append(texts, label.Text)
	}
	return texts
}

// gather adds a type and all that it is made of to a column's facts and its table's types.
// nested says that the type lies inside a value that Labels cannot look into.
func (types pgTypes) gather(oid uint32, nested bool, table *Table, facts *ColumnFacts) {
	one := types[oid]
	if one == nil || one.Schema == "pg_catalog" {
		return
	}
	arrayOfArrays := one.Class == "a" && types.holdsArray(one.Inner)
	types.gather(one.Inner, nested || one.Class == "r" || arrayOfArrays, table, facts)
	described := schema.UserType{Schema: one.Schema, Name: one.Name, TypeID: oid, Kind: userKinds[one.Class], Extension: one.Extension, Labels: one.labelTexts()}
	if described.Kind == schema.Domain || described.Kind == schema.Range {
		described.Over = one.InnerType
	}
	for _, field := range one.Fields {
		facts.Spelling += fmt.Sprintf("%d:%d ", field.Number, field.TypeID)
		if field.TypeID != 0 {
			types.gather(field.TypeID, true, table, facts)
			described.Fields = append(described.Fields, schema.Field{Name: field.Name, Type: field.Type})
		}
	}
	for _, label := range one.Labels {
		if table.EnumLabels == nil {
			table.EnumLabels = map[uint32]int{}
		}
		table.EnumLabels[label.OID] = label.NamedBy
		facts.Labels, facts.Nested = append(facts.Labels, label.OID), facts.Nested || nested
	}
	listed := slices.ContainsFunc(table.Description.Types, func(other schema.UserType) bool { return other.TypeID == oid })
	if one.Class != "a" && !listed {
		table.Description.Types = append(table.Description.Types, described)
	}
}

func (types pgTypes) holdsArray(oid uint32) bool {
	one := types[oid]
	return one.Class == "a" || one.Class == "d" && types.holdsArray(one.Inner)
}
