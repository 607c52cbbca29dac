package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"cdc/internal/binlog"
	"cdc/internal/console"
	"cdc/internal/setup"
	"cdc/internal/sqldb"
)

// binlogReport says whether MySQL or MariaDB is ready for listen.
type binlogReport struct {
	Version          string
	Ready            bool
	Hosted           bool
	RetentionSeconds *int64   // null if the log is kept for ever, or RDS does not tell this user
	Cascades         []string // the foreign keys whose changes the log leaves out
	Command          *string  // null unless ready, with a database in the DSN
}

type mysqlEngine struct{}

func (mysqlEngine) check(dsn sqldb.DSN, opts Options) error { return refuseSlots(dsn, opts) }

func (mysqlEngine) tableTitle(table tableReport) string { return table.Schema + "." + table.Name }

func (mysqlEngine) examine(ctx context.Context, found *inspection, db *sqldb.DB, _ Options) error {
	found.Hidden = append(found.Hidden, problem{Message: "MySQL lists only the tables on which this user has a privilege", Hints: []string{}})
	err := found.addBinlog(ctx, db)
	if sqldb.FromServer(err) {
		// What only speaks MySQL's protocol may refuse these questions, and its tables can still be polled.
		found.Hidden = append(found.Hidden, problem{Message: "the server does not tell of its binary log: " + err.Error(), Hints: []string{}})
		return nil
	}
	return err
}

func (found *inspection) addBinlog(ctx context.Context, db *sqldb.DB) error {
	server, err := binlog.ReadServer(ctx, db)
	if err != nil {
		return err
	}
	databases := found.schemas()
	problems, err := server.Problems(ctx, databases)
	if err != nil {
		return err
	}
	report := &binlogReport{Version: server.Version, Ready: len(problems) == 0, Hosted: server.Hosted}
	for _, one := range problems {
		found.Problems = append(found.Problems, problem{Message: "listen cannot work: " + one.Text, Hints: []string{one.Cure}})
	}
	retention, err := server.Retention(ctx)
	if err != nil {
		return err
	}
	if retention != nil {
		report.RetentionSeconds = new(int64(retention.Seconds()))
	}
	if server.Hosted && retention != nil && *retention == 0 {
		found.Problems = append(found.Problems, problem{
			Message: "RDS removes the binary log as soon as it can, so a capture that stops loses its place",
			Hints:   []string{"CALL mysql.rds_set_configuration('binlog retention hours', 168);"},
		})
	}
	if report.Cascades, err = found.unloggedCascades(ctx, server, databases); err != nil {
		return err
	}
	if report.Ready && found.Database != "" {
		report.Command = new(setup.Command("listen", db.DSN(), "-c", setup.CaptureName(found.Database)))
	}
	found.Binlog = report
	return nil
}

// schemas lists the DSN's database and those of the reported tables.
func (found *inspection) schemas() []string {
	names := []string{found.Database}
	for _, table := range found.Tables {
		names = append(names, table.Schema)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func (found *inspection) unloggedCascades(ctx context.Context, server *binlog.Server, databases []string) ([]string, error) {
	described := []string{}
	if server.LogsCascades || len(databases) == 0 {
		return described, nil
	}
	cascades, err := server.Cascades(ctx, databases)
	for _, cascade := range cascades {
		if slices.ContainsFunc(found.Tables, func(table tableReport) bool {
			return table.Schema == cascade.Table.Schema && table.Name == cascade.Table.Name
		}) {
			described = append(described, cascade.String())
		}
	}
	return described, err
}

func (mysqlEngine) printServer(page *console.Page, found *inspection) {
	log, database := found.Binlog, cmp.Or(found.Database, "(none in the DSN)")
	if log == nil {
		page.Heading("MySQL database " + database)
		return
	}
	page.Heading(fmt.Sprintf("MySQL %s, database %s", log.Version, database))
	kept := "the binary log is kept until someone purges it"
	switch {
	case log.RetentionSeconds != nil:
		kept = "the binary log is kept for " + page.Age(seconds(*log.RetentionSeconds)) + ", and a capture must not stop for longer"
	case log.Hosted:
		kept = "this user cannot see for how long RDS keeps the binary log"
	}
	if log.Ready {
		page.Prose(console.Good, "ready for listen: ", kept)
	} else {
		page.Prose(console.Bad, "not ready for listen: ", "cdc inspect --sql prints the settings and grants; poll needs none of them")
	}
	if len(log.Cascades) > 0 {
		page.Gap()
		page.Prose(console.Caution, "cascades: ", "the log leaves out the rows that these foreign keys change; sync and --mirror make up for it")
	}
	for _, cascade := range log.Cascades {
		page.Line(console.Plain, "  "+cascade)
	}
	if log.Command != nil {
		printCommands(page, "To stream the database:", []string{*log.Command})
	}
}
