package postgres

import (
	"context"

	"cdc/internal/capture"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
	"cdc/listen/internal/txn"
)

// Covered lists what a capture sends of each table, as the catalog has it now.
func Covered(ctx context.Context, owner *capture.Capture, dsn sqldb.DSN) ([]capture.Covered, error) {
	state, err := storedState(owner)
	if err != nil {
		return nil, err
	}
	session, err := pg.Connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	defer session.End()
	settings := owner.Config.Settings
	server, _, err := session.ReadState(ctx, settings.Slot)
	if err != nil {
		return nil, err
	}
	made, err := new(surveyor).survey(ctx, session, server, settings)
	if err != nil {
		return nil, err
	}
	if made == nil {
		return nil, pg.MissingPublication(settings.Publication)
	}
	filter, err := newFilter(owner, settings, state, made)
	if err != nil {
		return nil, err
	}

	var all []capture.Covered
	for _, table := range made.tables {
		if filter.Passes(table.candidate()) {
			covered, err := cover(ctx, session, table, txn.NewView(table.id(), table.sent, filter))
			if err != nil {
				return nil, err
			}
			all = append(all, covered)
		}
	}
	return append(all, leftOut(owner, made, filter)...), nil
}

func storedState(owner *capture.Capture) (*txn.State, error) {
	stored, err := owner.SourceState()
	if err != nil || stored == nil {
		return txn.NewState(""), err
	}
	return txn.DecodeState(stored)
}

func cover(ctx context.Context, session *pg.Session, table *surveyed, view *txn.View) (capture.Covered, error) {
	covered := capture.Covered{Schema: view.Look.Name.Schema, Table: view.Look.Name.Name, Key: view.Shape().Key, Only: !view.Look.Partitioned}
	for _, column := range view.Look.Description.Columns {
		covered.Columns = append(covered.Columns, column.Name)
	}
	if table.published.FilterEntry == 0 {
		return covered, nil
	}
	return covered, pg.Ask(ctx, func(ctx context.Context) error {
		return session.QueryRow(ctx, "SELECT "+rowFilterOf(table.published)).Scan(&covered.Filter)
	})
}

// leftOut lists the tables that the capture is meant to have, and the publication does not send.
func leftOut(owner *capture.Capture, made *survey, filter *txn.Filter) (tables []capture.Covered) {
	named := map[sqldb.Name]bool{}
	add := func(schema, table, reason string) {
		if name := (sqldb.Name{Schema: schema, Table: table}); !named[name] {
			named[name] = true
			tables = append(tables, capture.Covered{Schema: schema, Table: table, LeftOut: reason})
		}
	}
	report, _ := owner.Report() // without one there is nothing to add
	for _, skipped := range report.Skipped {
		add(skipped.Schema, skipped.Table, skipped.Reason)
	}
	for _, orphan := range made.publication.Orphans {
		if parent := made.byOID[orphan.Parent]; parent != nil && filter.Passes(parent.candidate()) {
			add(orphan.Name.Schema, orphan.Name.Name, "publication "+made.name+" sends its parent, but not it")
		}
	}
	var listed []txn.Candidate
	for _, table := range made.tables {
		listed = append(listed, table.candidate())
	}
	for _, name := range filter.Unmatched(listed) {
		add(name.Schema, name.Table, "--table names it, and publication "+made.name+" sends no table of that name")
	}
	return tables
}
