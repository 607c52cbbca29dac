package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const mib = 1 << 20

// figure is one row of a table. It has a verdict only if it has a target.
type figure struct {
	name, ours, beside, ratio, target string
	met                               bool
}

func printHeading(title string) {
	fmt.Printf("\n### %s\n\n| Figure | cdc | Beside | Ratio | Target | |\n|---|---|---|---|---|---|\n", title)
}

func (f figure) print() {
	verdict := ""
	if f.target != "" {
		verdict = map[bool]string{true: "met", false: "**missed**"}[f.met]
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", f.name, f.ours, f.beside, f.ratio, f.target, verdict)
}

// peer is what a time of ours is compared with.
type peer struct {
	name string
	took time.Duration
}

func (p peer) String() string { return p.name + ", " + formatTime(p.took) }

// timeBeside gives our time as a multiple of the peer's.
func timeBeside(name string, ours time.Duration, other peer) figure {
	return figure{name: name, ours: formatTime(ours), beside: other.String(), ratio: fmt.Sprintf("%.2f× the time", ratio(ours, other.took))}
}

func reportFaster(name string, ours time.Duration, other peer, factor float64) {
	f := timeBeside(name, ours, other)
	f.ratio = fmt.Sprintf("%.2f× as fast", ratio(other.took, ours))
	if factor > 0 {
		f.target, f.met = fmt.Sprintf("at least %g×", factor), ratio(other.took, ours) >= factor
	}
	f.print()
}

func reportAtMost(name string, ours time.Duration, other peer, factor float64) {
	f := timeBeside(name, ours, other)
	if factor > 0 {
		f.target, f.met = fmt.Sprintf("at most %g×", factor), ratio(ours, other.took) <= factor
	}
	f.print()
}

func reportWithin(name string, ours time.Duration, other peer, limit time.Duration) {
	f := timeBeside(name, ours, other)
	f.target, f.met = formatTime(limit), ours <= limit
	f.print()
}

func reportMemory(name string, peak, limit int64) {
	figure{name: name, ours: formatSize(peak), target: formatSize(limit), met: peak <= limit}.print()
}

func ratio(x, y time.Duration) float64 { return float64(x) / float64(y) }

func formatTime(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func formatSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func formatCount(n int) string { return humanize.Comma(int64(n)) }
