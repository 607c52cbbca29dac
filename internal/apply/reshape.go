package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// reshaper brings the columns and the key of one table, or of its stage, to what its layout says.
// Each step looks at the catalog first, and notes in the layout what it is about to do wherever the catalog could not tell afterwards.
type reshaper struct {
	db         *database
	books      *books
	warn       func(topic, message string, hints ...string)
	reportLoss func(t *table, message string) error
	table      *table
	layout     *layout

	described *schema.Description
	types     []string // for each described column
	mayAlter  bool
	replacing bool // a copy is about to replace the rows, so their values do not matter

	afterKey []func() error // changes of type that must wait until the old key is dropped
}

func (s *session) reshaper(ctx context.Context, t *table, l *layout) (*reshaper, error) {
	d := t.definition
	source := codec.Source{Type: d.SourceType, ID: d.Source.SourceID, Database: d.Source.Database}
	types, err := s.db.engine.ColumnTypes(ctx, s.design(t, d.Description, source, d.Source.Schema))
	if err != nil {
		return nil, err
	}
	r := &reshaper{db: s.db, books: s.books, warn: s.warn, reportLoss: s.reportLoss, table: t, layout: l, described: d.Description, types: types, mayAlter: s.create}
	r.replacing = d.Phase == awaiting || d.Phase == merging
	return r, r.checkNames(s.oneColumnForTwo)
}

func (r *reshaper) checkNames(refusal func(t *table, first, second string) error) error {
	seen := map[string]string{}
	for _, c := range r.described.Columns {
		short := r.db.shorten(c.Name)
		if first, taken := seen[short]; taken {
			return refusal(r.table, first, c.Name)
		}
		seen[short] = c.Name
	}
	return nil
}

func (r *reshaper) isStage() bool { return r.layout != r.table.definition.Shown }

// target is the table as the catalog has it now. Every statement replaces it.
func (r *reshaper) target() *engine.Table {
	if r.isStage() {
		return r.table.stage
	}
	return r.table.shown
}

func (r *reshaper) column(l *link) *engine.Column { return r.target().Column(l.Name) }

// alter runs one statement, which does what the words say.
func (r *reshaper) alter(ctx context.Context, doing string, ddl func(*engine.Table) error) error {
	target := r.target()
	if err := r.books.alter(ctx, r.table, func() error { return ddl(target) }); err != nil {
		return fmt.Errorf("cannot %s: %w", doing, err)
	}
	return nil
}

func (r *reshaper) tell(format string, args ...any) {
	if !r.isStage() {
		r.books.say(func() { console.Info(fmt.Sprintf(format, args...)) })
	}
}

func (r *reshaper) reshape(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.bringColumns, r.changeKey, r.dropColumns} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// bringColumns leaves the table with each described column, under its name and of its type.
func (r *reshaper) bringColumns(ctx context.Context) error {
	if !r.target().Exists() {
		return r.createTable(ctx)
	}
	r.findColumns()
	if err := r.renameColumns(ctx); err != nil {
		return err
	}
	for i := range r.described.Columns {
		l := r.layout.linkOf(r.described.Columns[i].Name)
		if err := r.addColumn(ctx, l, i); err != nil {
			return err
		}
		if err := r.retype(ctx, l, r.types[i]); err != nil {
			return err
		}
	}
	r.layout.Ready = true
	return nil
}

// findColumns corrects the links for what an earlier process, or the user, has done to the table.
func (r *reshaper) findColumns() {
	for _, l := range r.layout.Links {
		if l.Next != "" && r.target().Column(l.Next) != nil {
			l.Name = l.Next
		}
		l.Next = ""
		if found := r.target().Catalog.Column(r.db.shorten(l.Name)); found != nil && (found.Name == l.Name || r.layout.linkNamed(found.Name) == nil) {
			l.Name = found.Name
		} else {
			l.Name = ""
		}
		if l.Name != "" && l.Made && l.Declared == "" {
			l.Declared = r.column(l).Declared
		}
	}
	r.layout.Links = slices.DeleteFunc(r.layout.Links, func(l *link) bool { return l.Source == "" && l.Name == "" })
}

// typesToBe returns the type that each described column will have once the table is reshaped.
func (r *reshaper) typesToBe() []string {
	types := slices.Clone(r.types)
	if !r.target().Exists() {
		return types
	}
	r.findColumns()
	for i, described := range r.described.Columns {
		l := r.layout.linkOf(described.Name)
		c := r.column(l)
		if c == nil {
			c = r.adoptable(l)
		}
		if c != nil && !r.isAsMade(l, c) {
			types[i] = c.Twin
		}
	}
	return types
}

// isAsMade reports whether a column is cdc's and has the type that cdc gave it. One that the user has retyped is left so,
// but not in a stage, whose types must be the table's.
func (r *reshaper) isAsMade(l *link, c *engine.Column) bool {
	return r.mayAlter && l.Made && (c.Declared == l.Declared || c.Outdated || r.isStage())
}

func (r *reshaper) retype(ctx context.Context, l *link, wanted string) error {
	c := r.column(l)
	isStale := c.Outdated && wanted != c.Twin || r.isStage() && c.Declared != l.Declared
	if !l.Made || !r.mayAlter || wanted == l.Type && !isStale {
		return nil
	}
	if r.isAsMade(l, c) {
		doing := fmt.Sprintf("change the column %s of %s from %s to %s", l.Name, r.table.name, c.Declared, wanted)
		retype := func(blank bool) error {
			return r.alter(ctx, doing, func(target *engine.Table) error { return r.db.engine.Retype(ctx, target, r.column(l), wanted, blank) })
		}
		err := retype(false)
		if errors.Is(err, engine.ErrIndex) && r.layout.Rekey && r.ownsKey() && slices.Contains(r.target().Catalog.Key, l.Name) {
			r.afterKey = append(r.afterKey, func() error { return r.retype(ctx, l, wanted) })
			return nil
		}
		if errors.Is(err, engine.ErrValues) && r.replacing {
			if err = r.freeFromKey(ctx, l); err == nil {
				err = retype(true)
			}
		}
		if err != nil {
			return withHint(err, "if a view or an index of your own needs the column, drop it, run the same command again, and make it anew")
		}
		r.tell("changed the column %s of %s to %s", l.Name, r.table.name, wanted)
		l.Declared = r.column(l).Declared
	}
	l.Type = wanted
	return nil
}

// withHint adds a hint to the server's refusal of a statement.
func withHint(err error, hint string) error {
	if err = sqldb.Classify(err); fault.StatusOf(err) != fault.Failed || fault.IsTransient(err) || !sqldb.FromServer(err) {
		return err
	}
	return fault.New(fault.Destination, "%w", err).Hint("%s", hint)
}
