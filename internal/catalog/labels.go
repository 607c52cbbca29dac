package catalog

import (
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
)

// Labels are the values that a PostgreSQL enum had at a look.
//
// The stream says nothing when a label is added, so a value that they lack is the only sign that a look is due.
// If the new look lacks it too, the label has since been renamed, and the table must be copied again.
type Labels struct {
	known  map[string]bool
	arrays *pgtype.Map // nil unless values are arrays
}

// LabelsOf returns nil unless the column is an enum or an array of one.
func LabelsOf(column schema.Column) *Labels {
	if column.Base.Name != string(schema.Enum) {
		return nil
	}
	labels := &Labels{known: map[string]bool{}}
	for _, label := range column.Labels {
		labels.known[label] = true
	}
	if column.Array {
		labels.arrays = pgtype.NewMap()
	}
	return labels
}

// Knows reports whether a value of the column, as PostgreSQL's text, holds only these labels.
func (l *Labels) Knows(text []byte) bool {
	if l.arrays == nil {
		return l.known[string(text)]
	}
	var array pgtype.Array[pgtype.Text]
	if l.arrays.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array) != nil {
		return false
	}
	for _, element := range array.Elements {
		if element.Valid && !l.known[element.String] {
			return false
		}
	}
	return true
}
