package poll

import (
	"slices"
	"strings"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/sqldb"
)

// advisor writes the commands that hints offer.
type advisor struct {
	capture    *capture.Capture
	in         *invocation
	dsn        sqldb.DSN
	exists     func() bool
	hasSchemas bool
}

func (a advisor) listTables() string {
	return "to list the tables: cdc inspect --dsn " + console.ShellWord(a.dsn.Redacted())
}

func (a advisor) reset() string { return a.capture.Command("reset") }

func (a advisor) snapshot(table sqldb.Name) string {
	return a.capture.Command("snapshot") + " --table " + console.ShellWord(table.String())
}

// pollWith is this run's command, with one flag given anew. A capture that exists remembers the others.
func (a advisor) pollWith(flag, value string) string {
	settings := a.in.settings
	command := "cdc poll" + a.capture.DirFlag()
	if settings.To != "" {
		command = "cdc sync" + a.capture.DirFlag()
	}
	if a.exists() || a.capture.Name != settings.Table {
		command += " -c " + a.capture.Name
	}
	if !a.exists() {
		command += a.givenFlags(flag)
	}
	return command + " --" + flag + " " + console.ShellWord(value)
}

// givenFlags spells the flags that say what to read, but for the one that is to be replaced.
func (a advisor) givenFlags(replaced string) string {
	s := a.in.settings
	text := " --dsn " + console.ShellWord(a.dsn.Redacted())
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				text += " --" + flag + " " + console.ShellWord(value)
			}
		}
	}
	addGiven := func(flag, value string) {
		if flag != replaced && a.in.given(flag) {
			add(flag, value)
		}
	}
	add("to", s.To)
	if a.hasSchemas {
		add("schema", s.Schema)
	}
	add("table", slices.Concat([]string{s.Table}, s.Tables)...)
	addGiven("cursor", s.Cursor)
	addGiven("key", strings.Join(s.Key, ","))
	add("cursor", s.Cursors...)
	add("key", s.Keys...)
	addGiven("soft-delete", s.SoftDelete)
	add("exclude-column", s.ExcludeColumns...)
	if s.Reconcile != nil && namesMany(s) {
		every, _ := s.Reconcile.MarshalText()
		addGiven("reconcile", string(every))
	}
	if s.AllTables && s.To == "" {
		text += " --all-tables"
	}
	if s.Mirror && s.To == "" {
		text += " --mirror"
	}
	return text
}
