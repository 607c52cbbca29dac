package mask

import (
	"fmt"
	"slices"

	"cdc/internal/console"
	"cdc/internal/schema"
)

// shapes are those that a copy of the table may have. The catalog's is newer than the last, until rows have come in it.
func (k *knownTable) shapes() [][]Column { return [][]Column{k.Last, k.Look} }

// adoptStranger masks the namesakes of masked columns in a new table that has half of their table's columns or more.
// It may be that table under another name, a partition, or the one that a migration fills before it swaps it in.
func (s *Set) adoptStranger(table Table) {
	var model *knownTable
	for _, other := range s.record.Tables {
		for _, shape := range other.shapes() {
			if shared := sharedWith(shape, table); len(shared) > 0 && 2*len(shared) >= len(shape) {
				s.maskNamesakes(table.Name, shared, other.Name, shape)
			}
		}
		if s.isRenamedCopy(table, other) {
			model = other
		}
	}
	if s.know(table.Name); model != nil {
		s.succeed(table, model)
	}
}

// succeed has a table judged as the next shape of its model, which asks where each masked column has gone that it lacks.
func (s *Set) succeed(table Table, model *knownTable) {
	s.know(table.Name).Last = model.Last
	for _, column := range model.Last {
		if placeOf(table.Columns, column.Name) < 0 {
			s.tighten(table.Name, column.Name, s.ruleOf(model.Name, column.Name))
		}
	}
}

// adoptSuccessors is for a look without identities. A table that comes just as a masked one goes may be that one,
// renamed along with its columns. So it is enough that it has half of the columns which are not masked.
func (s *Set) adoptSuccessors(tables []Table) {
	if slices.ContainsFunc(tables, func(table Table) bool { return table.Identity != "" }) {
		return
	}
	for _, other := range s.record.Tables {
		if other.Last == nil {
			continue
		}
		wasGone := other.Gone
		if other.Gone = !slices.ContainsFunc(tables, func(table Table) bool { return table.Name == other.Name }); wasGone || !other.Gone {
			continue
		}
		unmasked := slices.DeleteFunc(slices.Clone(other.Last), func(column Column) bool { return s.ruleOf(other.Name, column.Name) != None })
		for _, table := range tables {
			if s.byName[table.Name] == nil && 2*len(sharedWith(unmasked, table)) >= len(unmasked) {
				s.maskNamesakes(table.Name, sharedWith(other.Last, table), other.Name, other.Last)
				s.adoptStranger(table)
				s.succeed(table, other)
			}
		}
	}
}

// adoptUnderOldNames is for the tables of a look that no identity vouches for. One may have only the name of a table that was
// let pass. Since it may as well be that table still, as after a restore, it must have all the columns of a masked one.
func (s *Set) adoptUnderOldNames(tables []Table) {
	present := make(map[schema.Name]bool, len(tables))
	for _, table := range tables {
		present[table.Name] = true
	}
	for _, other := range s.record.Tables {
		for _, shape := range other.shapes() {
			for i := 0; i < len(tables) && shape != nil; i++ {
				// Without identities, the one sign of another table is that the masked one has gone.
				table := tables[i]
				if table.Identity == "" && present[other.Name] || s.byName[table.Name] == nil || table.Name == other.Name {
					continue
				}
				if shared := sharedWith(shape, table); len(shared) >= len(shape) {
					s.maskNamesakes(table.Name, shared, other.Name, shape)
				}
			}
		}
	}
}

// Forget follows a log's statement that drops a table. The next under its name is a stranger, unless the name has masks.
func (s *Set) Forget(name schema.Name) error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	known := s.byName[name]
	isKept := known == nil || s.masked[name.Name]
	s.mu.Unlock()
	if isKept {
		return nil
	}
	return s.update(func() error {
		delete(s.byName, name)
		s.record.Tables = slices.DeleteFunc(s.record.Tables, func(other *knownTable) bool { return other == known })
		return nil
	})
}

// sharedWith returns those of a table's columns that a shape has too.
func sharedWith(shape []Column, table Table) []Column {
	if len(shape) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(table.Columns), func(column Column) bool { return placeInAnyCase(shape, column.Name) < 0 })
}

// maskNamesakes gives columns of a table the masks that they have in a shape of its model, unless they have a rule of their own.
func (s *Set) maskNamesakes(table schema.Name, shared []Column, model schema.Name, shape []Column) {
	for _, column := range shared {
		rule := s.ruleOf(model, shape[placeInAnyCase(shape, column.Name)].Name)
		hasOwn := s.rules[Name{table.Schema, table.Name, column.Name}] != "" || s.rules[Name{"", table.Name, column.Name}] == None
		if !hasOwn && s.tighten(table, column.Name, rule) && s.options.Store != nil {
			console.Warn(fmt.Sprintf("column %s of %s is masked too, since that table may be new, and is like %s", column.Name, table, model),
				"if it is another table: "+s.options.Command()+" "+FlagFor(table, column.Name, None))
		}
	}
}

// isRenamedCopy reports whether a table has all of another's columns, two at least, but masked ones, in whose places it has others.
func (s *Set) isRenamedCopy(table Table, other *knownTable) bool {
	same := 0
	for _, column := range other.Last {
		if placeOf(table.Columns, column.Name) >= 0 {
			same++
		} else if s.ruleOf(other.Name, column.Name) == None {
			return false
		}
	}
	return same >= 2 && same < len(other.Last) && len(table.Columns) == len(other.Last)
}
