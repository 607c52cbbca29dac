package history

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize/english"

	"cdc/internal/capture"
	"cdc/internal/console"
)

// gaps tells of each stretch of the time asked for that the journal knows nothing about.
type gaps struct {
	capture      *capture.Capture
	since, until int64

	epoch  uint64 // of the last frame read; zero before the first
	lastAt int64  // the time of its last event
}

func (g *gaps) tellOfBeginning(first beginning) {
	if first.lacks(g.since) {
		hint := "a capture keeps acknowledged changes only with --retain: " + g.capture.Command(g.capture.Config.Command) + " --retain 7d"
		if g.capture.Config.Settings.Retains() {
			hint = "to keep more from now on, raise --retain; it also gives way on a disk that is nearly full"
		}
		console.Warn(goneMessage(first), hint)
	}
	began := g.capture.Config.CreatedAt()
	if first.at != 0 {
		began = min(began, first.at)
	}
	if first.Event == 0 && g.since < began && (g.since != math.MinInt64 || g.until < began) {
		console.Note(fmt.Sprintf("capture %s has nothing from before %s, when it began", g.capture.Name, spell(began)))
	}
}

func goneMessage(first beginning) string {
	return fmt.Sprintf("older changes are gone: the journal begins at %s, after %s", spell(first.at), english.Plural(int(first.Event), "trimmed event", ""))
}

// pass takes in the next frame.
func (g *gaps) pass(read frame) {
	if at := read.timeOf(0); g.epoch != 0 && read.Position.Epoch != g.epoch && at >= g.since && g.lastAt <= g.until {
		console.Warn(fmt.Sprintf("changes between %s and %s may be missing: the capture was reset", spell(g.lastAt), spell(at)))
	}
	g.epoch, g.lastAt = read.Position.Epoch, read.timeOf(read.events.Len()-1)
}

// tellOfEnd is for a query that reaches past the journal's last change.
func (g *gaps) tellOfEnd() {
	if g.epoch != 0 && g.epoch != g.capture.Config.Epoch {
		console.Warn(fmt.Sprintf("changes after %s may be missing: the capture was reset", spell(g.lastAt)))
	}
	switch report, _ := g.capture.Report(); report.State { // one that cannot be had says that it is stopped
	case capture.Stopped, capture.Failed:
		console.Note(fmt.Sprintf("capture %s is not running, so it lacks the changes since its last run", g.capture.Name))
	case capture.Paused, capture.Reconnecting, capture.Snapshotting:
		console.Note(fmt.Sprintf("capture %s is %s, so it may lack the newest changes", g.capture.Name, report.State))
	default:
		if report.Task != nil && !report.CaughtUp {
			console.Note(fmt.Sprintf("capture %s is %s, so it may lack the newest changes", g.capture.Name, report.Task.Name))
		}
	}
}
