package status

import (
	"context"
	"io"
	"os"
	"time"

	"cdc/internal/console"
	"cdc/internal/fault"
)

const (
	redrawInterval = 2 * time.Second
	clearScreen    = "\x1b[H\x1b[J"
)

// watch shows the table again and again, with rates, until ctx ends. Off a terminal each follows the last.
func watch(ctx context.Context, out io.Writer, dir string, opts Options) error {
	if opts.checks() || opts.Format == "json" || opts.Format == "prometheus" {
		return fault.New(fault.Usage, "--watch is for people, and cannot go with a check or with --format json or prometheus").Hint("leave out --watch, and run status as often as you need")
	}
	file, isFile := out.(*os.File)
	redraws := isFile && console.IsTerminal(file) && os.Getenv("TERM") != "dumb"
	var past history
	for ticks := time.Tick(redrawInterval); ; {
		readAt := time.Now()
		reports, err := gather(ctx, dir, opts)
		if err != nil {
			return err
		}
		s := sheet{console.NewPage(out), time.Now()}
		s.printPaces(dir, reports, past.add(readAt, reports))
		if redraws {
			if _, err := io.WriteString(out, clearScreen); err != nil {
				return err
			}
		} else {
			s.Gap()
		}
		if err := s.Flush(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
		}
	}
}

func (s sheet) printPaces(dir string, reports []*captureReport, earlier span) {
	s.Line(console.Faint, s.now.Format(time.TimeOnly))
	if len(reports) == 0 {
		s.Line(console.Plain, "there is no capture in "+dir)
		return
	}
	var rows [][]console.Cell
	for _, r := range reports {
		lag, _ := s.logCells(r.Source)
		for _, consumer := range r.consumers() {
			p := earlier.paceOf(r, consumer, s.now)
			row := []console.Cell{{Text: r.CaptureID}, {Text: string(r.State), Style: stateStyles[r.State]}, {Text: consumer.Consumer}, {}, lag, {}, {}, {}}
			if r.unreadable == nil {
				row[3].Text, row[5].Text, row[6].Text, row[7] = s.Count(int64(consumer.PendingEvents)), s.rate(p.stored), s.rate(p.acknowledged), s.catchUp(p)
			}
			if r.hiddenStall(s.now) != "" {
				row[7] = console.Cell{Text: "stalled", Style: console.Bad}
			}
			rows = append(rows, row)
		}
	}
	s.Table([]console.Column{
		{Title: "CAPTURE"}, {Title: "STATE"}, {Title: "CONSUMER"}, {Title: "PENDING", Figure: true}, {Title: "LAG", Figure: true},
		{Title: "IN/S", Figure: true}, {Title: "OUT/S", Figure: true}, {Title: "CATCH-UP", Figure: true},
	}, rows)
	for _, r := range reports {
		s.printDetails(r, s.troubles(r))
	}
}

// rate keeps a trickle from looking like a standstill.
func (s sheet) rate(perSecond *float64) string {
	return console.IfKnown(perSecond, func(rate float64) string {
		if rate > 0 && rate < 1 {
			return "<1"
		}
		return s.Count(int64(rate + 0.5))
	})
}

func (s sheet) catchUp(p pace) console.Cell {
	switch {
	case p.left == nil:
		return console.Cell{}
	case *p.left == never:
		return console.Cell{Text: "never", Style: console.Caution}
	case *p.left == 0:
		return console.Cell{Text: "done", Style: console.Good}
	}
	return console.Cell{Text: s.Age(max(*p.left, time.Second))}
}
