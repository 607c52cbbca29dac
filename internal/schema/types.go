package schema

import (
	"slices"
	"strings"
)

// NeededTypes keeps the types that the columns name, and those that these name in turn.
func NeededTypes(types []UserType, columns []Column) (needed []UserType) {
	var named []string
	for _, column := range columns {
		named = append(named, column.Type)
	}
	for _, one := range slices.Backward(types) {
		bare := strings.ReplaceAll(one.Schema+"."+one.Name, `"`, "")
		if slices.ContainsFunc(named, func(spelt string) bool { return strings.HasPrefix(strings.ReplaceAll(spelt, `"`, ""), bare) }) {
			needed, named = append(needed, one), append(named, one.Over)
			for _, field := range one.Fields {
				named = append(named, field.Type)
			}
		}
	}
	slices.Reverse(needed)
	return needed
}
