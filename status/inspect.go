package status

import (
	"context"
	"io"
	"strings"

	"github.com/goccy/go-json"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// InspectOptions say which database Inspect looks at, and what it prints.
type InspectOptions struct {
	DSN, Driver string
	Format      string   // text or json
	Tables      []string // only these; each is name or schema.name
	Schema      string   // only tables in this schema

	SQL               bool   // print set-up SQL for Tables in place of the report
	Slot, Publication string // with SQL, set these up for listen; without it, report only on these
	Cursor            string // with SQL, set this column up for poll
}

// inspection is what a database offers. Its JSON form is described in docs/inspect.md.
type inspection struct {
	SourceType   string
	SourceID     string `json:"SourceId"`
	Database     string
	Problems     []problem
	Hidden       []problem // what this role cannot see
	Server       *serverReport
	Slots        []slotReport
	Publications []publicationReport
	Tables       []tableReport
}

// problem is something wrong, and the ways to mend it.
type problem struct {
	Message string
	Hints   []string
}

func problemOf(err error) problem {
	return problem{Message: err.Error(), Hints: fault.HintsOf(err)}
}

// Inspect reports on a database, or prints the SQL that sets it up for capture. It changes nothing there.
func Inspect(ctx context.Context, out io.Writer, opts InspectOptions) error {
	if err := opts.check(); err != nil {
		return err
	}
	dsn, err := sqldb.ParseDSN(opts.Driver, opts.DSN)
	if err != nil {
		return err
	}
	if dsn.Driver != sqldb.Postgres && opts.Slot+opts.Publication != "" {
		return fault.New(fault.Usage, "only PostgreSQL has slots and publications; a %s table is polled", dsn.Driver).
			Hint("%s", command("inspect", dsn, "--sql", "--table", firstOr(opts.Tables, "TABLE"), "--cursor", "updated_at"))
	}
	db, err := dsn.OpenSource(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	tables, err := chooseTables(ctx, db, dsn, opts)
	if err != nil {
		return err
	}
	if opts.SQL {
		return printSetup(ctx, out, db, dsn, tables, opts)
	}

	source, err := db.Identity(ctx)
	if err != nil {
		return err
	}
	found := inspection{
		SourceType: source.Type, SourceID: source.ID, Database: source.Database, Tables: reportTables(dsn, tables),
		Problems: []problem{}, Hidden: []problem{}, Slots: []slotReport{}, Publications: []publicationReport{},
	}
	switch dsn.Driver {
	case sqldb.Postgres:
		err = found.addPostgres(ctx, dsn, opts)
	case sqldb.MySQL:
		found.Hidden = append(found.Hidden, problem{Message: "MySQL lists only the tables on which this user has a privilege", Hints: []string{}})
	}
	if err != nil {
		return err
	}
	if opts.Format == "json" {
		return writeJSON(out, found)
	}
	page := console.NewPage(out)
	found.print(page, dsn)
	return page.Flush()
}

func (o InspectOptions) check() error {
	usage := func(message string) error {
		return fault.New(fault.Usage, "%s", message).
			Hint("for listen: cdc inspect --sql --table orders --slot shop --publication shop").
			Hint("for poll: cdc inspect --sql --table orders --cursor updated_at")
	}
	streams := o.Slot+o.Publication != ""
	switch {
	case !o.SQL && o.Cursor != "":
		return usage("--cursor needs --sql")
	case !o.SQL:
		return nil
	case o.Format == "json":
		return usage("--sql prints SQL, and cannot print it as JSON")
	case len(o.Tables) == 0:
		return usage("--sql needs at least one --table")
	case streams == (o.Cursor != ""):
		return usage("--sql needs either --slot and --publication, or --cursor")
	case streams && (o.Slot == "" || o.Publication == ""):
		return usage("--sql needs both --slot and --publication")
	}
	return nil
}

// command is a cdc command on the source, ready to paste.
func command(name string, dsn sqldb.DSN, args ...string) string {
	words := []string{"cdc", name}
	for _, arg := range append([]string{"--dsn", dsn.Redacted()}, args...) {
		words = append(words, shellWord(arg))
	}
	return strings.Join(words, " ")
}

// shellWord also spells control characters in a form that is safe to show and still means them when pasted.
func shellWord(text string) string {
	if console.Printable(text) == text {
		return console.ShellWord(text)
	}
	return "$'" + console.Printable(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text)) + "'"
}

func firstOr(values []string, otherwise string) string {
	if len(values) == 0 {
		return otherwise
	}
	return values[0]
}

func writeJSON[T any](out io.Writer, value T) error {
	line, err := json.MarshalWithOption(value, json.DisableHTMLEscape())
	if err != nil {
		return err
	}
	_, err = out.Write(append(line, '\n'))
	return err
}

// nullable turns a zero value into JSON's null.
func nullable[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
