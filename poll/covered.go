package poll

import (
	"context"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// Covered says what a capture sends of each table, by the catalog as it is now. It only reads, and the capture may be running.
func Covered(ctx context.Context, c *capture.Capture, dsn sqldb.DSN) ([]capture.Covered, error) {
	session, err := scan.Connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	in := &invocation{settings: c.Config.Settings, before: c.Config.Settings, bound: true, given: func(string) bool { return false }}
	env, err := newEnvironment(ctx, session, c, in, func() bool { return true })
	if err != nil {
		return nil, err
	}
	known, err := reportedTables(c)
	if err != nil {
		return nil, err
	}
	found, err := env.finder.find(ctx, in.settings, known)
	if err != nil {
		return nil, err
	}
	choices := chooser{in, session.DB.Driver, env.advice}
	if err := excludeAsTheNextRunWill(c, choices, found, known); err != nil {
		return nil, err
	}
	var tables []capture.Covered
	for _, one := range found.looks {
		m, err := choices.choose(one, excludedOf(in.settings, one.table))
		tables = append(tables, coverage(one.table, m, fault.Join(err, one.refusal)))
	}
	for _, gone := range absences(found, in.settings.Schema, env.rules.many) {
		tables = append(tables, capture.Covered{Schema: gone.name.Schema, Table: gone.name.Table, LeftOut: gone.reason.Error()})
	}
	return tables, nil
}

// reportedTables names the tables of the last run. Their states are in the ledger, which a running capture keeps to itself.
func reportedTables(c *capture.Capture) (names []sqldb.Name, err error) {
	report, err := c.Report()
	if report.Poll != nil {
		for _, table := range report.Poll.Tables {
			names = append(names, sqldb.Name{Schema: table.Schema, Table: table.Table})
		}
	}
	return names, err
}

// excludeAsTheNextRunWill allows for an excluded column that was renamed since the capture last looked.
func excludeAsTheNextRunWill(c *capture.Capture, choices chooser, found findings, known []sqldb.Name) error {
	settings := &choices.in.settings
	if len(settings.ExcludeColumns) == 0 || len(found.looks) == 0 {
		return nil
	}
	blob, err := c.SourceState()
	if err != nil {
		return err
	}
	last, _, _ := decodeStored(blob) // without it nothing is guarded, and a name that is gone is refused
	if err := choices.resolveExclusions(found.looks, Options{}, last.Guarded != nil); err != nil {
		return err
	}
	for _, one := range found.looks {
		choices.refuseIfVanished(last.Guarded, one, Options{})
	}
	had := func(table sqldb.Name, _ string) bool { return slices.Contains(known, table) }
	for _, one := range findSuspects(*settings, last.Guarded, found.looks, had) {
		settings.ExcludeColumns = append(slices.Clone(settings.ExcludeColumns), exclusionName(*settings, one.table, one.column))
	}
	return nil
}

func coverage(table *sqldb.Table, m method, trouble error) capture.Covered {
	covered := capture.Covered{Schema: table.Schema, Table: table.Name}
	if trouble != nil {
		covered.LeftOut = trouble.Error()
		return covered
	}
	covered.Columns = slices.DeleteFunc(columnNames(table), func(name string) bool { return slices.Contains(m.excluded, name) })
	covered.Key, covered.Only, covered.SoftDelete, covered.IsDeleted = m.key, m.only, m.softDelete, marksDeleted
	return covered
}
