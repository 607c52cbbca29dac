package mask

import (
	"slices"
	"strings"

	"cdc/internal/fault"
)

// admit lets rows come in a shape, unless a column of it that is not masked may hold a masked one's values.
// isLook says that the shape is the catalog's, with any number of migrations since the last.
func (s *Set) admit(table Table, isLook bool) error {
	if s.byName[table.Name] == nil {
		s.adoptStranger(table)
	}
	if !s.masked[table.Name.Name] {
		return nil
	}
	known := s.byName[table.Name]
	if !known.hasAccepted(table.Columns) {
		for place, column := range known.Last {
			if suspects := s.suspects(known, place, table, isLook); suspects != nil {
				known.Asked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.Asked, suspects))))
				return s.ask(table, column.Name, suspects)
			}
		}
	}
	known.accept(table.Columns)
	return s.checkKey(table)
}

func namesOf(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

func (k *knownTable) hasAccepted(columns []Column) bool {
	names := namesOf(columns)
	return slices.ContainsFunc(k.Accepted, func(accepted []string) bool { return slices.Equal(accepted, names) })
}

// vouchFor lets a shape pass when it comes.
func (k *knownTable) vouchFor(columns []Column) {
	if !k.hasAccepted(columns) {
		k.Accepted = append(k.Accepted, namesOf(columns))
	}
}

// accept makes a shape the one that the next is compared with. A log may be read again from before a question, so only a new shape ends that.
func (k *knownTable) accept(columns []Column) {
	if !k.hasAccepted(columns) {
		k.Asked, k.Cleared = nil, nil
	}
	k.vouchFor(columns)
	k.Last = columns
}

// suspects returns the columns of a table that may be the one which its last shape had at a place, if that is masked and they are not.
func (s *Set) suspects(known *knownTable, place int, table Table, isLook bool) (names []string) {
	was, columns := known.Last[place], table.Columns
	// A mask that came as an answer was not yet on the last shape, and to follow it would ask of each column in turn.
	if s.ruleOf(table.Name, was.Name) == None || slices.Contains(known.Asked, was.Name) {
		return nil
	}
	// A rename leaves a column in its place: after the last of those before it that are still there.
	expected := 0
	for _, earlier := range known.Last[:place] {
		if at := placeOf(columns, earlier.Name); at >= 0 {
			expected = at + 1
		}
	}
	now := placeOf(columns, was.Name)
	isRenamed := now < 0 && expected < len(columns) && placeOf(known.Last, columns[expected].Name) < 0
	switch {
	case now >= 0 && (now == expected || s.ignoresOrder):
		return nil
	case isRenamed && s.ruleOf(table.Name, columns[expected].Name) != None:
		return nil // it has been followed there
	}
	for at, column := range columns {
		isNew := placeOf(known.Last, column.Name) < 0
		hasSwapped := now >= 0 && at == place
		// Where it is simply gone, it may as well have taken the name of a neighbour that was dropped.
		isNeighbour := isLook && now < 0 && !isRenamed && (at == expected || at == expected-1) && column.TypeID == was.TypeID && !slices.Contains(table.Key, column.Name)
		if (isNew || hasSwapped || isNeighbour) && s.ruleOf(table.Name, column.Name) == None && !slices.Contains(known.Cleared, column.Name) {
			names = append(names, column.Name)
		}
	}
	return names
}

func (s *Set) ask(table Table, masked string, suspects []string) error {
	with := func(rule Rule) string {
		command := s.options.Command()
		for _, column := range suspects {
			command += " " + FlagFor(table.Name, column, rule)
		}
		return command
	}
	return fault.New(fault.Usage, "the masked column %s of %s may now go by the name %s; capture stopped before it", masked, table.Name, strings.Join(suspects, " or ")).
		Hint("to mask that too: %s", with(s.ruleOf(table.Name, masked))).
		Hint("if it is another column: %s", with(None))
}

// isSettled reports whether to admit the table would change nothing.
func (s *Set) isSettled(table Table) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.byName[table.Name]
	return known != nil && (!s.masked[table.Name.Name] || slices.Equal(namesOf(known.Last), namesOf(table.Columns)))
}

// Admit checks a shape in which rows are about to come. It returns a rule for each column, or nil if none is masked.
func (s *Set) Admit(table Table) (rules []Rule, err error) {
	if s == nil || len(table.Columns) == 0 {
		return nil, nil
	}
	// To store the record takes long with thousands of tables, and a log describes them again and again.
	if !s.isSettled(table) {
		if err := s.update(func() error { return s.admit(table, false) }); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasMask(table) {
		return nil, nil
	}
	if err := s.checkKey(table); err != nil {
		return nil, err
	}
	for _, column := range table.Columns {
		rules = append(rules, s.ruleOf(table.Name, column.Name))
	}
	return rules, nil
}
