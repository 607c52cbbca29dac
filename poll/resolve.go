package poll

import (
	"context"
	"errors"
	"slices"
	"strings"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// noCursor is the value of --cursor that leaves everything to --reconcile.
const noCursor = "none"

// describe reads the catalog, checks the settings against it, and respells their names as the source does.
func (p *poller) describe(ctx context.Context) (found *shape, err error) {
	err = p.watch(ctx, func(ctx context.Context) error {
		table, err := p.findTable(ctx)
		if err != nil {
			return err
		}
		p.settings.Schema, p.settings.Table = table.Schema, table.Name
		if err := fault.Join(p.resolveKey(table), p.resolveCursor(table), p.resolveOthers(table)); err != nil {
			return err
		}
		cursor := p.settings.Cursor
		if cursor == noCursor {
			cursor = ""
		}
		found = newShape(p.db.Driver, table, p.settings.Key, cursor, p.settings.SoftDelete, p.settings.ExcludeColumns)
		return p.engine.refine(ctx, p.session, found)
	})
	if errors.Is(err, errAgain) {
		return p.describe(ctx)
	}
	return found, err
}

// readTable reads the catalog until two readings agree: each takes several queries, and a migration can commit between them.
func (p *poller) readTable(ctx context.Context, schema, name string) (*sqldb.Table, error) {
	var last *sqldb.Table
	if p.shape != nil {
		last = p.shape.described
	}
	for {
		table, err := p.db.Table(ctx, schema, name)
		if err != nil || isAlike(table, last) {
			return table, err
		}
		last = table
	}
}

func isAlike(a, b *sqldb.Table) bool {
	return a == b || a != nil && b != nil && slices.Equal(a.Columns, b.Columns) && slices.Equal(a.Key, b.Key)
}

// findTable takes the name as it is, then as schema.name, and then in any letter case.
func (p *poller) findTable(ctx context.Context) (*sqldb.Table, error) {
	schema, name := p.settings.Schema, p.settings.Table
	table, err := p.readTable(ctx, schema, name)
	if table != nil || err != nil {
		return table, err
	}
	if bound := p.recorder.Config; bound.Bound && bound.Settings.Schema == schema && bound.Settings.Table == name {
		return nil, fault.New(fault.Usage, "table %s no longer exists in %s: it was dropped or renamed, or this user may no longer read it", name, schema).
			Hint("%s", p.inspectCommand()).Hint("to poll it under another name: %s --accept-gap", p.recorder.Command("reset"))
	}
	if before, after, found := strings.Cut(name, "."); found && (!p.recorder.Given("schema") || before == schema) {
		schema, name = before, after
	}
	schema, name = unquoted(schema), unquoted(name)
	if table, err = p.readTable(ctx, schema, name); table != nil || err != nil {
		return table, err
	}
	if p.db.Driver == sqldb.MySQL && schema == "" && p.identity.Database == "" {
		return nil, fault.New(fault.Usage, "the DSN names no database to look for table %s in", name).Hint("end the DSN with /DATABASE, or give --schema DATABASE")
	}
	tables, err := p.db.Tables(ctx)
	if err != nil {
		return nil, err
	}
	tables = slices.DeleteFunc(tables, func(t *sqldb.Table) bool {
		return !strings.EqualFold(t.Name, name) || schema != "" && !strings.EqualFold(t.Schema, schema)
	})
	if len(tables) == 1 && schema != "" {
		return tables[0], nil
	}
	if len(tables) == 1 {
		if table, err = p.db.Table(ctx, "", tables[0].Name); table != nil || err != nil {
			return table, err
		}
	}
	missing := fault.New(fault.Usage, "table %s does not exist in %s, or this user may not see it", p.settings.Table, p.identity.Database)
	for _, alike := range tables {
		missing = missing.Hint("did you mean --schema %s --table %s", console.ShellWord(alike.Schema), console.ShellWord(alike.Name))
	}
	return nil, missing.Hint("%s", p.inspectCommand())
}

func unquoted(name string) string { return strings.Trim(strings.TrimSpace(name), "\"`") }

func (p *poller) inspectCommand() string {
	return "to list the tables: cdc inspect --dsn " + console.ShellWord(p.dsn.Redacted())
}

// pollCommand is this run's command, with one flag given anew.
func (p *poller) pollCommand(flag, value string) string {
	command := "cdc poll" + p.recorder.DirFlag()
	if p.recorder.Exists() || p.recorder.Name != p.settings.Table {
		command += " -c " + p.recorder.Name
	}
	add := func(flag, value string) { command += " --" + flag + " " + console.ShellWord(value) }
	if !p.recorder.Exists() {
		add("dsn", p.dsn.Redacted())
		for _, given := range [][2]string{
			{"schema", p.settings.Schema}, {"table", p.settings.Table}, {"cursor", p.settings.Cursor}, {"key", strings.Join(p.settings.Key, ",")},
			{"soft-delete", p.settings.SoftDelete}, {"exclude-column", strings.Join(p.settings.ExcludeColumns, ",")},
		} {
			if given[0] == "schema" && p.db.Driver != sqldb.SQLite || given[0] != flag && given[1] != "" && p.recorder.Given(given[0]) {
				add(given[0], given[1])
			}
		}
	}
	add(flag, value)
	return command
}

// column finds the column that a flag names.
func (p *poller) column(table *sqldb.Table, flag, name string) (*sqldb.Column, *fault.Error) {
	for _, spelling := range []string{name, unquoted(name), strings.TrimPrefix(name, table.Name+".")} {
		if column := table.Column(spelling); column != nil {
			return column, nil
		}
	}
	bound := p.recorder.Config.Settings
	if p.recorder.Config.Bound && slices.Contains(slices.Concat(bound.Key, []string{bound.Cursor, bound.SoftDelete}), name) {
		return nil, fault.New(fault.Usage, "column %s, which is this capture's --%s, is gone from table %s", name, flag, table.Name).
			Hint("to choose another: %s --accept-gap, then %s", p.recorder.Command("reset"), p.pollCommand(flag, "COLUMN"))
	}
	names := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		names[i] = column.Name
	}
	return nil, fault.New(fault.Usage, "table %s has no column %s for --%s", table.Name, name, flag).Hint("its columns are %s", strings.Join(names, ", "))
}

func (p *poller) resolveKey(table *sqldb.Table) error {
	// After a reset, a remembered key that is no longer unique gives way to the primary key.
	stale := !p.recorder.Config.Bound && !p.recorder.Given("key") && table.Key != nil && !isUnique(table, p.settings.Key...)
	if len(p.settings.Key) == 0 || stale {
		p.settings.Key = table.Key
	}
	if len(p.settings.Key) == 0 {
		columns := "COLUMN"
		if i := slices.IndexFunc(table.Indexes, func(index sqldb.Index) bool { return index.Unique }); i >= 0 {
			columns = strings.Join(table.Indexes[i].Columns, ",")
		} else if id := table.Column("id"); id != nil {
			columns = id.Name
		}
		return fault.New(fault.Usage, "table %s has no primary key; sqlpoll needs one to page through rows", table.Name).
			Hint("name columns that are unique and never null: %s", p.pollCommand("key", columns))
	}
	var key []string
	for _, name := range p.settings.Key {
		column, err := p.column(table, "key", name)
		if err != nil {
			return err
		}
		if !slices.Contains(key, column.Name) {
			key = append(key, column.Name)
		}
	}
	p.settings.Key = key
	return nil
}

func (p *poller) resolveCursor(table *sqldb.Table) error {
	if strings.EqualFold(p.settings.Cursor, noCursor) {
		if p.settings.Cursor = noCursor; p.settings.Reconcile == nil {
			return fault.New(fault.Usage, "--cursor none finds changes only by comparing the whole table, so it needs --reconcile").Hint("%s", p.pollCommand("reconcile", "5m"))
		}
		return nil
	}
	if p.settings.Cursor == "" {
		return p.suggestCursors(table, fault.New(fault.Usage, "--cursor is required: a column of %s that grows with every write", table.Name))
	}
	column, err := p.column(table, "cursor", p.settings.Cursor)
	if err != nil {
		return p.suggestCursors(table, err)
	}
	if !p.db.Driver.CanBeCursor(column) {
		return p.suggestCursors(table, fault.New(fault.Usage, "column %s is of type %s, which cannot be ordered as a cursor: that takes a time or a number", column.Name, column.Type))
	}
	p.settings.Cursor = column.Name
	return nil
}

func (p *poller) suggestCursors(table *sqldb.Table, err *fault.Error) error {
	var names []string
	for _, column := range p.db.Driver.Cursors(table) {
		names = append(names, column.Name)
	}
	if names != nil {
		err = err.Hint("candidates, best first: %s", strings.Join(names, ", "))
	}
	switch {
	case p.recorder.Config.Bound:
		return err
	case names == nil:
		return err.Hint("no column looks like one; to compare the whole table instead: %s --reconcile 5m", p.pollCommand("cursor", noCursor))
	}
	return err.Hint("%s", p.pollCommand("cursor", names[0]))
}

func (p *poller) resolveOthers(table *sqldb.Table) error {
	if p.settings.SoftDelete != "" {
		column, err := p.column(table, "soft-delete", p.settings.SoftDelete)
		if err != nil {
			return err
		}
		if p.settings.SoftDelete = column.Name; strings.EqualFold(column.Name, p.settings.Cursor) || slices.Contains(p.settings.Key, column.Name) {
			return fault.New(fault.Usage, "--soft-delete %s names the cursor or a key column, so every row would be a delete", column.Name).Hint("name a flag, or a time that is null for a live row")
		}
	}
	var excluded []string
	for _, name := range p.settings.ExcludeColumns {
		column, err := p.column(table, "exclude-column", name)
		switch {
		case err != nil && slices.Contains(p.recorder.Config.Settings.ExcludeColumns, name):
			// It may have been renamed, and would then be sent under its new name.
			return err.Hint("if it was renamed or dropped, say what to exclude now: %s", p.pollCommand("exclude-column", ""))
		case err != nil:
			return err
		case column.Name == p.settings.Cursor || column.Name == p.settings.SoftDelete || slices.Contains(p.settings.Key, column.Name):
			return fault.New(fault.Usage, "--exclude-column %s names the key, the cursor or the soft-delete column, which polling must read", column.Name).Hint("leave that flag out")
		}
		excluded = append(excluded, column.Name)
	}
	p.settings.ExcludeColumns = excluded
	return nil
}
