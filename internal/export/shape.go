package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/export/internal/datafile"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

const doubtCure = "a fresh copy mends that: give the capture --mirror, or if it has that, name the table to cdc snapshot --table"

func nameOf(t *destination.Table) schema.Name { return schema.Name{Schema: t.Schema, Name: t.Name} }

// holderFor returns the table of an event that is not a schema event.
func (l *Lake) holderFor(f *folder, e *destination.Event) (*table, error) {
	t := f.holder
	switch {
	case t == nil:
		t = &table{Name: nameOf(e.Table)}
		l.state.Tables, f.holder = append(l.state.Tables, t), t
	case t.Source == e.Table.Source:
	case t.Current.HasRows && (e.Operation != codec.Truncate || !e.Snapshot || !f.knowsStreamOf(e)):
		return nil, otherSource(f)
	}
	t.Source = e.Table.Source
	return t, nil
}

func otherSource(f *folder) error {
	return fault.New(fault.Destination, "%s holds the rows of a table from another database", f.name).
		Hint("give each source a --to of its own")
}

// fit gives a table the columns and the key of an event's row. Without schema events, that is all that shows a migration.
func (l *Lake) fit(t *table, e *destination.Event) {
	now := shapes{e.After.Shape, e.Key().Shape}
	if now.row == nil && e.FullBefore {
		now.row = e.Before.Shape
	}
	if t.fitted != (shapes{}) && now.key == t.fitted.key && (now.row == nil || now.row == t.fitted.row) {
		return
	}
	last := t.Current.last()
	var columns []column
	if now.row == nil { // a key says nothing of the other columns
		columns = slices.Clone(last.Columns)
	}
	for _, given := range cmp.Or(now.row, now.key).Columns {
		c, known := last.named(given.Name)
		if !known {
			c = l.newColumn(given.Name)
		}
		if !known || c.TypeID != given.TypeID {
			c.TypeID, c.Type = given.TypeID, typeFor(t.Source, undescribed(given.TypeID), l.state.Delta)
		}
		if i := slices.IndexFunc(columns, func(other column) bool { return other.Name == c.Name }); i >= 0 {
			columns[i] = c
		} else {
			columns = append(columns, c)
		}
	}
	for i := range columns {
		columns[i].InKey = indexIn(now.key, columns[i].Name) >= 0
		l.keepAsText(t.Name, &columns[i])
	}
	if now.key == nil && !slices.EqualFunc(columns, last.Columns, func(a, b column) bool { return a.ID == b.ID && a.TypeID == b.TypeID }) {
		t.doubt("it has no key, and its columns have changed")
	}
	l.reshape(t, columns)
	t.fitted = now
}

func (l *Lake) newColumn(name string) column {
	l.state.LastColumn++
	return column{ID: l.state.LastColumn, Name: name}
}

// keepAsText follows --as-text. A column that was once named there stays text when it or its table is renamed.
func (l *Lake) keepAsText(table schema.Name, c *column) {
	c.AsText = c.AsText || slices.ContainsFunc(l.state.AsText, func(named string) bool {
		return strings.EqualFold(named, table.Name+"."+c.Name) || strings.EqualFold(named, table.String()+"."+c.Name)
	})
	if c.AsText {
		c.Type = text
	}
}

// doubt makes the table's view fail, where it would be wrong. The files are still a true record of the events.
func (t *table) doubt(reason string) {
	if t.Current.HasRows && t.Current.Doubt == "" {
		t.Current.Doubt = reason
		console.Warn(fmt.Sprintf("the changes of %s are stored, but its current state can no longer be worked out from them: %s", t.Name, reason), doubtCure)
	}
}

// reshape starts a part, unless the last one has these columns.
func (l *Lake) reshape(t *table, columns []column) {
	last, f := t.Current.last(), l.state.Folders[folderName(t.Name)]
	for i := range columns {
		columns[i].Field = f.fieldFor(columns[i].Name, columns[i].Type)
	}
	if !slices.Equal(keyOf(columns), keyOf(last.Columns)) {
		t.doubt("its key has changed")
	}
	if last.Folder != f.name || !slices.Equal(columns, last.Columns) {
		l.startPart(t, f, columns)
	}
}

// startPart also tells a view that was printed earlier that it is out of date: the folder gets a file of a part that it does not know.
func (l *Lake) startPart(t *table, f *folder, columns []column) {
	l.state.LastPart++
	t.Current.Parts = append(t.Current.Parts, part{l.state.LastPart, f.name, columns})
	t.file, t.places, t.fitted = l.startFile(t), nil, shapes{}
	l.layoutChanged = true
}

// describe follows a schema event.
func (l *Lake) describe(f *folder, e *destination.Event) error {
	described, name := e.Description, nameOf(e.Table)
	t := l.findDescribed(f, e)
	if described.Gone {
		if t != nil {
			l.retire(t)
		}
		if t != nil && !t.Displaced {
			console.Warn(fmt.Sprintf("%s is gone from the source or is no longer captured; its view keeps the rows that it had", t.Name))
		}
		return nil
	}
	// An upgrade or a restore gives a server a new identity, but its capture goes on, and may replace the rows with a copy.
	// Any other capture would put its own table in the place of another database's.
	if h := f.holder; h != nil && h.Source != e.Table.Source && h.Current.HasRows && (!described.CopyFollows || !f.knowsStreamOf(e)) {
		return otherSource(f)
	}
	isNew := t == nil
	if isNew {
		t = &table{Name: name}
	}
	columns, err := l.describedColumns(t, e)
	if err != nil {
		return err
	}

	if isNew {
		l.state.Tables = append(l.state.Tables, t)
	}
	if isNew && described.Was != nil && !described.CopyFollows {
		console.Warn(fmt.Sprintf("%s was %s, which the lake lacks, so it has none of the older rows", name, described.Was), "to copy them, name the table to cdc snapshot --table")
	}
	if former := l.state.Folders[folderName(t.Name)]; former != f && former.holder == t {
		former.holder = nil
		l.startPart(t, former, t.Current.last().Columns)
	}
	if other := f.holder; other != nil && other != t {
		if isNew && described.CopyFollows && other.shown().HasRows {
			t.Before = new(*other.shown())
			t.Before.Parts = slices.Clone(t.Before.Parts)
		}
		other.Displaced = true
		if other.Gone {
			l.retire(other)
		}
	}
	f.holder = t
	t.Name, t.Source, t.Identity, t.Gone, t.Displaced = name, e.Table.Source, described.Identity, false, false
	if described.CopyFollows {
		t.startCopy(l.state.LastSeq)
	}
	l.reshape(t, columns)
	return nil
}

// findDescribed returns the table that a schema event tells of, or nil if it is new. Names that are swapped come in any order.
func (l *Lake) findDescribed(f *folder, e *destination.Event) *table {
	described, was := e.Description, nameOf(e.Table)
	if described.Was != nil {
		was = *described.Was
	}
	var byName *table
	for _, t := range l.state.Tables {
		switch {
		case t.Source != e.Table.Source:
		case t.Identity != "" && described.Identity != "":
			// An identity may be given again once its table is gone.
			if t.Identity == described.Identity && (!t.Gone || t == f.holder) {
				return t
			}
		case t.Name == was && (byName == nil || t.Displaced == (described.Was != nil)):
			byName = t
		}
	}
	return byName
}

// retire keeps the view of a table that is gone, for as long as no other has its name.
func (l *Lake) retire(t *table) {
	t.Gone = true
	if t.Displaced {
		l.state.Tables = slices.DeleteFunc(l.state.Tables, func(other *table) bool { return other == t })
	}
}

func (l *Lake) describedColumns(t *table, e *destination.Event) (columns []column, err error) {
	for _, given := range e.Description.Columns {
		if slices.ContainsFunc(columns, func(c column) bool { return c.Name == given.Name }) || given.Name == "" {
			return nil, fault.New(fault.Refused, "its Description has a column without a name of its own")
		}
		c, known := t.Current.last().named(cmp.Or(given.Was, given.Name))
		if !known || given.Added {
			c = l.newColumn(given.Name)
			c.Old = given.OldValue
		}
		if e.Description.CopyFollows {
			c.Old = nil
		}
		c.Name, c.TypeID, c.InKey = given.Name, given.TypeID, slices.Contains(e.Description.Key, given.Name)
		c.Type = typeFor(e.Table.Source, given, l.state.Delta)
		l.keepAsText(nameOf(e.Table), &c)
		if c.Old != nil {
			if err := new(datafile.Rows).Add(c.Type, []byte(*c.Old)); err != nil {
				return nil, misfit(nameOf(e.Table), c, []byte(*c.Old), err)
			}
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// beginCopy starts a generation, unless the schema event before it has.
// A copy that replaces rows is marked in the files, for those who read them without a view.
func (l *Lake) beginCopy(t *table, f *folder, e *destination.Event) {
	if !t.Copying || t.Current.HasRows {
		columns := t.Current.last().Columns
		t.startCopy(l.state.LastSeq)
		l.startPart(t, f, columns)
	}
	if t.Marked = f.HasRows || t.Before != nil; t.Marked {
		l.addMarker(t, e)
	}
}

func (l *Lake) endCopy(t *table, f *folder, e *destination.Event) {
	if t.Before != nil {
		l.startPart(t, f, t.Current.last().Columns)
	}
	if t.Marked {
		l.addMarker(t, e)
	}
	t.Before, t.Copying, t.Marked = nil, false, false
}
