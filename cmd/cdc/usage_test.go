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

func TestNoFlagGivenTwiceIsDroppedInSilence(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	// Each flag takes one of these pairs.
	pairs := [][2]string{{"1", "2"}, {"1s", "2s"}, {"true", "false"}, {"text", "json"}, {"batch", "rows"}, {"table", "json"}, {"ack", "journal"}, {"plain", "scram-sha-256"}}
	for _, command := range newApp().VisibleCommands() {
		for _, flag := range command.Flags {
			if isList(flag) {
				continue
			}
			name := flag.Names()[0]
			for _, pair := range pairs {
				result := cdc.Run(command.Name, "--"+name+"="+pair[0], "--"+name+"="+pair[1])
				if !strings.Contains(result.Stderr, "invalid ") {
					result.Want(2, "--"+name+" takes one value")
					break
				}
			}
		}
	}
	cdc.Run("--log-format", "json", "read", "--log-format", "text").Want(2, "--log-format takes one value")
	cdc.Run("read", "-c", "a", "-c", "b").Want(2, "--capture takes one value")
	cdc.Run("read", "-c", "a", "--once", "-c=a", "--once", "--exec", "-c").Want(2, "no such capture")
}
