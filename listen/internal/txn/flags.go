package txn

import (
	"cdc/internal/capture"
	"cdc/internal/fault"
)

// SettleFlags puts the settings that every log source has into the form in which a capture remembers them.
func SettleFlags(recorder *capture.Recorder, settings *capture.Settings) (Allow, error) {
	owner := recorder.Capture
	allow, err := ParseAllow(settings.Allow, owner.Command("listen"))
	if err != nil {
		return allow, err
	}
	if owner.Config.Settings.Mirror && !settings.Mirror && recorder.Restart() == "" {
		return allow, fault.New(fault.Usage, "capture %s is a mirror, and its consumer may be in the middle of a fresh copy", owner.Name).
			Hint("to go on without --mirror, first: %s --resync", owner.Command("reset"))
	}
	if settings.Mirror {
		if recorder.Given("allow") && len(allow.Lacking()) > 0 {
			return allow, fault.New(fault.Usage, "--mirror allows everything, so it cannot go with a narrower --allow")
		}
		allow.names, settings.Snapshot = allowNames, true
	}
	settings.Allow = allow.Names()
	settings.ExcludeColumns = MergeExclusions(recorder)
	return allow, nil
}
