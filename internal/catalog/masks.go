package catalog

import (
	"fmt"
	"maps"
	"slices"

	"cdc/internal/mask"
	"cdc/internal/sqldb"
)

// ForMasks returns the look as a mask.Set takes it. Only PostgreSQL's identities prove anything.
func (t *Table) ForMasks() mask.Table {
	table := mask.Table{Name: t.Name, Key: t.Description.Key}
	if t.hasEvidence() {
		table.Identity = t.Description.Identity
	}
	for _, column := range t.Description.Columns {
		table.Columns = append(table.Columns, mask.Column{Name: column.Name, TypeID: column.TypeID, Identity: column.Identity})
	}
	return table
}

// ResolveMasks finds the columns that --mask names, as every flag reads a name.
func ResolveMasks(masks *mask.Set, tables []mask.Table) error {
	return masks.Resolve(tables, func(typed string, known []mask.Name) (found []mask.Name) {
		names := make([]sqldb.ColumnName, len(known))
		for i, name := range known {
			names[i] = sqldb.ColumnName(name)
		}
		for _, name := range sqldb.MatchColumns(typed, names) {
			found = append(found, mask.Name(name))
		}
		return found
	})
}

// Masked returns the look as a source may store it, without what old rows hold in a masked column.
// The masks join its Scope, so a table is copied again when one is added, changed or taken off.
func (t *Table) Masked(masks *mask.Set) *Table {
	if !masks.Concerns("", t.Name) {
		return t
	}
	masked := *t
	masked.Parts = slices.Clone(t.Parts)
	var rules []string
	for _, column := range t.Description.Columns {
		rule := masks.RuleOf(t.Name, column.Name)
		if rule == mask.None {
			continue
		}
		label := column.Name
		if column.Identity != 0 {
			label = fmt.Sprint(column.Identity)
		}
		rules = append(rules, fmt.Sprintf(" mask %q %q", label, rule))
		for i, part := range masked.Parts {
			masked.Parts[i].OldValues = maps.Clone(part.OldValues)
			delete(masked.Parts[i].OldValues, column.Identity)
		}
	}
	slices.Sort(rules)
	for _, rule := range rules {
		masked.Scope += rule
	}
	return &masked
}
