package mask

import (
	"slices"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/schema"
)

// See takes in a look at the catalog, before any row is recorded under it. With identities it proves where each
// masked column has gone. Without, the look must be no newer than the rows to come, and is judged as they would be.
func (s *Set) See(tables []Table) error {
	return s.update(func() error {
		// Names may have been swapped, so all that the old ones had is read before any is given to a new one.
		var moves []namedRule
		for _, table := range tables {
			moves = append(moves, s.movesInto(table)...)
		}
		s.tightenAll(moves)
		formers := make([]knownTable, len(tables))
		for i, table := range tables {
			if former := s.byIdentity[table.Identity]; former != nil {
				formers[i] = *former
			}
		}
		var faults []error
		var unproven []Table // they come last, to be compared with the others as those are now
		for i, table := range tables {
			for _, above := range table.Ancestors {
				s.tightenAll(s.rulesUnder(above, table.Name))
			}
			if formers[i].Identity == "" {
				unproven = append(unproven, table)
				continue
			}
			s.seeAgain(table, formers[i])
			faults = append(faults, s.checkKey(table))
		}
		s.adoptSuccessors(tables)
		s.adoptUnderOldNames(unproven)
		for _, table := range unproven {
			err := s.admit(table, true)
			if faults = append(faults, err); err == nil && table.Identity != "" {
				s.identify(table)
			}
		}
		return fault.Join(faults...)
	})
}

// movesInto returns the masks that a table's identities bring to the names that it has now.
// A log may still have rows with its old name and a column's new one, or the reverse.
func (s *Set) movesInto(table Table) (moves []namedRule) {
	former := s.byIdentity[table.Identity]
	if former == nil {
		return nil
	}
	if former.Name != table.Name {
		moves = s.rulesUnder(former.Name, table.Name)
	}
	for _, was := range former.Look {
		at := slices.IndexFunc(table.Columns, func(column Column) bool { return column.Identity == was.Identity })
		if at < 0 || table.Columns[at].Name == was.Name {
			continue
		}
		for _, name := range []schema.Name{former.Name, table.Name} {
			moves = append(moves, namedRule{Name{name.Schema, name.Name, table.Columns[at].Name}, s.ruleOf(former.Name, was.Name)})
		}
	}
	return moves
}

// rulesUnder returns the masks of one table's name as they would be under another.
func (s *Set) rulesUnder(from, to schema.Name) (rules []namedRule) {
	for _, one := range s.record.Masks {
		if one.Table == from.Name {
			rules = append(rules, namedRule{Name{to.Schema, to.Name, one.Column}, s.ruleOf(from, one.Column)})
		}
	}
	return rules
}

func (s *Set) tightenAll(rules []namedRule) {
	for _, one := range rules {
		s.tighten(schema.Name{Schema: one.Schema, Name: one.Table}, one.Column, one.Rule)
	}
}

// seeAgain accepts the shape of a table whose identities have been followed. Its rows may still come in an older one.
func (s *Set) seeAgain(table Table, former knownTable) {
	known := s.know(table.Name)
	if former.Name != table.Name {
		known.inherit(former)
	}
	s.identify(table)
	if s.masked[table.Name.Name] {
		known.vouchFor(table.Columns)
		if known.Last == nil {
			known.Last = table.Columns
		}
	}
}

func (k *knownTable) inherit(former knownTable) {
	if former.Last != nil {
		k.Last, k.Accepted = former.Last, slices.Clone(former.Accepted)
	}
}

func (s *Set) identify(table Table) {
	known := s.know(table.Name)
	if other := s.byIdentity[table.Identity]; other != nil && other.Identity == table.Identity {
		other.Identity, other.Look = "", nil
	}
	if s.byIdentity[known.Identity] == known {
		delete(s.byIdentity, known.Identity)
	}
	known.Identity, known.Look, s.byIdentity[table.Identity] = table.Identity, nil, known
	if s.masked[table.Name.Name] {
		known.Look = table.Columns
	}
}

// Meet takes in the name under which a log has a table. It may have had that only between two looks.
func (s *Set) Meet(identity string, name schema.Name) error {
	if !s.Concerns(identity, name) {
		return nil
	}
	return s.update(func() error {
		if own := s.byIdentity[identity]; own != nil && own.Name != name {
			s.tightenAll(s.rulesUnder(own.Name, name))
			if known := s.know(name); known.Last == nil {
				known.inherit(*own)
			}
		}
		return nil
	})
}

// Alteration is what one statement does to a table.
type Alteration struct {
	Table, To schema.Name // the same, unless the table is renamed
	Columns   []ColumnChange
}

// ColumnChange has no From for a column that is added, and no To for one that is dropped. Those of a statement happen at once.
type ColumnChange struct{ From, To string }

// GoByStatements is for a log that has every migration as a statement, and in which columns may change places.
func (s *Set) GoByStatements() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ignoresOrder = true
	}
}

// Alter follows a statement of a log, in its place among the rows. Letter case does not count in a column's name.
func (s *Set) Alter(alteration Alteration) error {
	if !s.Concerns("", alteration.Table) {
		return nil
	}
	newName := func(name string) string {
		if at := slices.IndexFunc(alteration.Columns, func(change ColumnChange) bool { return strings.EqualFold(change.From, name) }); at >= 0 {
			return alteration.Columns[at].To
		}
		return name
	}
	return s.update(func() error {
		moves := s.rulesUnder(alteration.Table, alteration.To)
		for i := range moves {
			moves[i].Column = newName(moves[i].Column)
		}
		s.tightenAll(slices.DeleteFunc(moves, func(move namedRule) bool { return move.Column == "" }))
		former := s.byName[alteration.Table]
		if former == nil || former.Last == nil {
			return nil
		}
		var columns []Column
		for _, column := range former.Last {
			if column.Name = newName(column.Name); column.Name != "" {
				columns = append(columns, column)
			}
		}
		for _, change := range alteration.Columns {
			if change.From == "" && placeOf(columns, change.To) < 0 {
				columns = append(columns, Column{Name: change.To})
			}
		}
		s.know(alteration.To).accept(columns)
		return nil
	})
}

func placeOf(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(column Column) bool { return column.Name == name })
}

func placeInAnyCase(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(column Column) bool { return strings.EqualFold(column.Name, name) })
}
