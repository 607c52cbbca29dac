package setup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// script is set-up SQL. The commands to run after it and the SQL that undoes it are comments, which sed can pick out.
type script struct {
	lines    []string
	commands []string
	undoing  []string // in the order of the statements that they undo
}

// dialect is what a script needs to know of an engine.
type dialect interface {
	client() string // the program that runs a script
	quoteTable(table *sqldb.Table) string
	quoteName(name string) string
	// stampsItself reports whether a column can be declared to move with every write. Such an engine gets no counters.
	stampsItself() bool
	writeCursor(ctx context.Context, s *script, db *sqldb.DB, plan cursorPlan) error
	// writeLog sets the server up for listen.
	writeLog(ctx context.Context, s *script, db *sqldb.DB, tables []*sqldb.Table, options ScriptOptions) error
	writeGrants(ctx context.Context, s *script, db *sqldb.DB, tables []*sqldb.Table) error
}

var dialects = map[sqldb.Driver]dialect{sqldb.Postgres: postgresDialect{}, sqldb.MySQL: mysqlDialect{}, sqldb.SQLite: sqliteDialect{}}

// ScriptOptions say what a script sets the tables up for: poll if there is a Cursor, and else listen.
type ScriptOptions struct {
	Cursor            string
	Slot, Publication string
}

// WriteScript prints the SQL that the database still lacks, and runs none of it.
func WriteScript(ctx context.Context, out io.Writer, db *sqldb.DB, tables []*sqldb.Table, options ScriptOptions) error {
	var s script
	var err error
	if options.Cursor != "" {
		err = s.forPoll(ctx, db, tables, options.Cursor)
	} else {
		err = dialects[db.Driver].writeLog(ctx, &s, db, tables, options)
	}
	if err != nil {
		return err
	}
	return printScript(out, s.finish(dialects[db.Driver].client()))
}

func printScript(out io.Writer, lines []string) error {
	page := console.NewPage(out)
	if !page.OnTerminal() {
		_, err := io.WriteString(out, strings.Join(lines, "\n")+"\n")
		return err
	}
	if slices.ContainsFunc(lines, func(line string) bool { return console.Printable(line) != line }) {
		console.Warn("a name holds control characters, which a terminal shows escaped", "redirect the output to a file to get SQL that runs")
	}
	for _, line := range lines {
		if strings.HasPrefix(line, "--") {
			page.Line(console.Faint, line)
		} else {
			page.Line(console.Plain, line)
		}
	}
	return page.Flush()
}

// note starts a paragraph with a comment. No name in it can end the comment.
func (s *script) note(format string, args ...any) {
	if len(s.lines) > 0 {
		s.lines = append(s.lines, "")
	}
	line := "--"
	for word := range strings.FieldsSeq(console.Printable(fmt.Sprintf(format, args...))) {
		if len(line)+1+len(word) > 80 && line != "--" {
			s.lines, line = append(s.lines, line), "--"
		}
		line += " " + word
	}
	s.lines = append(s.lines, line)
}

func (s *script) do(format string, args ...any) {
	s.lines = append(s.lines, strings.Split(fmt.Sprintf(format, args...), "\n")...)
}

func (s *script) undo(format string, args ...any) {
	s.undoing = append(s.undoing, fmt.Sprintf(format, args...))
}

func (s *script) finish(client string) []string {
	s.note("Then capture:")
	for _, line := range s.commands {
		s.lines = append(s.lines, "-- run: "+line)
	}
	if len(s.undoing) > 0 {
		s.note("Keep this file. To undo it: sed -n 's/^-- undo: //p' FILE | %s ...", client)
	}
	for _, statement := range slices.Backward(s.undoing) {
		for line := range strings.SplitSeq(statement, "\n") {
			s.lines = append(s.lines, "-- undo: "+line)
		}
	}
	return s.lines
}
