package setup

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// Command is a cdc command on the source, ready to paste.
func Command(name string, dsn sqldb.DSN, args ...string) string {
	words := []string{"cdc", name}
	for _, arg := range append([]string{"--dsn", dsn.Redacted()}, args...) {
		words = append(words, console.VisibleShellWord(arg))
	}
	return strings.Join(words, " ")
}

// PollCommands writes the command that polls one of several tables.
type PollCommands struct {
	dsn       sqldb.DSN
	namesakes map[string]int
}

// NewPollCommands prepares commands for these tables, so that no two of them get the same capture.
func NewPollCommands(dsn sqldb.DSN, tables []*sqldb.Table) PollCommands {
	namesakes := map[string]int{}
	for _, table := range tables {
		namesakes[table.Name]++
	}
	return PollCommands{dsn, namesakes}
}

// For names the capture itself where the table's name is unfit for one, or is shared with another table.
func (p PollCommands) For(table *sqldb.Table, flags ...string) string {
	shared := p.namesakes[table.Name] > 1
	args := []string{"--table", table.Name}
	if shared || strings.Contains(table.Name, ".") || table.Schema != p.dsn.UsualSchema() {
		args = append(args, "--schema", table.Schema)
	}
	if len(table.Key) == 0 {
		args = append(args, "--key", strings.Join(table.PagingKey(), ","))
	}
	if shared || notInCaptureName.MatchString(table.Name) {
		args = append(args, "-c", CaptureName(table.Schema+"."+table.Name))
	}
	return Command("poll", p.dsn, append(args, flags...)...)
}

var notInCaptureName = regexp.MustCompile(`^[.-]|[^A-Za-z0-9_.-]+`)

// CaptureName makes a table's or a database's name fit for a capture.
func CaptureName(name string) string { return notInCaptureName.ReplaceAllString(name, "_") }

// longestName is the most bytes that PostgreSQL keeps of a name. MySQL allows one more.
const longestName = 63

// plainName turns text into a name of at most limit bytes that needs no quotes.
// Where that changes it, a checksum keeps it apart from others that were cut or cleaned alike.
func plainName(text string, limit int) string {
	name := strings.Map(func(char rune) rune {
		if 'a' <= char && char <= 'z' || '0' <= char && char <= '9' {
			return char
		}
		return '_'
	}, strings.ToLower(text))
	room := limit - len("_12345678")
	if name == text && len(name) <= room {
		return name
	}
	return fmt.Sprintf("%.*s_%08x", room, name, crc32.ChecksumIEEE([]byte(text)))
}
