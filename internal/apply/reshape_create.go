package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/fault"
)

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
	r.warnOfNumbersAsText(r.described.Columns, r.types)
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
