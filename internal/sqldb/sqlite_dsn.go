package sqldb

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"cdc/internal/console"
	"cdc/internal/fault"
)

// otherKind matches what is more likely meant for another system than for a new SQLite file: a scheme or a host and port,
// as in duckdb:x and db:5432/shop, or another format's extension.
var otherKind = regexp.MustCompile(`^[\w.+@-]+:|(?i:\.(duckdb|ddb|csv|tsv|json|jsonl|ndjson|parquet|xlsx|sql))$`)

// parse keeps only the path. An application's parameters, such as a journal mode, would write to a source.
func (sqliteEngine) parse(text string) (DSN, error) {
	path := text
	if prefix := sqlitePrefix.FindString(text); prefix != "" {
		escaped, _, _ := strings.Cut(text[len(prefix):], "?")
		path = strings.TrimPrefix(strings.Replace(escaped, "//localhost/", "/", 1), "//")
		if unescaped, err := url.PathUnescape(path); err == nil {
			path = unescaped
		}
	} else if _, err := os.Stat(path); err != nil {
		// What is no file may be a server's DSN with a slip in it, and later errors would show it as a path.
		if credentials.MatchString(text) {
			return DSN{}, withEveryForm(fault.New(fault.Usage, "cannot tell which kind of database the DSN is for"))
		}
		path, _, _ = strings.Cut(path, "?")
		if _, err := os.Stat(path); err != nil && otherKind.MatchString(path) {
			return DSN{}, withEveryForm(fault.New(fault.Usage, "the DSN is not for PostgreSQL, MySQL or SQLite; if it is a SQLite file's name, put file: before it"))
		}
	}
	if path == "" || path == ":memory:" || strings.Contains(path, "\x00") {
		return DSN{}, malformed(SQLite, "it names no file")
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return DSN{}, fault.New(fault.Usage, "cannot find %s: %w", path, err)
		}
		path = filepath.Join(home, rest)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return DSN{}, err
	}
	text = "file:" + (&url.URL{Path: path}).EscapedPath()
	return DSN{Driver: SQLite, usualSchema: "main", text: text, redacted: text, path: path}, nil
}

// Path is a SQLite database's file, as an absolute path.
func (d DSN) Path() string { return d.path }

// checkFile explains what SQLite would only call "unable to open database file".
func (d DSN) checkFile(mayCreate bool) error {
	list := "ls -l " + console.ShellWord(filepath.Dir(d.path))
	info, err := os.Stat(d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && mayCreate:
		if _, err := os.Stat(filepath.Dir(d.path)); err != nil {
			return fault.New(fault.Usage, "cannot create %s: its directory does not exist", d.path).Hint("mkdir -p %s", console.ShellWord(filepath.Dir(d.path)))
		}
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.Usage, "SQLite file %s does not exist", d.path).Hint("%s", list)
	case err != nil:
		return fault.New(fault.Usage, "cannot open the SQLite file: %w", err).Hint("%s", list)
	case !info.Mode().IsRegular():
		return fault.New(fault.Usage, "%s is not a file, so it is no SQLite database", d.path).Hint("ls -l %s", console.ShellWord(d.path))
	}
	return nil
}
