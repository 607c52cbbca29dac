package inspect

import (
	"slices"

	"cdc/internal/console"
	"cdc/internal/pg"
)

// failoverProblems leaves out a slot that would not survive on a server where nothing suggests that it should.
func failoverProblems(slot pg.Slot, judged pg.Failover) (problems []problem) {
	if judged.Holdup != "" {
		problems = append(problems, problem{"slot " + slot.Name + " is held up: " + judged.Holdup, judged.HoldupHints})
	}
	if judged.Hints != nil {
		problems = append(problems, problem{"slot " + slot.Name + " " + judged.Verdict(), judged.Hints})
	}
	return problems
}

// printFailover gives one line to the slots that would fare alike, but for those that a problem tells of.
func (found *inspection) printFailover(page *console.Page) {
	var verdicts []string
	names := map[string][]string{}
	for _, slot := range found.Slots {
		if slot.Failover == nil || slot.Failover.Hints != nil || slot.Reason == invalidated {
			continue
		}
		verdict := slot.Failover.Verdict()
		if !slices.Contains(verdicts, verdict) {
			verdicts = append(verdicts, verdict)
		}
		names[verdict] = append(names[verdict], slot.Name)
	}
	for _, verdict := range verdicts {
		subject := names[verdict][0]
		if len(names[verdict]) > 1 {
			subject = "Each of " + abridge(names[verdict])
		}
		page.Prose(console.Plain, "  ", subject+" "+verdict+".")
	}
}
