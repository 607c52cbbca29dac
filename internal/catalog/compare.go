package catalog

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Change is what lies between two looks at a table.
type Change struct {
	Description schema.Description // for the schema event
	Reshaped    bool               // the name or the description differs, so that event is due
	CopyBecause string             // why stored values may have changed outside the stream; empty if none has
}

// Truncate is a TRUNCATE of the whole table that the stream has brought.
type Truncate struct {
	XID      uint32
	Refilled bool `json:",omitempty"` // its transaction then wrote to the table
}

// Compare applies the rule to two looks. old is nil for a table that is new to the capture.
// truncates are those that the stream has brought since the old look, up to the new one.
func Compare(old, now *Table, truncates []Truncate) Change {
	change := Change{Description: now.Description, Reshaped: true}
	switch {
	case old == nil:
		change.CopyBecause = "it is new to the capture"
	case old.Description.Identity != now.Description.Identity:
		change.CopyBecause = "it was made again"
	default:
		c := comparison{old, now, truncates}
		change.Reshaped = old.Name != now.Name || !sameDescription(old.Description, now.Description)
		change.Description, change.CopyBecause = c.describe(), c.copyReason()
	}
	change.Description.CopyFollows = change.CopyBecause != ""
	return change
}

// sameDescription takes an empty list for none, since the old look has been stored and read back.
func sameDescription(a, b schema.Description) bool {
	return slices.Equal(a.Key, b.Key) &&
		slices.EqualFunc(a.Columns, b.Columns, func(a, b schema.Column) bool { return reflect.DeepEqual(a, b) }) &&
		slices.EqualFunc(a.Types, b.Types, func(a, b schema.UserType) bool { return reflect.DeepEqual(a, b) })
}

// comparison is of two looks at the same table.
type comparison struct {
	old, now  *Table
	truncates []Truncate
}

// describe adds to the new description what each thing was before.
func (c comparison) describe() schema.Description {
	described := c.now.Description
	described.Columns = slices.Clone(described.Columns)
	if c.old.Name != c.now.Name {
		described.Was = new(c.old.Name)
	}
	for i, column := range described.Columns {
		switch was := c.old.counterpart(column); {
		case was == nil:
			described.Columns[i].Added = true
			described.Columns[i].OldValue, _ = c.oldValue(column)
		case was.Name != column.Name:
			described.Columns[i].Was = was.Name
		}
	}
	for _, column := range c.dropped() {
		described.Dropped = append(described.Dropped, column.Name)
	}
	return described
}

func (c comparison) dropped() []schema.Column {
	return slices.DeleteFunc(slices.Clone(c.old.Description.Columns), func(column schema.Column) bool { return c.now.counterpart(column) != nil })
}

// oldValue returns what an added column holds in older rows, and whether the partitions agree on that.
func (c comparison) oldValue(added schema.Column) (value *string, agreed bool) {
	seen := false
	for _, part := range c.now.Parts {
		text, has := part.OldValues[added.Identity]
		if !has && !c.old.HasPart(part.OID) {
			continue // a partition that is younger than the column has no such rows
		}
		if seen && (has != (value != nil) || has && text != *value) {
			return nil, false
		}
		if seen = true; has {
			value = &text
		}
	}
	return value, true
}

func (c comparison) copyReason() string {
	if c.old.Scope != c.now.Scope {
		return "the rows or columns that are read of it have changed"
	}
	if !c.sameKey() {
		return "its key has changed"
	}
	for _, column := range c.now.Description.Columns {
		if reason := c.columnReason(column); reason != "" {
			return "its column " + column.Name + " " + reason
		}
	}
	if dropped := c.dropped(); len(dropped) > 0 && dropped[0].Identity == 0 {
		return "its column " + dropped[0].Name + " is gone, and another may have taken its place"
	}
	// Rows may have come with a column that neither look has, under the name of one that the new look has.
	if slices.ContainsFunc(c.now.DroppedIDs, func(identity int) bool { return identity > c.old.Numbered }) {
		return "a column was added to it and dropped again"
	}
	return c.storageReason()
}

func (c comparison) sameKey() bool {
	return c.old.KeyConstraint == c.now.KeyConstraint && slices.EqualFunc(c.old.Description.Key, c.now.Description.Key, func(was, is string) bool {
		column := c.now.Description.Column(is)
		if column == nil {
			return false
		}
		before := c.old.counterpart(*column)
		return before != nil && before.Name == was
	})
}

func (c comparison) columnReason(column schema.Column) string {
	was := c.old.counterpart(column)
	switch {
	case was == nil:
		return c.addedReason(column)
	case !c.now.hasEvidence():
		return c.declaredReason(*was, column)
	case family(*was) != family(column):
		return fmt.Sprintf("was %s and is %s", was.Type, column.Type)
	}
	before, after := c.old.facts(column.Identity), c.now.facts(column.Identity)
	if before.Spelling != after.Spelling {
		return "has a type with other fields, or another expression"
	}
	for _, label := range before.Labels {
		if c.old.EnumLabels[label] != c.now.EnumLabels[label] {
			return "has an enum with a renamed label"
		}
	}
	// A new label may have been used and then renamed. Labels.Knows shows that, but does not look inside other values.
	if after.Nested && len(after.Labels) != len(before.Labels) {
		return "holds an enum with a new label inside another type"
	}
	return ""
}

// declaredReason is for an engine that shows only what was declared. Without identities, two like columns may have swapped names.
func (c comparison) declaredReason(was, column schema.Column) string {
	place := func(t *Table) int {
		return slices.IndexFunc(t.Description.Columns, func(other schema.Column) bool { return other.Name == column.Name })
	}
	switch {
	case was.Type != column.Type:
		return fmt.Sprintf("was %s and is %s", was.Type, column.Type)
	case column.Identity == 0 && place(c.old) != place(c.now):
		return "has moved"
	case was.Collation != column.Collation || was.Generated != column.Generated || was.Serial != column.Serial || was.Nullable && !column.Nullable:
		return "was altered" // MySQL fills in values to make a column NOT NULL or AUTO_INCREMENT
	}
	return ""
}

func (c comparison) addedReason(column schema.Column) string {
	value, agreed := c.oldValue(column)
	switch {
	case !c.now.hasEvidence() || column.Generated:
		return "was added"
	case column.Identity <= c.old.Numbered:
		return "was not read before"
	case !agreed:
		return "was added with different values in its partitions"
	case value != nil && (column.Base.TypeID == sqldb.MoneyOID || len(c.now.facts(column.Identity).Spelling) > 0):
		return "was added with a value that only a copy spells right"
	}
	if gone := c.replacedBy(column); gone != "" {
		return "may have taken the place of the dropped column " + gone
	}
	return ""
}

// replacedBy returns the name of a dropped column that an added one resembles, if there is one.
// The stream describes columns by name and type, so it shows such a pair as one column that was renamed, or not at all.
func (c comparison) replacedBy(added schema.Column) string {
	for _, gone := range c.dropped() {
		if gone.Name == added.Name || family(gone) == family(added) {
			return gone.Name
		}
	}
	return ""
}

// MayHaveReplaced reports whether a column that was added between two looks resembles one that was dropped.
func MayHaveReplaced(old, now *Table) bool {
	return slices.ContainsFunc(now.Description.Columns, func(column schema.Column) bool {
		return old.counterpart(column) == nil && comparison{old: old, now: now}.replacedBy(column) != ""
	})
}

// family is the same for types that spell the same stored bytes alike. PostgreSQL changes some others
// without a rewrite, such as timestamp to timestamptz, and every value then reads otherwise.
func family(column schema.Column) string {
	base := column.Base.TypeID
	if base == pgtype.VarcharOID {
		base = pgtype.TextOID
	}
	if base == sqldb.MoneyOID && column.Base.Scale != nil {
		return fmt.Sprint(base, column.Array, *column.Base.Scale) // another lc_monetary makes other amounts of the same coins
	}
	return fmt.Sprint(base, column.Array)
}

func (c comparison) storageReason() string {
	for _, part := range c.old.Parts {
		switch is := c.now.part(part.OID); {
		case is == nil:
			return "a partition was dropped or detached"
		case is.Attached != part.Attached:
			return "a partition was detached and attached again"
		case is.File == part.File || c.truncatedInStream(is):
		case c.now.Partitioned:
			return "a partition was truncated or rewritten"
		default:
			return "it was rewritten"
		}
	}
	if slices.ContainsFunc(c.now.Parts, func(part Part) bool { return !c.old.HasPart(part.OID) && !part.CameEmpty }) {
		return "a partition that may hold rows was attached"
	}
	return ""
}

// truncatedInStream reports whether a part's file began empty at a TRUNCATE that the copy has followed.
// A transaction that refills a partitioned table may then truncate one partition, which the stream does not show.
func (c comparison) truncatedInStream(part *Part) bool {
	return part.TruncatedBy != 0 && slices.ContainsFunc(c.truncates, func(truncate Truncate) bool {
		return truncate.XID == part.TruncatedBy && (!truncate.Refilled || !c.now.Partitioned)
	})
}
