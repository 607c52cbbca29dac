package poll

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// errAltered says that a table is no longer as the last look found it.
var errAltered = errors.New("the table was altered")

// look is what one reading of the catalog says of a table.
type look struct {
	table      *sqldb.Table
	evidence   *catalog.Table // nil where the engine shows no more than the table has
	evidenceOf string         // the version for which the evidence was stored; empty if it is not from a state
	refusal    error          // why the table must not be read
	facts
}

// facts are what PostgreSQL tells of a table beside its columns.
type facts struct {
	storage  string // changes when the server gives the table a new file
	filtered bool   // row-level security may hide rows from this user
	hasHeirs bool   // other tables inherit from it; partitions do not count
	foreign  bool
	version  string // changes with any migration of the table; empty if nothing so simple does
}

func nameOf(table *sqldb.Table) sqldb.Name {
	return sqldb.Name{Schema: table.Schema, Table: table.Name}
}

func byNames(tables []*sqldb.Table) map[string]*sqldb.Table {
	found := make(map[string]*sqldb.Table, len(tables))
	for _, table := range tables {
		found[nameOf(table).String()] = table
	}
	return found
}

// identity outlasts a rename. It is empty where the engine has none.
func (l *look) identity() string {
	if l.evidence == nil {
		return ""
	}
	return l.evidence.Description.Identity
}

// columnIdentity is that of the table's ith column; zero where the engine has none.
func (l *look) columnIdentity(i int) int {
	if l.evidence == nil {
		return 0
	}
	return l.evidence.Description.Columns[i].Identity
}

func (l *look) sameAs(other *look) bool {
	return other != nil && isAlike(l.table, other.table) && l.facts == other.facts && (l.refusal == nil) == (other.refusal == nil) &&
		(l.evidence == other.evidence || reflect.DeepEqual(l.evidence, other.evidence))
}

func isAlike(a, b *sqldb.Table) bool {
	sameIndex := func(a, b sqldb.Index) bool { return a.Unique == b.Unique && slices.Equal(a.Columns, b.Columns) }
	return nameOf(a) == nameOf(b) && slices.Equal(a.Columns, b.Columns) && slices.Equal(a.Key, b.Key) && slices.EqualFunc(a.Indexes, b.Indexes, sameIndex)
}

// finder reads the catalog for the tables that the settings name.
type finder struct {
	session *scan.Session
	engine  engine
	last    map[string]*sqldb.Table

	// stored has states whose evidence may stand for a new reading, which costs a short run more than all its other statements.
	stored map[sqldb.Name]*state
}

// findings are one reading of the catalog.
type findings struct {
	looks      []*look
	missing    []string     // listed tables that do not exist, as the settings spell them
	unreadable []sqldb.Name // tables that exist and cannot be described
	hidden     []sqldb.Name // tables that the capture knows, and that this user may no longer see
}

// fewTables is how many are looked up one by one. For more, the whole catalog is cheaper.
const fewTables = 8

// appliersTable names the tables in which cdc apply keeps its place and its unfinished copies. In a source that is itself a copy, they are not the user's.
var appliersTable = regexp.MustCompile(`^cdc_(progress|copy_[0-9a-f]{16})$`)

// find reads the catalog until two readings agree: each takes several queries, and a migration can commit between them.
// known are the tables that the capture has followed.
func (f *finder) find(ctx context.Context, settings capture.Settings, known []sqldb.Name) (found findings, err error) {
	const tries = 20
	err = f.session.Watch(ctx, func(ctx context.Context) error {
		for range tries {
			if found, err = f.readOnce(ctx, settings); !errors.Is(err, errAltered) {
				return err
			}
		}
		return fault.Transient("the tables are altered faster than the catalog can be read")
	})
	for _, name := range known {
		isMeant := settings.AllTables || slices.Contains(settings.Tables, name.String())
		if err != nil || !isMeant || name.Table == "" || f.last[name.String()] != nil {
			continue
		}
		var hidden bool
		if hidden, err = f.engine.hides(ctx, name); hidden {
			found.hidden = append(found.hidden, name)
			found.missing = slices.DeleteFunc(found.missing, func(missing string) bool { return missing == name.String() })
		}
	}
	return found, err
}

func (f *finder) readOnce(ctx context.Context, settings capture.Settings) (found findings, err error) {
	var tables []*sqldb.Table
	switch {
	case settings.AllTables:
		tables, found.unreadable, err = f.allTables(ctx, settings.Schema)
	case namesMany(settings):
		tables, found.missing, err = f.listedTables(ctx, settings.Tables)
	default:
		var only *sqldb.Table
		if only, err = f.session.DB.Table(ctx, settings.Schema, settings.Table); only != nil {
			tables = []*sqldb.Table{only}
		} else {
			found.missing = []string{settings.Table}
		}
	}
	if err != nil {
		return found, err
	}
	last := f.last
	f.last = byNames(tables)
	for name, table := range f.last {
		if last[name] == nil || !isAlike(table, last[name]) {
			return found, errAltered
		}
	}
	for _, table := range tables {
		one := &look{table: table}
		if known := f.stored[nameOf(table)]; known != nil && known.Version != "" {
			one.evidence, one.evidenceOf = known.Look, known.Version
		}
		found.looks = append(found.looks, one)
	}
	return found, f.engine.examine(ctx, found.looks)
}

func (f *finder) allTables(ctx context.Context, schema string) ([]*sqldb.Table, []sqldb.Name, error) {
	database := f.session.Identity.Database
	if database == "" && schema == "" {
		return nil, nil, fault.New(fault.Usage, "the DSN names no database whose tables to take").Hint("end the DSN with /DATABASE, or give --schema DATABASE")
	}
	tables, unreadable, err := f.engine.allTables(ctx)
	isOutside := func(name sqldb.Name) bool {
		return appliersTable.MatchString(name.Table) || schema != "" && sqldb.MatchTables(schema, []sqldb.Name{{Table: name.Schema}}) == nil
	}
	return slices.DeleteFunc(tables, func(table *sqldb.Table) bool { return isOutside(nameOf(table)) }), slices.DeleteFunc(unreadable, isOutside), err
}

func (f *finder) listedTables(ctx context.Context, names []string) (tables []*sqldb.Table, missing []string, err error) {
	var all []*sqldb.Table
	if len(names) > fewTables {
		if all, err = f.session.DB.Tables(ctx); err != nil {
			return nil, nil, err
		}
	}
	known := byNames(all)
	for _, name := range names {
		table := known[name]
		// Any of the dots may be the one after the schema.
		for i := range name {
			if table == nil && err == nil && name[i] == '.' {
				table, err = f.session.DB.Table(ctx, name[:i], name[i+1:])
			}
		}
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("describing table %s: %w", name, err)
		case table == nil:
			missing = append(missing, name)
		default:
			tables = append(tables, table)
		}
	}
	return tables, missing, nil
}

// describeAgain returns errAltered unless the table still has the columns of this look.
func (f *finder) describeAgain(ctx context.Context, last *look) error {
	return f.session.Watch(ctx, func(ctx context.Context) error {
		table, err := f.session.DB.Table(ctx, last.table.Schema, last.table.Name)
		if err == nil && (table == nil || !slices.Equal(table.Columns, last.table.Columns)) {
			return errAltered
		}
		return err
	})
}

// confirm returns errAltered unless all is still as in this look. It costs more than describeAgain.
func (f *finder) confirm(ctx context.Context, last *look) error {
	if err := f.describeAgain(ctx, last); err != nil {
		return err
	}
	return f.session.Watch(ctx, func(ctx context.Context) error {
		now := &look{table: last.table}
		if err := f.engine.examineAgain(ctx, now); err != nil {
			return err
		}
		if now.facts != last.facts || now.refusal != nil {
			return errAltered
		}
		return nil
	})
}
