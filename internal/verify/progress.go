package verify

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"cdc/internal/console"
)

const redrawEvery = 200 * time.Millisecond

// showProgress draws a bar of one table's rows on a terminal, until stop is called. expected is an estimate, or not above zero.
func showProgress(name string, rows *atomic.Int64, expected int64) (stop func()) {
	bar := console.NewBar()
	if bar == nil {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer bar.Close()
		for {
			select {
			case <-stopped:
				return
			case <-time.After(redrawEvery):
			}
			done, share := rows.Load(), -1.0
			if expected > 0 {
				share = float64(done) / float64(expected)
			}
			bar.Draw("comparing "+name, share, humanize.Comma(done)+" "+english.PluralWord(int(done), "row", ""))
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}
