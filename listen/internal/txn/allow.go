package txn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"cdc/internal/fault"
)

// The names of --allow.
const (
	AllowLarge    = "large-transactions"
	AllowTruncate = "truncate"
	AllowSchema   = "schema-changes"
)

var allowNames = []string{AllowLarge, AllowTruncate, AllowSchema}

// A transaction is large past any of these.
const (
	maxEvents      = 10_000
	maxValues      = 5_000_000 // each is printed with its column's name, even a null
	maxRowBytes    = 7 << 20
	maxStoredBytes = 8 << 20
)

// Allow is what the consumer has said that it can handle.
type Allow struct {
	names   []string
	command string // that runs the capture again, for hints
}

// ParseAllow reads the values of --allow.
func ParseAllow(given []string, command string) (Allow, error) {
	allow := Allow{command: command}
	lower := strings.Split(strings.ToLower(strings.Join(given, ",")), ",")
	for _, name := range lower {
		known := slices.Contains(allowNames, name) || name == "" || name == "all" || name == "none" && len(lower) == 1
		if !known {
			return allow, fault.New(fault.Usage, "--allow cannot take %q: give all, none, or some of %s", name, strings.Join(allowNames, ", "))
		}
	}
	for _, name := range allowNames {
		if slices.Contains(lower, name) || slices.Contains(lower, "all") {
			allow.names = append(allow.names, name)
		}
	}
	return allow, nil
}

// Names lists what is allowed, with all and none spelt out, in one order.
func (a Allow) Names() []string { return a.names }

// Has reports whether the name is allowed.
func (a Allow) Has(name string) bool { return slices.Contains(a.names, name) }

// Lacking lists the names at which capture will stop.
func (a Allow) Lacking() []string { return slices.DeleteFunc(slices.Clone(allowNames), a.Has) }

// Stop is the error for a change that needs the name.
func (a Allow) Stop(name, what string) *fault.Error {
	return fault.New(fault.NeedsAllow, "%s; capture stopped before it and nothing was lost", what).Hint("%s", a.Hint(name))
}

// Hint says how to allow one more name. It repeats those already given, since the flag replaces them.
func (a Allow) Hint(name string) string {
	handles := map[string]string{
		AllowLarge:    `"Partial" batches`,
		AllowTruncate: `"truncate" events`,
		AllowSchema:   "changing tables and columns",
	}[name]
	names := append(slices.Clone(a.names), name)
	return fmt.Sprintf("if your consumer handles %s: %s --allow %s", handles, a.command, strings.Join(names, ","))
}

// excess says which limit a transaction is over, or returns "".
func excess(events, values, rowBytes, storedBytes int) string {
	switch {
	case events > maxEvents:
		return fmt.Sprintf("over %s events", humanize.Comma(maxEvents))
	case values > maxValues:
		return fmt.Sprintf("over %s values", humanize.Comma(maxValues))
	case rowBytes > maxRowBytes:
		return fmt.Sprintf("over %d MiB of row data", maxRowBytes>>20)
	case storedBytes > maxStoredBytes:
		return fmt.Sprintf("over %d MiB as stored", maxStoredBytes>>20)
	}
	return ""
}
