package status

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// script is set-up SQL. The commands to run after it and the SQL that undoes it are comments, which sed can pick out.
type script struct {
	lines    []string
	commands []string
	undoing  []string // in the order of the statements that they undo
}

func printSetup(ctx context.Context, out io.Writer, db *sqldb.DB, dsn sqldb.DSN, tables []*sqldb.Table, opts InspectOptions) error {
	var setup script
	var err error
	if opts.Cursor != "" {
		err = setup.forPoll(ctx, db, dsn, tables, opts.Cursor)
	} else {
		err = setup.forListen(ctx, dsn, tables, opts.Slot, opts.Publication)
	}
	if err != nil {
		return err
	}
	lines := setup.finish(dsn.Driver)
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

var clients = map[sqldb.Driver]string{sqldb.Postgres: "psql", sqldb.MySQL: "mariadb", sqldb.SQLite: "sqlite3"}

func (s *script) finish(driver sqldb.Driver) []string {
	s.note("Then capture:")
	for _, line := range s.commands {
		s.lines = append(s.lines, "-- run: "+line)
	}
	if len(s.undoing) > 0 {
		s.note("Keep this file. To undo it: sed -n 's/^-- undo: //p' FILE | %s ...", clients[driver])
	}
	for _, statement := range slices.Backward(s.undoing) {
		for line := range strings.SplitSeq(statement, "\n") {
			s.lines = append(s.lines, "-- undo: "+line)
		}
	}
	return s.lines
}

// quoteName is Driver.Quote, but spells control characters as escapes on PostgreSQL, the only engine that has them.
func quoteName(driver sqldb.Driver, parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		if quoted[i] = driver.Quote(part); driver != sqldb.Postgres || console.Printable(part) == part {
			continue
		}
		var escaped strings.Builder
		for _, char := range quoted[i] {
			if unicode.IsGraphic(char) && char != '\\' {
				escaped.WriteRune(char)
			} else {
				fmt.Fprintf(&escaped, `\+%06X`, char)
			}
		}
		quoted[i] = "U&" + escaped.String()
	}
	return strings.Join(quoted, ".")
}
