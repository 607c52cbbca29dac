package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

func (r *reshaper) createTable(ctx context.Context) error {
	t, l, quote := r.table, r.layout, r.db.driver.Quote
	if !r.mayAlter {
		return fault.New(fault.Destination, "the destination has no table %s", t.name).Hint("add --create")
	}
	if l.Ready && t.definition.Described && (t.phase() == following || t.phase() == filling) {
		if err := r.reportLoss(t, fmt.Sprintf("%s was dropped, and is made again without its rows", t.name)); err != nil {
			return err
		}
	}
	seed, err := r.findSeed(ctx)
	if err != nil {
		return err
	}
	copies := t.phase() != following && t.phase() != merging
	*l = layout{Made: true, Loading: r.books.traits.KeyAfterRows && copies && seed == nil && len(r.described.Key) > 0}
	var definitions []string
	for i, c := range r.described.Columns {
		inKey := slices.Contains(r.described.Key, c.Name)
		l.Links = append(l.Links, &link{Source: c.Name, Identity: c.Identity, InKey: inKey, Name: r.db.shorten(c.Name), Made: true, Type: r.types[i]})
		definitions = append(definitions, quote(r.db.shorten(c.Name))+" "+r.types[i])
	}
	if l.Keyed = len(r.described.Key) > 0 && !l.Loading; l.Keyed {
		definitions = append(definitions, "PRIMARY KEY ("+engine.Joined(r.described.Key, ", ", func(part string) string { return quote(r.db.shorten(part)) })+")")
	}
	err = r.alter(ctx, "create "+r.target().Name.String(), func(target *engine.Table) error {
		return r.db.engine.Exec(ctx, "CREATE TABLE "+target.Quoted+" ("+strings.Join(definitions, ", ")+")"+r.books.traits.TableOptions)
	})
	if err != nil {
		return err
	}
	if !r.target().Exists() {
		return fault.New(fault.Destination, "%s was created, but the catalog shows it under another name", t.name).Hint("give that name with --map")
	}
	r.tell("created %s", t.name)
	r.findColumns()
	l.Ready = true
	return r.fillFromSeed(ctx, seed)
}

// swapWindow is how soon after a table was renamed a new one under its name counts as taking its place.
const swapWindow = 10 * time.Minute

// findSeed returns the table that this one is swapped in for. Readers of the name get its rows until the new table's copy has ended.
func (r *reshaper) findSeed(ctx context.Context) (*engine.Table, error) {
	p := r.table.progress
	if r.isStage() || r.table.phase() != awaiting && r.table.phase() != staging || p.MovedTo == nil || time.Since(p.MovedAt) > swapWindow {
		return nil, nil
	}
	seed, err := r.db.describe(ctx, *p.MovedTo)
	if err != nil || !seed.Exists() || !slices.Equal(seed.Catalog.Key, r.described.Key) {
		return nil, err
	}
	return seed, nil
}

// fillFromSeed takes over the columns whose values are sure to fit.
func (r *reshaper) fillFromSeed(ctx context.Context, seed *engine.Table) error {
	if seed == nil {
		return nil
	}
	isInteger := func(c *engine.Column) bool {
		return c.Kind == engine.ExactKind && c.Scale == 0 && strings.Contains(c.Declared, "int")
	}
	common := slices.DeleteFunc(slices.Clone(r.target().Columns), func(c *engine.Column) bool {
		old := seed.Column(c.Name)
		return old == nil || old.Declared != c.Declared && (!isInteger(old) || !strings.HasPrefix(c.Declared, "bigint") || strings.Contains(old.Declared+c.Declared, "unsigned"))
	})
	if len(common) == 0 || slices.ContainsFunc(r.target().Key(), func(part *engine.Column) bool { return !slices.Contains(common, part) }) {
		return nil
	}
	columns := engine.Joined(common, ", ", (*engine.Column).SQL)
	return r.db.engine.Scanning(ctx, "INSERT INTO "+r.target().Quoted+" ("+columns+") SELECT "+columns+" FROM "+seed.Alone)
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

// freeFromKey drops the key if the column is part of it.
func (r *reshaper) freeFromKey(ctx context.Context, l *link) error {
	if !slices.Contains(r.target().Catalog.Key, l.Name) {
		return nil
	}
	r.layout.Rekey = true
	return r.dropKey(ctx)
}

// ownsKey reports whether the table's primary key is cdc's to make.
func (r *reshaper) ownsKey() bool {
	return r.mayAlter && r.layout.Made && (r.layout.Keyed || r.target().Catalog.Key == nil)
}

func (r *reshaper) key() (key []*engine.Column) {
	for _, part := range r.described.Key {
		key = append(key, r.column(r.layout.linkOf(part)))
	}
	return key
}

func (r *reshaper) dropKey(ctx context.Context) error {
	if !r.ownsKey() || r.target().Catalog.Key == nil {
		return nil
	}
	err := r.alter(ctx, "drop the key of "+r.table.name.String(), func(target *engine.Table) error { return r.db.engine.DropKey(ctx, target) })
	return withHint(err, "if a foreign key or a view of your own needs it, drop that, and run the same command again")
}

func (r *reshaper) changeKey(ctx context.Context) error {
	l := r.layout
	if !l.Rekey || l.Loading {
		return nil
	}
	if r.ownsKey() && !slices.Equal(r.target().Key(), r.key()) {
		if err := r.dropKey(ctx); err != nil {
			return err
		}
		if l.Keyed = len(r.described.Key) > 0; l.Keyed {
			doing := fmt.Sprintf("give %s the key (%s)", r.table.name, strings.Join(r.described.Key, ", "))
			if err := r.alter(ctx, doing, func(target *engine.Table) error { return r.db.engine.AddKey(ctx, target, r.key(), false) }); err != nil {
				return err
			}
		}
	}
	l.Rekey = false
	return nil
}
