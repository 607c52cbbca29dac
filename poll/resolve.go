package poll

import (
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// method is how a table is to be followed. Names are spelt as the catalog has them.
type method struct {
	key        []string // empty for a mirrored table that has none
	cursor     string   // empty if the table is only reconciled
	softDelete string
	excluded   []string
	only       bool // without the rows of tables that inherit from it
}

// chooser finds each table's method in the settings, or failing that in the catalog.
type chooser struct {
	in     *invocation
	driver sqldb.Driver
	advice advisor
}

func (c chooser) choose(seen *look, excluded []string) (m method, err error) {
	if namesMany(c.in.settings) {
		m, err = c.chooseAmongMany(seen)
	} else {
		m, err = c.resolveOnly(seen.table)
	}
	if err != nil {
		return m, err
	}
	m.excluded = excluded
	if m.softDelete != "" && (m.softDelete == m.cursor || slices.Contains(m.key, m.softDelete)) {
		return m, fault.New(fault.Usage, "--soft-delete %s names the cursor or a key column, so every row would be a delete", m.softDelete).
			Hint("name a flag, or a time that is null for a live row")
	}
	for _, name := range excluded {
		if name == m.cursor || name == m.softDelete || slices.Contains(m.key, name) {
			return m, c.mustRead(seen.table, name)
		}
	}
	return m, nil
}

func (c chooser) mustRead(table *sqldb.Table, column string) error {
	err := fault.New(fault.Usage, "--exclude-column %s names the key, the cursor or the soft-delete column of %s, which polling must read", column, table.Name)
	if !c.advice.exists() {
		return err.Hint("leave that flag out")
	}
	return err.Hint("leave that flag out; if the capture remembers it: %s", c.advice.pollWith("include-column", exclusionName(c.in.settings, nameOf(table), column)))
}

// resolveOnly checks the settings of a capture of one table against it, and respells their names as the source does.
func (c chooser) resolveOnly(table *sqldb.Table) (method, error) {
	if err := fault.Join(c.resolveKey(table), c.resolveCursor(table), c.resolveSoftDelete(table)); err != nil {
		return method{}, err
	}
	s := c.in.settings
	m := method{key: s.Key, cursor: s.Cursor, softDelete: s.SoftDelete}
	if m.cursor == capture.NoCursor {
		m.cursor = ""
	}
	return m, nil
}

// column finds the column that a flag names.
func (c chooser) column(table *sqldb.Table, flag, name string) (*sqldb.Column, *fault.Error) {
	if column := table.FindColumn(name); column != nil {
		return column, nil
	}
	before := c.in.before
	if c.in.bound && before.Table != "" && slices.Contains(slices.Concat(before.Key, []string{before.Cursor, before.SoftDelete}), name) {
		return nil, fault.New(fault.Usage, "column %s, which is this capture's --%s, is gone from table %s", name, flag, table.Name).
			Hint("to choose another: %s --accept-gap, then %s", c.advice.reset(), c.advice.pollWith(flag, "COLUMN"))
	}
	return nil, noSuchColumn(table, flag, name)
}

func noSuchColumn(table *sqldb.Table, flag, name string) *fault.Error {
	return fault.New(fault.Usage, "table %s has no column %s for --%s", table.Name, name, flag).Hint("its columns are %s", strings.Join(columnNames(table), ", "))
}

func columnNames(table *sqldb.Table) []string {
	names := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		names[i] = column.Name
	}
	return names
}

func (c chooser) keyColumns(table *sqldb.Table, typed []string) (key []string, err error) {
	for _, name := range typed {
		column, err := c.column(table, "key", name)
		if err != nil {
			return nil, err
		}
		key = append(key, column.Name)
	}
	return withoutRepeats(key), nil
}

func (c chooser) resolveKey(table *sqldb.Table) error {
	s := &c.in.settings
	// After a reset, a remembered key that is no longer unique gives way to the primary key.
	outdated := !c.in.bound && !c.in.given("key") && table.Key != nil && !isUnique(table, s.Key...)
	if len(s.Key) == 0 || outdated {
		s.Key = table.Key
	}
	if len(s.Key) == 0 {
		return fault.New(fault.Usage, "table %s has no primary key; sqlpoll needs one to page through rows", table.Name).
			Hint("name columns that are unique and never null: %s", c.advice.pollWith("key", likelyKey(table)))
	}
	key, err := c.keyColumns(table, s.Key)
	if err == nil {
		s.Key = key
	}
	return err
}

// likelyKey is a value for a hint of --key.
func likelyKey(table *sqldb.Table) string {
	if i := slices.IndexFunc(table.Indexes, func(index sqldb.Index) bool { return index.Unique }); i >= 0 {
		return strings.Join(table.Indexes[i].Columns, ",")
	}
	if id := table.Column("id"); id != nil {
		return id.Name
	}
	return "COLUMN"
}

func (c chooser) resolveCursor(table *sqldb.Table) error {
	s := &c.in.settings
	switch {
	case s.Cursor == "":
		return c.suggestCursors(table, fault.New(fault.Usage, "--cursor is required: a column of %s that grows with every write", table.Name))
	case !strings.EqualFold(s.Cursor, capture.NoCursor):
		column, err := c.cursorColumn(table, s.Cursor)
		if err != nil {
			return c.suggestCursors(table, err)
		}
		s.Cursor = column.Name
	case s.Reconcile == nil:
		return fault.New(fault.Usage, "--cursor none finds changes only by comparing the whole table, so it needs --reconcile").Hint("%s", c.advice.pollWith("reconcile", "5m"))
	default:
		s.Cursor = capture.NoCursor
	}
	return nil
}

func (c chooser) cursorColumn(table *sqldb.Table, typed string) (*sqldb.Column, *fault.Error) {
	column, err := c.column(table, "cursor", typed)
	if err == nil && !c.driver.CanBeCursor(column) {
		err = fault.New(fault.Usage, "column %s is of type %s, which cannot be ordered as a cursor: that takes a time or a number", column.Name, column.Type)
	}
	return column, err
}

func (c chooser) suggestCursors(table *sqldb.Table, err *fault.Error) error {
	var names []string
	for _, column := range c.driver.Cursors(table) {
		names = append(names, column.Name)
	}
	if names != nil {
		err = err.Hint("candidates, best first: %s", strings.Join(names, ", "))
	}
	switch {
	case c.in.bound:
		return err
	case names == nil:
		return err.Hint("no column looks like one; to compare the whole table instead: %s --reconcile 5m", c.advice.pollWith("cursor", capture.NoCursor))
	}
	return err.Hint("%s", c.advice.pollWith("cursor", names[0]))
}

func (c chooser) resolveSoftDelete(table *sqldb.Table) error {
	s := &c.in.settings
	if s.SoftDelete == "" {
		return nil
	}
	column, err := c.column(table, "soft-delete", s.SoftDelete)
	if err != nil {
		return err
	}
	s.SoftDelete = column.Name
	return nil
}
