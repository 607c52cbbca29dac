package apply

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// table is a table of the destination.
type table struct {
	name           name
	quoted         string
	alone          string       // quoted, without the tables that inherit from it: they have events of their own
	forgetProgress string       // the SQL, for hints
	catalog        *sqldb.Table // nil while the table is missing
	columns        []*column
	deferrable     []string // the names of such indexes
	bindings       map[*batchline.Shape]*binding
	checkedKeys    map[*batchline.Shape]bool
	progress       *progress // valid in a transaction
}

func (t *table) exists() bool { return t.catalog != nil }

// route leads from a table of the source to one of the destination.
type route struct {
	table  *table
	mapped bool
}

// binding gives, for each value of a row, the column that takes it.
type binding struct{ columns []*column }

// findTable leaves a table missing until an event shows a row to take its columns from.
func (s *session) findTable(ctx context.Context, e *batchline.Event) (r *route, err error) {
	if r = s.routes[e.Table]; r == nil {
		if r, err = s.findRoute(ctx, e.Table); err != nil {
			return nil, err
		}
		s.routes[e.Table] = r
	}
	if !r.table.exists() && e.After.Exists() {
		err = s.supplyTable(ctx, r.table, e)
	}
	return r, err
}

// findColumns makes sure that t has the columns and the key that the event needs.
func (s *session) findColumns(ctx context.Context, t *table, e *batchline.Event) error {
	if !t.exists() {
		return nil
	}
	key, finder := e.Key(), e.Key()
	if !key.Exists() {
		finder = e.Before
	}
	for _, row := range [...]batchline.Row{e.After, finder} {
		if row.Exists() && t.bindings[row.Shape] == nil {
			if err := s.bind(ctx, t, e.Table.Source, row.Shape); err != nil {
				return err
			}
		}
	}
	if key.Exists() && !t.checkedKeys[key.Shape] {
		return t.checkKey(key.Shape)
	}
	return nil
}

func (s *session) findRoute(ctx context.Context, source *batchline.Table) (*route, error) {
	keepSchema := s.db.Driver == sqldb.Postgres && source.Source.Type == s.identity.Type
	target, mapped, err := s.names.target(source, keepSchema)
	if err != nil {
		return nil, err
	}
	remap := "write it under another name: --map " + console.ShellWord(source.String()+"=OTHER")
	if target.schema = cmp.Or(target.schema, s.defaultSchema); target.schema == "" {
		return nil, fault.New(fault.Usage, "the DSN chooses no database or schema for it").Hint("name one in --to, or %s.TABLE", remap)
	}
	if s.db.Driver == sqldb.SQLite && target.schema != s.defaultSchema {
		return nil, fault.New(fault.Usage, "--map puts it in the schema %s, but SQLite has no schemas", target.schema).Hint("%s", remap)
	}
	t := &table{name: target}
	if err := s.describe(ctx, t); err != nil {
		return nil, err
	}
	switch {
	case s.isSource(t.name, source):
		return nil, fault.New(fault.Usage, "%s is the table that the event came from", t.name).Hint("choose another database with --to, or %s", remap)
	case strings.EqualFold(t.name.table, progressTable):
		return nil, fault.New(fault.Usage, "apply keeps its own records in %s", t.name).Hint("%s", remap)
	case !t.exists() && !s.create:
		return nil, fault.New(fault.Destination, "the destination has no table %s", t.name).Hint("add --create, or %s", remap)
	}
	if known := s.tables[s.tableKey(t.name)]; known != nil {
		return &route{known, mapped}, nil
	}
	s.tables[s.tableKey(t.name)] = t
	if err := s.ensureProgressTable(ctx, t.name.schema); err != nil {
		return nil, err
	}
	if !t.exists() {
		err = s.forgetDropped(ctx, t)
	}
	return &route{t, mapped}, err
}

// tableKey is equal for names of the same table, even of one that is yet to be made.
func (s *session) tableKey(n name) name {
	if s.db.Driver == sqldb.SQLite {
		n.table = strings.ToLower(n.table)
	}
	return n
}

func (s *session) isSource(target name, source *batchline.Table) bool {
	switch {
	case source.Source.Type != s.identity.Type:
		return false
	case s.db.Driver == sqldb.SQLite:
		return strings.EqualFold(target.table, source.Name) && sameFile(source.Source.ID, s.identity.ID)
	case source.Source.ID != s.identity.ID:
		return false
	case s.db.Driver == sqldb.Postgres:
		return source.Source.Database == s.identity.Database && target == name{source.Schema, source.Name}
	default:
		return target == name{cmp.Or(source.Schema, source.Source.Database), source.Name}
	}
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// describe reads t from the catalog, and takes over the catalog's spelling of its name.
func (s *session) describe(ctx context.Context, t *table) (err error) {
	if t.catalog, err = s.db.Table(ctx, t.name.schema, t.name.table); err != nil {
		return err
	}
	if t.exists() {
		t.name = name{t.catalog.Schema, t.catalog.Name}
	}
	driver := s.db.Driver
	t.quoted = driver.Quote(t.name.schema, t.name.table)
	t.alone = t.quoted
	t.forgetProgress = "DELETE FROM " + driver.Quote(t.name.schema, progressTable) + " WHERE target = " + driver.Literal(t.name.table)
	if !t.exists() {
		return nil
	}
	if t.catalog.View {
		return fault.New(fault.Destination, "%s is a view", t.name).Hint("name the table behind it with --map")
	}
	if t.bindings == nil {
		t.bindings, t.checkedKeys = map[*batchline.Shape]*binding{}, map[*batchline.Shape]bool{}
	}
	// Columns that are known stay, since bindings point to them.
	for _, described := range t.catalog.Columns {
		if t.column(described.Name) == nil {
			stamped := driver == sqldb.MySQL && !described.Nullable && strings.HasPrefix(described.Type, "timestamp")
			t.columns = append(t.columns, &column{
				name: described.Name, quoted: driver.Quote(described.Name), declared: described.Type, driver: driver,
				generated: described.Generated, fillsNull: stamped || described.Serial && driver != sqldb.Postgres,
			})
		}
	}
	return s.engine.inspect(ctx, t)
}

func (t *table) column(name string) *column {
	if i := slices.IndexFunc(t.columns, func(c *column) bool { return c.name == name }); i >= 0 {
		return t.columns[i]
	}
	return nil
}

// columnFor matches a column of the source in any letter case, unless another of its row has the better claim.
func (t *table) columnFor(wanted string, shape *batchline.Shape) *column {
	found := t.catalog.Column(wanted)
	if found == nil || found.Name != wanted && slices.ContainsFunc(shape.Columns, func(c batchline.Column) bool { return c.Name == found.Name }) {
		return nil
	}
	return t.column(found.Name)
}

func (s *session) bind(ctx context.Context, t *table, source codec.Source, shape *batchline.Shape) error {
	b := &binding{}
	for _, wanted := range shape.Columns {
		if t.columnFor(wanted.Name, shape) == nil {
			if err := s.supplyColumn(ctx, t, source, wanted, shape); err != nil {
				return err
			}
		}
		b.columns = append(b.columns, t.columnFor(wanted.Name, shape))
	}
	t.bindings[shape] = b
	return nil
}

// checkKey demands a unique index on the key, without which a change could neither find its row fast nor replace it.
func (t *table) checkKey(key *batchline.Shape) error {
	var names []string
	for _, c := range t.bindings[key].columns {
		names = append(names, c.name)
	}
	slices.Sort(names)
	columns := t.bindings[key].columns
	driver, indexed := columns[0].driver, false
	for _, index := range t.catalog.Indexes {
		if !index.Unique || !slices.Equal(slices.Sorted(slices.Values(index.Columns)), names) {
			continue
		}
		if indexed = true; slices.Contains(t.deferrable, index.Name) {
			return fault.New(fault.Destination, "the key of %s is deferrable, so it cannot tell a new row from one that is there", t.name).
				Hint("ALTER TABLE %s DROP CONSTRAINT %s, ADD UNIQUE (%s)", t.quoted, driver.Quote(index.Name), joined(columns, ", ", (*column).sql))
		}
	}
	if indexed {
		t.checkedKeys[key] = true
		return nil
	}
	on := t.quoted
	if driver == sqldb.SQLite {
		on = driver.Quote(t.name.table)
	}
	return fault.New(fault.Destination, "%s has no primary key or unique index on the source's key (%s)", t.name, strings.Join(names, ", ")).
		Hint("CREATE UNIQUE INDEX %s ON %s (%s)", driver.Quote(t.name.table+"_cdc_key"), on, joined(columns, ", ", (*column).sql))
}
