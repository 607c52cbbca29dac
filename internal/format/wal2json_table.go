package format

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/jsontext"
)

// walTable is what the changes of a table repeat.
type walTable struct {
	*codec.Table
	wanted     bool
	names      []byte // ,"schema":…,"table":…
	columns    []walColumn
	all        []int // every index
	primaryKey []int // in the order of the columns

	// These are the version's to prepare.
	pk                 []byte // the whole field, with its comma; empty if it is left out
	allLists, keyLists []byte // version 1's names and types, for a row that has every column, and one that has its key
}

type walColumn struct {
	name, typeName, typeOID []byte // as JSON
	opening                 []byte // in version 2, up to the value
	kind                    walKind
}

// walKind is how a value is spelt. It goes by the column's own type, so that a domain's values are always strings.
type walKind byte

const (
	walString walKind = iota
	walNumber
	walBool
	walBytes
)

func newWalTable(of *codec.Table, options *walOptions) *walTable {
	table := &walTable{Table: of, wanted: options.wantsTable(of)}
	if options.schemas {
		table.names = jsontext.AppendAsPostgres([]byte(`,"schema":`), []byte(of.Schema))
	}
	table.names = jsontext.AppendAsPostgres(append(table.names, `,"table":`...), []byte(of.Name))
	for index, column := range of.Columns {
		table.all = append(table.all, index)
		table.columns = append(table.columns, walColumn{
			name: jsontext.AppendAsPostgres(nil, []byte(column.Name)), typeName: walTypeName(of.Declared.Columns[index].Type),
			typeOID: strconv.AppendUint(nil, uint64(column.TypeID), 10), kind: walKindOf(column.TypeID, options),
		})
	}
	if of.Declared != nil {
		table.primaryKey = slices.Sorted(slices.Values(of.Declared.PrimaryKey))
	}
	return table
}

func walKindOf(typeID uint32, options *walOptions) walKind {
	switch typeID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		if !options.numbersAsStrings {
			return walNumber
		}
	case pgtype.BoolOID:
		return walBool
	case pgtype.ByteaOID:
		return walBytes
	}
	return walString
}

// walTypeName lets the quotes of a name such as "char" stand as those of the JSON string, as the plugin does.
// The plugin also does so where the result is not JSON, as for "My Schema".mood; that is written as any other string.
func walTypeName(name string) []byte {
	if inner, quoted := strings.CutPrefix(name, `"`); quoted && strings.Index(inner, `"`) == len(inner)-1 {
		name = strings.TrimSuffix(inner, `"`)
	}
	return jsontext.AppendAsPostgres(nil, []byte(name))
}

func (c *walColumn) appendValue(dst []byte, value *codec.Value) []byte {
	text := value.Text
	switch {
	case value.State != codec.Present:
	case c.kind == walString:
		return jsontext.AppendAsPostgres(dst, text)
	case c.kind == walBytes:
		return jsontext.AppendAsPostgres(dst, bytes.TrimPrefix(text, []byte(`\x`)))
	case c.kind == walBool:
		return strconv.AppendBool(dst, string(text) == "t")
	case len(text) > 0 && text[len(text)-1] <= '9': // not NaN or Infinity
		return append(dst, text...)
	}
	return append(dst, "null"...)
}

// oldRow returns the row that identifies what an update or a delete changed, and those of its columns that do.
func (t *walTable) oldRow(change *codec.Change) (row []codec.Value, columns []int) {
	if change.Before != nil && !change.KeyOnly {
		return change.Before, t.all
	}
	return change.KeyBefore(), t.Key
}

// sent reports whether the plugin has the value of a new row's column, which it has not if that is an unchanged TOAST value.
func sent(change *codec.Change, column int) bool {
	return change.After[column].State != codec.Unchanged && (change.Refilled == nil || !slices.Contains(change.Refilled, column))
}
