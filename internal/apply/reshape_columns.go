package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/console"
	"cdc/internal/fault"
)

// renameColumns gives each column its new name, and frees the names of those that are to be added.
func (r *reshaper) renameColumns(ctx context.Context) error {
	for _, described := range r.described.Columns {
		l, wanted := r.layout.linkOf(described.Name), r.db.shorten(described.Name)
		moves := l.Renamed && l.Name != "" && l.Name != wanted
		if moves || l.Name == "" {
			if err := r.freeName(ctx, l, wanted); err != nil {
				return err
			}
		}
		if moves {
			was := l.Name
			if err := r.renameColumn(ctx, l, wanted); err != nil {
				return err
			}
			r.tell("renamed the column %s of %s to %s", was, r.table.name, wanted)
		}
		l.Renamed = false
	}
	return nil
}

// freeName moves aside a column that has the name and is to lose it.
func (r *reshaper) freeName(ctx context.Context, l *link, wanted string) error {
	for _, c := range r.target().Columns {
		if !strings.EqualFold(c.Name, wanted) || c.Name == l.Name {
			continue
		}
		switch holder := r.layout.linkNamed(c.Name); {
		case holder == nil && l.Name != "" && c.Name == wanted:
			return fault.New(fault.Destination, "the column %s is now %s, which in %s is a column of your own", l.Name, wanted, r.table.name).
				Hint("to make way: %s", r.spellRename(wanted, r.freeAsideName(wanted)))
		case holder == nil, holder.Source != "" && !holder.Renamed:
		case holder.Source == "" && l.Name == "" && (!holder.Made || !r.mayAlter):
			// It was dropped and added again. It cannot be dropped here, so it serves again, with the new column's value.
			l.Name, l.Unfilled, holder.Name = holder.Name, true, ""
		case !r.mayAlter:
			return fault.New(fault.Destination, "the name %s has passed to another column of %s", wanted, r.table.name).Hint("add --create, which renames both")
		default:
			if err := r.renameColumn(ctx, holder, r.freeAsideName(holder.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reshaper) freeAsideName(column string) string {
	for n := 1; ; n++ {
		if aside := asideName(column, n); r.target().Catalog.Column(aside) == nil && r.described.Column(aside) == nil {
			return aside
		}
	}
}

func (r *reshaper) spellRename(from, to string) string {
	return "ALTER TABLE " + r.target().Quoted + " RENAME COLUMN " + r.db.driver.Quote(from) + " TO " + r.db.driver.Quote(to)
}

func (r *reshaper) renameColumn(ctx context.Context, l *link, to string) error {
	if !r.mayAlter {
		return fault.New(fault.Destination, "the column %s of %s is now %s", l.Name, r.table.name, to).Hint("add --create, or run: %s", r.spellRename(l.Name, to))
	}
	c := r.column(l)
	l.Next = to
	doing := fmt.Sprintf("rename the column %s of %s to %s", l.Name, r.table.name, to)
	if err := r.alter(ctx, doing, func(target *engine.Table) error { return r.db.engine.RenameColumn(ctx, target, c, to) }); err != nil {
		return err
	}
	l.Name, l.Next = to, ""
	return nil
}

// adoptable returns the column that the table has for a link without one: the user's, or one that an earlier process has added.
func (r *reshaper) adoptable(l *link) *engine.Column {
	c := r.db.columnFor(r.target(), l.Source, func(name string) bool { return r.described.Column(name) != nil })
	if c == nil {
		return nil
	}
	if holder := r.layout.linkNamed(c.Name); holder != nil && (holder.Source != "" || holder.Made && r.mayAlter) {
		return nil
	}
	return c
}

// addColumn makes sure that the table has the ith described column, with its value in the rows that were there.
func (r *reshaper) addColumn(ctx context.Context, l *link, i int) error {
	if l.Name == "" {
		if c := r.adoptable(l); c != nil {
			l.Name, l.Declared = c.Name, c.Declared
		} else {
			return r.makeColumn(ctx, l, i)
		}
	}
	if c := r.column(l); l.Unfilled && !r.replacing && !c.Generated {
		fill, err := r.fillFor(l, c, i)
		if err != nil {
			return misfit(r.db.engine, r.table, c, err)
		}
		if err := r.db.engine.Write(ctx, &engine.Change{Action: engine.Update, Table: r.target(), Set: []engine.Cell{fill}}); err != nil {
			return err
		}
		if err := r.db.engine.Flush(ctx); err != nil {
			return fmt.Errorf("cannot give the column %s its value in the rows that were there: %w", l.Name, err)
		}
	}
	l.Unfilled, l.Fill = false, nil
	return nil
}

func (r *reshaper) fillFor(l *link, c *engine.Column, i int) (engine.Cell, error) {
	if l.Fill == nil || r.replacing {
		return engine.Cell{Column: c, Form: engine.AsNull}, nil
	}
	fill, err := c.Convert([]byte(*l.Fill), engine.TypeOf(&r.described.Columns[i]))
	if err != nil {
		return fill, cannotHold(c, []byte(*l.Fill), err)
	}
	return fill, nil
}

func (r *reshaper) makeColumn(ctx context.Context, l *link, i int) error {
	t, name, columnType := r.table, r.db.shorten(l.Source), r.types[i]
	add := "ALTER TABLE " + r.target().Quoted + " ADD COLUMN " + r.db.driver.Quote(name) + " "
	if !r.mayAlter {
		return fault.New(fault.Destination, "%s has no column %s", t.name, l.Source).Hint("add --create, or run: %s", add+columnType)
	}
	fill, err := r.fillFor(l, r.db.engine.NewColumn(name, columnType), i)
	if err != nil {
		return fault.New(fault.Destination, "in the rows that were there, %w", err).Hint("add it with a type that holds any value: %stext", add)
	}
	l.Made, l.Type, l.Declared = true, columnType, ""
	doing := fmt.Sprintf("add the column %s to %s", l.Source, t.name)
	if err := r.alter(ctx, doing, func(target *engine.Table) error { return r.db.engine.AddColumn(ctx, target, columnType, fill) }); err != nil {
		return err
	}
	if r.target().Column(name) == nil {
		return fault.New(fault.Destination, "the column %s was added to %s, but the catalog shows it under another name", l.Source, t.name)
	}
	l.Name, l.Declared = name, r.target().Column(name).Declared
	r.warnOfNumbersAsText(r.described.Columns[i:i+1], r.types[i:i+1])
	switch message := fmt.Sprintf("added the column %s to %s; it is null in the rows that were there", l.Source, t.name); {
	case l.Unfilled || r.replacing || r.isStage():
		r.tell("added the column %s to %s", l.Source, t.name)
	default:
		r.books.say(func() { console.Note(message) })
	}
	l.Unfilled, l.Fill = false, nil
	return nil
}

// dropColumns drops those that cdc has made and the source no longer has. Any other stays, and is the user's own from then on.
func (r *reshaper) dropColumns(ctx context.Context) error {
	for _, l := range r.layout.Links {
		c := r.column(l)
		if l.Source != "" || c == nil {
			continue
		}
		if !l.Made || !r.mayAlter {
			r.warn("kept "+r.table.name.String()+"."+c.Name, fmt.Sprintf("the source no longer has the column %s; %s keeps it, with its old values", c.Name, r.table.name),
				"if you do not need it: ALTER TABLE "+r.target().Quoted+" DROP COLUMN "+c.Quoted)
			continue
		}
		doing := fmt.Sprintf("drop the column %s of %s", c.Name, r.table.name)
		if err := r.alter(ctx, doing, func(target *engine.Table) error { return r.db.engine.DropColumn(ctx, target, c) }); err != nil {
			return withHint(err, "drop what needs the column, such as a view of your own, and run the same command again")
		}
		r.tell("dropped the column %s of %s", c.Name, r.table.name)
	}
	r.layout.Links = slices.DeleteFunc(r.layout.Links, func(l *link) bool { return l.Source == "" })
	return nil
}
