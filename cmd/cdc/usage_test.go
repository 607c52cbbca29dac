package main

import (
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
)

func TestEveryCommandHasHelpAndRefusesAWrongFlag(t *testing.T) {
	cdc := cdctest.New(t)
	for _, command := range newApp().VisibleCommands() {
		lines := strings.Split(strings.TrimSpace(cdc.OK(command.Name, "--help").Stdout), "\n")
		if last := lines[len(lines)-1]; !regexp.MustCompile(`^\s.*\bcdc \w+`).MatchString(last) {
			t.Errorf("the help of %s ends in %q, not in an example", command.Name, last)
		}
		for _, line := range lines {
			if strings.HasPrefix(line, "   ") && len([]rune(line)) > 80 {
				t.Errorf("the help of %s passes 80 columns: %q", command.Name, line)
			}
		}
		if result := cdc.Run(command.Name, "--bogus").Want(2, "cdc: error: unknown flag --bogus", "cdc: hint: cdc "+command.Name+" --help"); result.Stdout != "" {
			t.Errorf("%s printed %q", command.Name, result.Stdout)
		}
	}
}
