package txn

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"

	"github.com/goccy/go-json"

	"cdc/internal/catalog"
	"cdc/internal/schema"
)

// View is a look at a table as the capture sees it. It is never changed once made.
type View struct {
	Look     *catalog.Table // with the columns that events carry
	Excluded []Placed       `json:",omitempty"` // the columns that the log has besides
	KeyCut   bool           `json:",omitempty"` // the table has a key, but the log lacks some of its columns
}

// Placed is a column, and where it stands among those that the log has.
type Placed struct {
	Place int
	Column
}

// NewView leaves out of a look the columns that the filter hides. The look must have just the columns that the log has.
func NewView(id ID, sent *catalog.Table, filter *Filter) *View {
	hidden := func(column schema.Column) bool { return filter.Hides(id, column.Name, strconv.Itoa(column.Identity)) }
	view := &View{Look: sent}
	for place, column := range sent.Description.Columns {
		if hidden(column) {
			view.Excluded = append(view.Excluded, Placed{place, loggedColumn(sent, column)})
		}
	}
	if view.Excluded != nil { // else the two share their columns, which counts with thousands of tables
		view.Look = sent.Narrow("", func(column schema.Column) bool { return !hidden(column) })
	}
	return view
}

// CandidateOf describes a look to the filter.
func CandidateOf(id ID, sent *catalog.Table) Candidate {
	candidate := Candidate{ID: id, Shape: (&View{Look: sent}).Shape(), ColumnIDs: []string{}}
	for _, column := range sent.Description.Columns {
		candidate.ColumnIDs = append(candidate.ColumnIDs, strconv.Itoa(column.Identity))
	}
	return candidate
}

func loggedColumn(look *catalog.Table, column schema.Column) Column {
	modifier, has := look.Modifiers[column.Identity]
	if !has {
		modifier = -1
	}
	return Column{Name: column.Name, TypeID: column.TypeID, Modifier: modifier}
}

// Shape returns the table as the log would describe it.
func (v *View) Shape() Shape {
	shape := Shape{Schema: v.Look.Name.Schema, Name: v.Look.Name.Name}
	for _, column := range v.Look.Description.Columns {
		shape.Columns = append(shape.Columns, loggedColumn(v.Look, column))
	}
	for _, excluded := range v.Excluded {
		shape.Columns = slices.Insert(shape.Columns, excluded.Place, excluded.Column)
	}
	return shape.KeyedBy(v.Look.Description.Key)
}

// ExcludedNames returns the columns of Shape that events do not carry.
func (v *View) ExcludedNames() (names []string) {
	for _, excluded := range v.Excluded {
		names = append(names, excluded.Name)
	}
	return names
}

// Same compares views as they are stored, since one of them may have been read back.
func (v *View) Same(other *View) bool {
	if v == other || v == nil || other == nil {
		return v == other
	}
	if reflect.DeepEqual(v, other) {
		return true
	}
	first, firstErr := json.Marshal(v)
	second, secondErr := json.Marshal(other)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

func (v *View) isWhole() bool {
	if v == nil || v.Look == nil {
		return false
	}
	for i, excluded := range v.Excluded {
		if excluded.Place < 0 || excluded.Place > len(v.Look.Description.Columns)+i {
			return false
		}
	}
	return true
}
