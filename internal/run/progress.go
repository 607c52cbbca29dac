package run

import (
	"cdc/internal/capture"
	"cdc/internal/console"
)

// progress shows the task in hand on a terminal.
type progress struct{ name string }

func (p *progress) show(task *capture.Task) {
	if task != nil && task.Name != p.name {
		p.name = task.Name
		console.Info(task.Name)
	}
}

func (p *progress) close() {}
