package apply

import (
	"cmp"
	"slices"
	"strings"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// table is a name at the destination, and all that a session knows of it.
type table struct {
	name           name
	forgetProgress string // the SQL, for hints

	shown *engine.Table // the table that readers see; nil until the progress has been locked once
	stage *engine.Table // takes its rows while it is copied again

	progress   *progress   // nil unless the open transaction has locked it
	definition *definition // nil for a table that cdc has neither made nor had a description of
	revision   string      // of the definition, as it was read or written last
	edited     bool        // the definition has yet to be written

	bindings map[*destination.Shape]*binding
}

// route leads from a table of the source to one of the destination.
type route struct {
	table  *table
	mapped bool
	former *table // for a schema event that renames: the table under the old name, if the destination has ever had one
}

// binding gives, for each value of a row, the column that takes it.
type binding struct {
	columns   []*engine.Column
	types     []engine.SourceType
	enums     []int // the values that may bring a label which their column is to be given
	isIndexed bool  // the row is a key, and the table has a unique index on it
}

func (t *table) phase() phase {
	if t.definition == nil {
		return following
	}
	return t.definition.Phase
}

// written returns the table that rows go to, and its layout if it has one.
func (t *table) written() (*engine.Table, *layout) {
	switch {
	case t.definition == nil:
		return t.shown, nil
	case t.definition.Phase == staging:
		return t.stage, t.definition.Stage
	}
	return t.shown, t.definition.Shown
}

// shownFor returns the table's column for one of its stage, or nil if it has yet to get one.
func (t *table) shownFor(staged *engine.Column) *engine.Column {
	l := t.definition.Stage.linkNamed(staged.Name)
	if l == nil || !t.shown.Exists() {
		return nil
	}
	if found := t.shown.Catalog.Column(cmp.Or(t.definition.Shown.linkOf(l.Source).Name, staged.Name)); found != nil {
		return t.shown.Column(found.Name)
	}
	return nil
}

// isLoading reports whether copied rows go to a table that has yet to get its key.
func (t *table) isLoading() bool {
	_, l := t.written()
	return l != nil && l.Loading
}

// described returns a column's description, unless the row has moved on from it.
func (t *table) described(c destination.Column) *schema.Column {
	if t.definition == nil {
		return nil
	}
	if found := t.definition.Description.Column(c.Name); found != nil && found.TypeID == c.TypeID {
		return found
	}
	return nil
}

func hasColumn(shape *destination.Shape, name string) bool {
	return slices.ContainsFunc(shape.Columns, func(c destination.Column) bool { return c.Name == name })
}

// hasUniqueIndex reports whether t has a unique index on exactly these columns.
func hasUniqueIndex(t *engine.Table, columns []*engine.Column) bool {
	return slices.ContainsFunc(t.Catalog.Indexes, func(index sqldb.Index) bool { return isUniqueOn(index, columns) })
}

func isUniqueOn(index sqldb.Index, columns []*engine.Column) bool {
	return index.Unique && len(index.Columns) == len(columns) &&
		!slices.ContainsFunc(columns, func(c *engine.Column) bool { return !slices.Contains(index.Columns, c.Name) })
}

// checkKey demands a unique index on the key, without which a change could neither find its row fast nor replace it.
func (db *database) checkKey(t *engine.Table, key []*engine.Column) error {
	columns := engine.Joined(key, ", ", (*engine.Column).SQL)
	for _, index := range t.Catalog.Indexes {
		if isUniqueOn(index, key) && slices.Contains(t.Deferrable, index.Name) {
			return fault.New(fault.Destination, "the key of %s is deferrable, so it cannot tell a new row from one that is there", t.Name).
				Hint("ALTER TABLE %s DROP CONSTRAINT %s, ADD UNIQUE (%s)", t.Quoted, db.driver.Quote(index.Name), columns)
		}
	}
	if hasUniqueIndex(t, key) {
		return nil
	}
	on := t.Quoted
	if db.naming.OneSchema {
		on = db.driver.Quote(t.Name.Name)
	}
	names := engine.Joined(key, ", ", func(c *engine.Column) string { return c.Name })
	index := cutToBytes(t.Name.Name+"_"+strings.ReplaceAll(names, ", ", "_"), longestStem) + "_cdc_key"
	return fault.New(fault.Destination, "%s has no primary key or unique index on the source's key (%s)", t.Name, names).
		Hint("CREATE UNIQUE INDEX %s ON %s (%s)", db.driver.Quote(index), on, columns)
}

// longestStem leaves room for a suffix in a name on any engine.
const longestStem = 50
