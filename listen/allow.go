package listen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"cdc/internal/fault"
)

// The names of --allow.
const (
	allowLarge    = "large-transactions"
	allowTruncate = "truncate"
	allowSchema   = "schema-changes"
)

var allowNames = []string{allowLarge, allowTruncate, allowSchema}

// A transaction is large past any of these.
const (
	maxEvents      = 10_000
	maxRowBytes    = 7 << 20
	maxStoredBytes = 8 << 20
)

// normalAllow spells out all and none, and puts the names in one order.
func normalAllow(given []string) ([]string, error) {
	lower := strings.Split(strings.ToLower(strings.Join(given, ",")), ",")
	for _, name := range lower {
		if name == "none" && len(lower) > 1 || !slices.Contains(append([]string{"", "all", "none"}, allowNames...), name) {
			return nil, fault.New(fault.Usage, "--allow cannot take %q: give all, none, or some of %s", name, strings.Join(allowNames, ", "))
		}
	}
	var names []string
	for _, name := range allowNames {
		if slices.Contains(lower, name) || slices.Contains(lower, "all") {
			names = append(names, name)
		}
	}
	return names, nil
}

func (a *attempt) allows(name string) bool { return slices.Contains(a.settings.Allow, name) }

// stop is the error for a change that needs --allow. Its hint keeps the names already given, since the flag replaces them.
func (a *attempt) stop(name, what string) *fault.Error {
	handles := map[string]string{
		allowLarge:    `"Partial" batches`,
		allowTruncate: `"truncate" events`,
		allowSchema:   "changing tables and columns",
	}[name]
	return fault.New(fault.NeedsAllow, "%s; capture stopped before it and nothing was lost", what).
		Hint("if your consumer handles %s: %s --allow %s", handles, a.recorder.Command("listen"), strings.Join(append(slices.Clone(a.settings.Allow), name), ","))
}

// excess says which limit a transaction is over, or returns "".
func excess(events, rowBytes, storedBytes int) string {
	switch {
	case events > maxEvents:
		return fmt.Sprintf("over %s events", humanize.Comma(maxEvents))
	case rowBytes > maxRowBytes:
		return fmt.Sprintf("over %d MiB of row data", maxRowBytes>>20)
	case storedBytes > maxStoredBytes:
		return fmt.Sprintf("over %d MiB as stored", maxStoredBytes>>20)
	}
	return ""
}
