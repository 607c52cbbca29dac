package txn

import (
	"fmt"
	"slices"
	"strings"
)

// Shape is what a consumer may rely on until a schema change.
type Shape struct {
	Schema, Name string
	Columns      []Column
	Key          []string // in the order of the columns, which is all that a log may tell
}

// Column is a column as the log describes it. Two with equal fields have the same type.
type Column struct {
	Name     string
	TypeID   uint32
	Modifier int32
}

func (s Shape) String() string { return s.Schema + "." + s.Name }

func (s Shape) column(name string) int {
	return slices.IndexFunc(s.Columns, func(column Column) bool { return column.Name == name })
}

// KeyedBy returns the shape with that key, or with none if it lacks one of the key's columns.
func (s Shape) KeyedBy(key []string) Shape {
	s.Key = nil
	for _, column := range s.Columns {
		if slices.Contains(key, column.Name) {
			s.Key = append(s.Key, column.Name)
		}
	}
	if len(s.Key) != len(key) {
		s.Key = nil
	}
	return s
}

func (s Shape) without(excluded []string) Shape {
	s.Columns = slices.DeleteFunc(slices.Clone(s.Columns), func(column Column) bool { return slices.Contains(excluded, column.Name) })
	return s
}

func (s Shape) equal(other Shape) bool {
	return s.Schema == other.Schema && s.Name == other.Name && slices.Equal(s.Columns, other.Columns) && slices.Equal(s.Key, other.Key)
}

// changeFrom says how the shape differs from an earlier one, or returns "" if it does not.
func (s Shape) changeFrom(old Shape) string {
	if s.equal(old) {
		return ""
	}
	var found []string
	if s.String() != old.String() {
		found = append(found, "it was renamed from "+old.String())
	}
	for _, column := range s.Columns {
		switch index := old.column(column.Name); {
		case index < 0:
			found = append(found, "column "+column.Name+" was added")
		case old.Columns[index] != column:
			found = append(found, "column "+column.Name+" has another type")
		}
	}
	for _, column := range old.Columns {
		if s.column(column.Name) < 0 {
			found = append(found, "column "+column.Name+" was dropped")
		}
	}
	if !slices.Equal(s.Key, old.Key) {
		found = append(found, fmt.Sprintf("its key was (%s) and is (%s)", strings.Join(old.Key, ", "), strings.Join(s.Key, ", ")))
	}
	if found == nil {
		return "its columns are in another order"
	}
	return strings.Join(found, ", ")
}
