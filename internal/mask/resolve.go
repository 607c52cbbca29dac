package mask

import (
	"fmt"
	"slices"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// Match returns the known columns that a typed name means.
type Match func(typed string, known []Name) []Name

// Unresolved reports whether the source has yet to call Resolve.
func (s *Set) Unresolved() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending != nil
}

// Resolve finds the columns that this run's flags mean, among all the tables that the source has for the capture.
func (s *Set) Resolve(tables []Table, match Match) error {
	if !s.Unresolved() {
		return nil
	}
	return s.update(func() error {
		meant, err := s.matchFlags(s.columnsToMatch(tables), match)
		if err != nil {
			return err
		}
		isFirst := len(s.record.Masks) == 0
		for i, flag := range s.pending {
			s.take(flag, meant[i], tables, match)
		}
		var faults []error
		for _, table := range tables {
			faults = append(faults, s.checkKey(table))
			if isFirst {
				s.know(table.Name) // the user has seen these tables, and said which columns to mask
				if table.Identity != "" {
					s.identify(table)
				}
			}
			if s.hasMask(table) {
				if known := s.know(table.Name); known.Last == nil {
					known.accept(table.Columns)
				}
			}
		}
		if err := fault.Join(faults...); err != nil {
			return err
		}
		s.pending = nil
		return nil
	})
}

// columnsToMatch includes names that only the log has still, and those that are masked and gone.
func (s *Set) columnsToMatch(tables []Table) (names []Name) {
	for _, table := range tables {
		for _, name := range append([]schema.Name{table.Name}, table.Ancestors...) {
			for _, column := range table.Columns {
				names = append(names, Name{name.Schema, name.Name, column.Name})
			}
		}
	}
	for _, known := range s.record.Tables {
		for _, column := range known.Asked {
			names = append(names, Name{known.Schema, known.Name.Name, column})
		}
	}
	for _, one := range s.record.Masks {
		names = append(names, one.Name)
	}
	return names
}

// matchFlags returns the columns of each pending flag.
func (s *Set) matchFlags(known []Name, match Match) (meant [][]Name, err error) {
	var faults []error
	ruleOf := map[Name]Rule{}
	for _, flag := range s.pending {
		found := match(flag.Column, known)
		if found == nil && s.record.Given[flag.Column] != flag.Rule {
			faults = append(faults, fault.New(fault.Usage, "--mask %s matches no TABLE.COLUMN of this capture", flag.Column).
				Hint("give the names that the table and the column have at the source, and one --mask for each column"))
		}
		for _, name := range found {
			if other, twice := ruleOf[name]; twice && other != flag.Rule {
				return nil, fault.New(fault.Usage, "--mask gives %s.%s both %s and %s", name.Table, name.Column, other, flag.Rule).Hint("leave one of them out")
			}
			ruleOf[name] = flag.Rule
		}
		meant = append(meant, found)
	}
	return meant, fault.Join(faults...)
}

// take applies a flag. One that is only repeated must not undo a stricter mask that a rename has brought to its name.
func (s *Set) take(flag Flag, meant []Name, tables []Table, match Match) {
	isRepeated := s.record.Given[flag.Column] == flag.Rule
	s.record.Given[flag.Column] = flag.Rule
	changed := false
	for _, name := range meant {
		table := schema.Name{Schema: name.Schema, Name: name.Table}
		known := s.byName[table]
		if known != nil && slices.Contains(known.Asked, name.Column) && flag.Rule == None && s.ruleOf(table, name.Column) == None {
			known.Cleared = append(known.Cleared, name.Column)
			continue
		}
		if isRepeated {
			s.tighten(table, name.Column, flag.Rule)
			continue
		}
		isAnswer := known != nil && slices.Contains(known.Asked, name.Column)
		changed = changed || !isAnswer && s.ruleOf(table, name.Column) != flag.Rule
		for _, heir := range tables {
			if slices.Contains(heir.Ancestors, table) {
				s.put(Name{heir.Name.Schema, heir.Name.Name, name.Column}, flag.Rule)
			}
		}
		// A name that is typed without its schema also holds for the tables that other schemas may get later.
		if bare := (Name{"", name.Table, name.Column}); match(flag.Column, []Name{bare}) != nil {
			name = bare
		}
		s.put(name, flag.Rule)
	}
	if changed && flag.Rule != None && s.options.HasStored {
		console.Warn(fmt.Sprintf("the mask %s on %s holds from here on: what the capture has stored or sent before stays as it is", flag.Rule, flag.Column))
	}
}

func (s *Set) hasMask(table Table) bool {
	return s.masked[table.Name.Name] && slices.ContainsFunc(table.Columns, func(column Column) bool { return s.ruleOf(table.Name, column.Name) != None })
}

func (s *Set) know(name schema.Name) *knownTable {
	if s.byName[name] == nil {
		s.byName[name] = &knownTable{Name: name}
		s.record.Tables = append(s.record.Tables, s.byName[name])
	}
	return s.byName[name]
}
