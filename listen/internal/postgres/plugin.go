package postgres

import (
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/pgoutput"
)

// checkPrefixes refuses a run whose consumer asks for messages that the capture would pass over, since they are gone once the slot moves.
func checkPrefixes(recorder *capture.Recorder) error {
	plugin := recorder.Runner.Plugin()
	if plugin == nil {
		return nil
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
