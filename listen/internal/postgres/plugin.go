package postgres

import (
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pgoutput"
)

// checkForPlugin refuses settings under which a consumer of wal2json would miss changes, which are gone once the slot moves.
func checkForPlugin(recorder *capture.Recorder) error {
	plugin := recorder.Runner.Plugin()
	if plugin == nil {
		return nil
	}
	if recorder.Settings().Mirror {
		return fault.New(fault.Usage, "--format wal2json cannot go with --mirror, which replaces some changes by a fresh copy; the format could not say which rows are gone").
			Hint("use a capture without --mirror: --snapshot sends the rows that exist, and --allow all goes on through migrations")
	}
	captured := pgoutput.NewPrefixes(recorder.Settings().Messages)
	for _, prefix := range plugin.Prefixes {
		if !captured.Has(prefix) {
			return fault.New(fault.Usage, "-o add-msg-prefixes asks for the messages with prefix %q, which this capture would pass over", prefix).
				Hint("add --messages '*', or --messages with every prefix that is wanted")
		}
	}
	return nil
}
