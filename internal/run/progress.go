package run

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"cdc/internal/capture"
	"cdc/internal/console"
)

// rateWindow is how far back the rate looks: long enough to be steady, short enough to follow a change of pace.
const rateWindow = 10 * time.Second

// progress shows the task in hand as a bar on a terminal. Elsewhere it only names each task, which --verbose shows.
type progress struct {
	bar     *console.Bar
	name    string
	started time.Time
	meter   meter
}

// meter measures the recent pace of a count.
type meter struct {
	samples []sample // oldest first
}

type sample struct {
	at   time.Time
	done int64
}

func (p *progress) show(task *capture.Task) {
	if task == nil {
		p.close()
		return
	}
	now := time.Now()
	if task.Name != p.name {
		if p.bar == nil {
			p.bar = console.NewBar()
		}
		p.name, p.started, p.meter = task.Name, now, meter{}
		if p.bar == nil {
			console.Info(task.Name)
		}
	}
	if p.bar != nil {
		share, figures := p.measure(task, now)
		p.bar.Draw(task.Name, share, figures)
	}
}

// measure returns the share that is done, negative if unknown, and the figures that go beside it.
// The total is an estimate, so a task that has passed it shows neither a share nor the time left.
func (p *progress) measure(task *capture.Task, now time.Time) (share float64, figures string) {
	if task.Done == 0 && task.Total == 0 {
		return -1, console.Age(now.Sub(p.started))
	}
	share, parts := -1, []string{humanize.Comma(task.Done) + " " + english.PluralWord(int(task.Done), "row", "")}
	if task.InBytes {
		parts[0] = console.Size(task.Done)
	}
	if task.Total > 0 && task.Done <= task.Total {
		share = float64(task.Done) / float64(task.Total)
	}
	rate := p.meter.rate(sample{now, task.Done})
	switch {
	case rate >= 1 && task.InBytes:
		parts = append(parts, console.Size(int64(rate))+"/s")
	case rate >= 1:
		parts = append(parts, humanize.Comma(int64(rate))+"/s")
	}
	if rate >= 1 && share >= 0 {
		parts = append(parts, console.Age(time.Duration(float64(task.Total-task.Done)/rate+0.5)*time.Second)+" left")
	}
	return share, strings.Join(parts, "  ")
}

// rate counts only what this run has seen being done, since a copy may resume halfway or start again.
func (m *meter) rate(latest sample) (perSecond float64) {
	for len(m.samples) > 0 && (latest.at.Sub(m.samples[0].at) > rateWindow || latest.done < m.samples[len(m.samples)-1].done) {
		m.samples = m.samples[1:]
	}
	m.samples = append(m.samples, latest)
	if oldest := m.samples[0]; latest.at.After(oldest.at) {
		return float64(latest.done-oldest.done) / latest.at.Sub(oldest.at).Seconds()
	}
	return 0
}

func (p *progress) close() {
	if p.bar != nil {
		p.bar.Close()
	}
	*p = progress{}
}
