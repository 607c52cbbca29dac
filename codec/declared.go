package codec

import "encoding/binary"

// Declaration is what the source declares of a table, for the formats that spell types and keys.
// A column's Type and Modifier are those of the change. The rest is the catalog's when the change was captured.
type Declaration struct {
	Columns    []DeclaredColumn // one for each of the table's
	PrimaryKey []int            // in the order of its index, whatever the replica identity
	UniqueKey  []int            // likewise, for a PostgreSQL table without one: its replica identity's index, or else its first unique one by name
	Identity   byte             // PostgreSQL's replica identity: d, f, i or n; zero on MySQL
}

// DeclaredColumn is what the source declares of a column.
type DeclaredColumn struct {
	Type     string // as the source spells it: character varying(20), public.mood, int(10) unsigned
	Base     string // the bare name of the type behind any domains and array: varchar, int
	Modifier int32  // PostgreSQL's, taken from the domain if the column has none; -1 for none
	NotNull  bool
	Default  string   // an expression; empty for none
	Labels   []string // of an enum, or of MySQL's SET
}

// appendTo ends a table's description in a frame. The first release reads no further than the cursor, and so passes over it.
func (d *Declaration) appendTo(dst []byte) []byte {
	dst = appendIndexes(append(dst, d.Identity), d.PrimaryKey)
	for _, column := range d.Columns {
		dst = appendSized(appendSized(dst, column.Type), column.Base)
		dst = append(binary.AppendVarint(dst, int64(column.Modifier)), flagIf(column.NotNull, 1))
		dst = binary.AppendUvarint(appendSized(dst, column.Default), uint64(len(column.Labels)))
		for _, label := range column.Labels {
			dst = appendSized(dst, label)
		}
	}
	if len(d.UniqueKey) > 0 {
		dst = appendIndexes(dst, d.UniqueKey)
	}
	return dst
}

func parseDeclaration(in *scanner, width int) *Declaration {
	declared := &Declaration{Identity: byte(in.uvarint()), PrimaryKey: in.indexes(nil, width), Columns: make([]DeclaredColumn, width)}
	for i := range declared.Columns {
		column := &declared.Columns[i]
		column.Type, column.Base = string(in.sized()), string(in.sized())
		column.Modifier, column.NotNull, column.Default = int32(in.varint()), in.uvarint() != 0, string(in.sized())
		for count := in.below(len(in.rest)); count > 0 && !in.bad; count-- {
			column.Labels = append(column.Labels, string(in.sized()))
		}
	}
	if len(in.rest) > 0 {
		declared.UniqueKey = in.indexes(nil, width)
	}
	return declared
}
