package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// Events flow one way: sources know nothing of output, and delivery nothing of SQL.
func TestPackagesKeepToTheirLayers(t *testing.T) {
	commands := []string{"listen", "poll", "ack", "status"}
	output := []string{"internal/deliver", "internal/run"}
	sql := []string{"internal/sqldb", "internal/pg"}
	forbidden := map[string][]string{
		"codec":            slices.Concat(commands, output, sql, []string{"journal", "internal/capture", "internal/vfs"}),
		"journal":          slices.Concat(commands, output, sql, []string{"codec", "internal/capture"}),
		"internal/capture": slices.Concat(commands, output, sql),
		"internal/deliver": slices.Concat(commands, sql),
		"internal/run":     slices.Concat(commands, sql),
		"internal/pg":      slices.Concat(commands, output, []string{"internal/capture", "journal"}),
		"internal/apply":   slices.Concat(commands, output, []string{"internal/capture", "journal"}),
		"internal/publish": slices.Concat(commands, output, []string{"internal/capture", "journal"}),
		"cmd/cdc":          {"internal/dbtest", "internal/cdctest", "internal/vfs/crashfs"},
	}
	for _, command := range commands {
		forbidden[command] = slices.Concat(commands, output)
	}
	for name, others := range forbidden {
		listed, err := exec.Command("go", "list", "-f", `{{join .Deps " "}}`, "cdc/"+name).Output()
		dbtest.Must(t, err)
		for _, other := range others {
			if slices.Contains(strings.Fields(string(listed)), "cdc/"+other) {
				t.Errorf("%s depends on %s", name, other)
			}
		}
	}
}
