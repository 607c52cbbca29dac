package migration

import (
	"embed"
	"slices"
	"strings"

	"cdc/internal/dbtest"
)

//go:embed *.sql
var files embed.FS

// Case is a migration, with @ for the name of its table. What else it makes has a name that starts with @ too.
type Case struct {
	Name string
	// Before makes the tables, which are then filled and copied.
	Before []string
	// Steps run one after another. On PostgreSQL each is one transaction.
	Steps []string
	// CopiesNothing is set where the catalog proves that no stored value was touched.
	CopiesNothing bool
	// AllTablesOnly is set where PostgreSQL refuses it for a table that is published by name.
	AllTablesOnly bool
}

// Cases returns the migrations that an engine can run.
func Cases(engine dbtest.Engine) []Case {
	own := "mysql.sql"
	if engine != dbtest.MariaDB && engine != dbtest.MySQL {
		own = string(engine) + ".sql"
	}
	return slices.Concat(readCases("portable.sql"), readCases(own))
}

var shorthands = strings.NewReplacer(
	"\n  ", " ",
	"STANDARD", Standard,
	"PARTITIONED", "CREATE TABLE @ (id int PRIMARY KEY, a int) PARTITION BY RANGE (id); "+
		"CREATE TABLE @_1 PARTITION OF @ FOR VALUES FROM (0) TO (7); CREATE TABLE @_2 PARTITION OF @ FOR VALUES FROM (7) TO (MAXVALUE);",
)

// readCases parses a file in which "-- NAME" starts a case, "before: SQL" replaces the
// standard table, and every other line is a step. An indented line continues the one above.
func readCases(file string) (cases []Case) {
	content, err := files.ReadFile(file)
	if err != nil {
		panic(err) // the files are part of the program
	}
	for _, block := range strings.Split("\n"+shorthands.Replace(string(content)), "\n-- ")[1:] {
		lines := strings.Split(strings.TrimSpace(block), "\n")
		var c Case
		c.Name, c.CopiesNothing = strings.CutSuffix(lines[0], " (copies nothing)")
		c.Name, c.AllTablesOnly = strings.CutSuffix(c.Name, " (all tables)")
		for _, line := range lines[1:] {
			if statement, isBefore := strings.CutPrefix(line, "before: "); isBefore {
				c.Before = append(c.Before, statement)
			} else {
				c.Steps = append(c.Steps, line)
			}
		}
		if c.Before == nil {
			c.Before = []string{Standard}
		}
		cases = append(cases, c)
	}
	return cases
}

// Named puts a table's name into a statement of a Case.
func Named(statement, table string) string { return strings.ReplaceAll(statement, "@", table) }
