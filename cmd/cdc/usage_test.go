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
		if first := lines[3]; !regexp.MustCompile(`^\s.*\bcdc \w+`).MatchString(first) {
			t.Errorf("the help of %s begins with %q, not with an example", command.Name, first)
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
	cdc.Env = append(cdc.Env, "CDC_DSN=unknown://")
	// Each flag takes one of these pairs.
	pairs := [][2]string{{"1", "2"}, {"1s", "2s"}, {"true", "false"}, {"text", "json"}, {"batch", "rows"}, {"table", "json"}, {"ack", "journal"}, {"plain", "scram-sha-256"}}
	for _, command := range newApp().VisibleCommands() {
		for _, flag := range command.Flags {
			if isList(flag) {
				continue
			}
			name := flag.Names()[0]
			for _, pair := range pairs {
				// Most commands then stop at the missing capture, and the others at this DSN, before they connect.
				result := cdc.Run(command.Name, "--"+name+"="+pair[0], "--"+name+"="+pair[1])
				if !strings.Contains(result.Stderr, "invalid ") {
					result.Want(result.Status, "--"+name+" takes one value")
					if _, refuses := flag.(sole); refuses {
						result.Want(2)
					}
					break
				}
			}
		}
	}
	cdc.Run("--log-format", "json", "status", "--log-format", "text").Want(0, "cdc: warning: --log-format takes one value")
	cdc.Run("read", "-c", "a", "-c", "b").Want(2, "--capture takes one value")
	if same := cdc.Run("read", "-c", "a", "--once", "-c=a", "--once", "--exec", "-c").Want(2, "no such capture"); strings.Contains(same.Stderr, "several") {
		t.Error(same)
	}
}
