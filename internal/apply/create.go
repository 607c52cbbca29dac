package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/batchline"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// supplyTable makes a missing table for the row that e leaves.
func (s *session) supplyTable(ctx context.Context, t *table, e *batchline.Event) error {
	var key []batchline.Column
	if e.Key().Exists() {
		key = e.Key().Shape.Columns
	}
	var definitions []string
	for _, c := range e.After.Shape.Columns {
		keyColumns := 0
		if slices.Contains(key, c) {
			keyColumns = len(key)
		}
		columnType, err := s.engine.columnType(ctx, e.Table.Source, c.TypeID, keyColumns)
		if err != nil {
			return err
		}
		definitions = append(definitions, s.db.Driver.Quote(c.Name)+" "+columnType)
	}
	if key != nil {
		definitions = append(definitions, "PRIMARY KEY ("+joined(key, ", ", func(c batchline.Column) string { return s.db.Driver.Quote(c.Name) })+")")
	}
	created, err := s.createTable(ctx, t.name, strings.Join(definitions, ", "))
	if err != nil {
		return fmt.Errorf("cannot create %s: %w", t.name, err)
	}
	if created {
		console.Info(fmt.Sprintf("created %s", t.name))
	}
	if err := s.describe(ctx, t); err != nil || t.exists() {
		return err
	}
	return fault.New(fault.Destination, "%s was created, but the catalog shows it under another name", t.name).Hint("give that name with --map")
}

// createTable counts it as success if another process has just made the table.
func (s *session) createTable(ctx context.Context, n name, definitions string) (created bool, err error) {
	if s.create && s.db.Driver != sqldb.SQLite {
		if err := s.ensureSchema(ctx, n.schema); err != nil {
			return false, err
		}
	}
	if err = s.exec(ctx, "CREATE TABLE "+s.db.Driver.Quote(n.schema, n.table)+" ("+definitions+")"+s.tableOptions); err == nil {
		return true, nil
	}
	if found, _ := s.db.Table(ctx, n.schema, n.table); found != nil {
		return false, nil
	}
	return false, err
}

// ensureSchema looks first, because IF NOT EXISTS still needs the privilege to create one.
func (s *session) ensureSchema(ctx context.Context, schema string) error {
	var count int
	err := s.conn.QueryRowContext(ctx, "SELECT count(*) FROM information_schema.schemata WHERE schema_name = "+s.db.Driver.Placeholder(1), schema).Scan(&count)
	if err != nil || count > 0 {
		return err
	}
	return s.exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+s.db.Driver.Quote(schema))
}

func (s *session) supplyColumn(ctx context.Context, t *table, source codec.Source, wanted batchline.Column, shape *batchline.Shape) error {
	columnType, err := s.engine.columnType(ctx, source, wanted.TypeID, 0)
	if err != nil {
		return err
	}
	add := "ALTER TABLE " + t.quoted + " ADD COLUMN " + s.db.Driver.Quote(wanted.Name) + " " + columnType
	missing := fault.New(fault.Destination, "%s has no column %s", t.name, wanted.Name)
	if !s.create {
		return missing.Hint("add --create, or run: %s", add)
	}
	addErr := s.exec(ctx, add)
	if err := s.describe(ctx, t); err != nil {
		return err
	}
	switch {
	case t.columnFor(wanted.Name, shape) != nil:
		if addErr == nil {
			console.Note(fmt.Sprintf("added the column %s to %s; it is null in the rows that were there", wanted.Name, t.name))
		}
		return nil
	case addErr != nil:
		return fmt.Errorf("cannot add the column %s to %s: %w", wanted.Name, t.name, addErr)
	}
	return missing
}
