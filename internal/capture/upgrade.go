package capture

import "time"

// upgrade durably raises the capture to the newest format.
func (r *Runner) upgrade() error {
	if r.Config.Version == newestVersion {
		return nil
	}
	config := r.Config
	config.Version = newestVersion
	if r.Exists() { // else bind stores it
		if err := r.saveConfig(config); err != nil {
			return err
		}
	}
	r.Config.Version = newestVersion
	return nil
}

// skipUsedNumbers is called before a run first gives an event a number.
//
// A capture that is restored from a backup would give again the numbers that it gave after the backup, to other
// events, and a destination would pass over those as replays. A row's cursor gives that away, and nothing else does.
// So without one, each run goes on from the time in microseconds, which no earlier run has reached.
func (r *Runner) skipUsedNumbers(events uint64) error {
	if r.numbersChecked || r.firstRun || r.Config.Version == firstVersion && r.settings.Cursor != NoCursor {
		return nil
	}
	config := r.Config
	now := uint64(time.Now().UnixMicro())
	config.Version, config.NumberBase = newestVersion, max(config.NumberBase, now-min(now, events))
	if err := r.saveConfig(config); err != nil {
		return err
	}
	r.Config.Version, r.Config.NumberBase, r.numbersChecked = config.Version, config.NumberBase, true
	return nil
}
