package listen

import (
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/fault"
)

// filter is --table and --exclude-column. It follows a table by its OID, so that a rename neither hides the table nor shows its columns.
type filter struct {
	tables, columns []string // as the catalog spells them; no tables means all
	passed          map[uint32]bool
	excluded        map[uint32][]string
}

// candidate is a table under a name that it has or had.
type candidate struct {
	oid uint32
	shape
}

func newFilter(settings capture.Settings, candidates []candidate) (*filter, error) {
	f := &filter{passed: map[uint32]bool{}, excluded: map[uint32][]string{}}
	var tableNames, columnNames []string
	for _, one := range candidates {
		tableNames = append(tableNames, one.Name, one.String())
		for _, column := range one.Columns {
			if len(settings.ExcludeColumns) > 0 {
				columnNames = append(columnNames, one.Name+"."+column.Name, one.String()+"."+column.Name)
			}
		}
	}
	var faults []error
	list := func(flag, noun string, given, known []string) []string {
		found, unknown := spell(given, known)
		for _, name := range unknown {
			faults = append(faults, fault.New(fault.Usage, "--%s %s matches no %s that publication %s sends", flag, name, noun, settings.Publication).
				Hint("SELECT * FROM pg_publication_tables;"))
		}
		return found
	}
	f.tables = list("table", "table", settings.Tables, tableNames)
	f.columns = list("exclude-column", "TABLE.COLUMN", settings.ExcludeColumns, columnNames)
	for _, one := range candidates {
		_, _, err := f.apply(one.oid, one.shape)
		if err != nil && !slices.ContainsFunc(faults, func(earlier error) bool { return earlier.Error() == err.Error() }) {
			faults = append(faults, err)
		}
	}
	return f, fault.Join(faults...)
}

// spell finds each name as it was typed, else in any letter case and without quotes, else as a list with commas.
func spell(given, known []string) (found, unknown []string) {
	for _, name := range given {
		if slices.Contains(known, name) {
			found = append(found, name)
			continue
		}
		unquoted := strings.ReplaceAll(strings.TrimSpace(name), `"`, "")
		alike := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return !strings.EqualFold(other, unquoted) })
		switch first, rest, isList := strings.Cut(name, ","); {
		case slices.Contains(alike, unquoted):
			found = append(found, unquoted)
		case len(alike) > 0:
			found = append(found, alike...)
		case isList:
			more, missing := spell([]string{first, rest}, known)
			found, unknown = append(found, more...), append(unknown, missing...)
		default:
			unknown = append(unknown, name)
		}
	}
	return found, unknown
}

// apply reports whether a table passes, and which of its columns do not.
func (f *filter) apply(oid uint32, described shape) (passes bool, excluded []string, err error) {
	named := func(names []string, suffix string) bool {
		return slices.Contains(names, described.Name+suffix) || slices.Contains(names, described.String()+suffix)
	}
	if len(f.tables) == 0 || named(f.tables, "") {
		f.passed[oid] = true
	}
	for _, column := range described.Columns {
		if len(f.columns) > 0 && named(f.columns, "."+column.Name) && !slices.Contains(f.excluded[oid], column.Name) {
			f.excluded[oid] = append(f.excluded[oid], column.Name)
		}
	}
	for _, name := range f.excluded[oid] {
		if f.passed[oid] && slices.Contains(described.Key, name) {
			err = fault.New(fault.Usage, "--exclude-column cannot leave out %s.%s, which is part of the key", described, name)
		}
	}
	return f.passed[oid], f.excluded[oid], err
}
