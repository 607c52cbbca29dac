package mask

import (
	"slices"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/schema"
)

// textColumn describes a masked column in an engine's own words, since a copy on the same engine is declared with them.
func textColumn(engine string, rule Rule) schema.Column {
	column := schema.Column{TypeID: pgtype.TextOID, Type: "text", Base: schema.Base{Name: "text", TypeID: pgtype.TextOID}}
	if engine != "mysql" {
		return column
	}
	column.Type, column.Base.Name, column.Collation = "longtext", "longtext", "utf8mb4_bin"
	if rule == Hash { // MySQL takes no longtext as a key
		column.TypeID, column.Type = pgtype.VarcharOID, "varchar(64)"
		column.Base = schema.Base{Name: "varchar", TypeID: pgtype.VarcharOID, Length: 64}
	}
	return column
}

// Retyped returns the table with its masked columns as text. Their defaults and labels go too, being values.
func Retyped(engine string, table *codec.Table, rules []Rule) *codec.Table {
	masked := *table
	masked.Columns = slices.Clone(table.Columns)
	if table.Declared != nil {
		masked.Declared = new(*table.Declared)
		masked.Declared.Columns = slices.Clone(table.Declared.Columns)
	}
	for at, rule := range rules {
		if rule == None {
			continue
		}
		text := textColumn(engine, rule)
		masked.Columns[at] = codec.Column{Name: table.Columns[at].Name, TypeID: text.TypeID, BaseID: text.TypeID}
		if masked.Declared != nil {
			declared := &masked.Declared.Columns[at]
			*declared = codec.DeclaredColumn{Type: text.Type, Base: text.Base.Name, Modifier: -1, NotNull: declared.NotNull && rule != Null}
			if rule != Hash && slices.Contains(masked.Declared.UniqueKey, at) { // rows would pass for one another
				masked.Declared.UniqueKey = nil
			}
		}
	}
	return &masked
}

// maskDescription does the same for a schema event. An added column needs no OldValue: a new mask always brings a copy.
func (m *Masker) maskDescription(name schema.Name, text []byte) ([]byte, error) {
	var described schema.Description
	if err := json.Unmarshal(text, &described); err != nil {
		return nil, err
	}
	table := Table{Name: name, Key: described.Key}
	for _, column := range described.Columns {
		table.Columns = append(table.Columns, Column{Name: column.Name, TypeID: column.TypeID})
	}
	if !described.Gone {
		if _, err := m.set.Admit(table); err != nil {
			return nil, err
		}
	}
	hasMask := false
	for i, column := range described.Columns {
		if rule := m.set.RuleOf(name, column.Name); rule != None {
			masked := textColumn(m.engine, rule)
			masked.Name, masked.Identity, masked.Was, masked.Added = column.Name, column.Identity, column.Was, column.Added
			masked.Nullable = column.Nullable || rule == Null
			described.Columns[i], hasMask = masked, true
		}
	}
	if !hasMask {
		return text, nil
	}
	described.Types = schema.NeededTypes(described.Types, described.Columns)
	return json.MarshalWithOption(described, json.DisableHTMLEscape())
}
