package listen

import (
	"fmt"
	"slices"
	"strings"

	"cdc/internal/pg"
)

// shape is what a consumer may rely on until a schema change.
type shape struct {
	Schema, Name string
	Columns      []pg.PublishedColumn
	Key          []string // in the order of the columns, which is all that the stream tells
}

func shapeOf(published *pg.PublishedTable) shape {
	return shape{published.Schema, published.Name, published.Columns, nil}.keyedBy(published.Key)
}

func (s shape) String() string { return s.Schema + "." + s.Name }

func (s shape) column(name string) int {
	return slices.IndexFunc(s.Columns, func(column pg.PublishedColumn) bool { return column.Name == name })
}

// keyedBy leaves the shape without a key if one of its columns is not published.
func (s shape) keyedBy(key []string) shape {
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

func (s shape) without(excluded []string) shape {
	s.Columns = slices.DeleteFunc(slices.Clone(s.Columns), func(column pg.PublishedColumn) bool { return slices.Contains(excluded, column.Name) })
	return s
}

func (s shape) equal(other shape) bool {
	return s.Schema == other.Schema && s.Name == other.Name && slices.Equal(s.Columns, other.Columns) && slices.Equal(s.Key, other.Key)
}

// changeFrom says how the shape differs from an earlier one, or returns "" if it does not.
func (s shape) changeFrom(old shape) string {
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
