package deliver

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
)

// A consumer that has acknowledged something is wired right, and may be filling a file, as export does.
const (
	firstReminderDelay = 10 * time.Second
	laterReminderDelay = 5 * time.Minute
)

// remind warns once when batches have been out for a while and none has been acknowledged.
func (d *Delivery) remind(ctx context.Context) {
	_, acknowledged := pendingBatches(d.capture, d.options.Consumer)
	quietSince, reminderDelay := time.Now(), firstReminderDelay
	for time.Since(quietSince) < reminderDelay {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
		pending, number := pendingBatches(d.capture, d.options.Consumer)
		if number > acknowledged {
			reminderDelay = laterReminderDelay
		}
		if pending == 0 || number != acknowledged {
			acknowledged, quietSince = number, time.Now()
		}
	}
	cost := "the journal keeps growing"
	// The settings are read afresh, since the source may be binding meanwhile.
	if now, err := capture.Open(filepath.Dir(d.capture.Path), d.capture.Name); err == nil && now.Config.Settings.Slot != "" && now.Config.Settings.Feedback == capture.FeedbackAck {
		cost = "the slot is holding WAL on the server"
	}
	console.Warn(fmt.Sprintf("no batch has been acknowledged for %s, so %s", reminderDelay, cost),
		"end the pipeline in `| cdc ack`, or use --exec; a jq before it needs `jq --unbuffered`")
}

// pendingBatches counts the batches that are out and not acknowledged. It is for messages, and gives zero on an error.
func pendingBatches(c *capture.Capture, consumer string) (pending, acknowledged uint64) {
	progress, err := c.Journal.Progress(consumer)
	if err != nil {
		return 0, 0
	}
	last, _ := c.Journal.LastCut(consumer, progress)
	return max(last, progress.Number) - progress.Number, progress.Number
}

// Farewell tells a terminal how many batches are pending.
func (d *Delivery) Farewell() {
	switch pending, _ := pendingBatches(d.capture, d.options.Consumer); pending {
	case 0:
		console.Info("0 batches are pending")
	case 1:
		console.Info("1 batch is pending, and comes again until it is acknowledged")
	default:
		console.Info(fmt.Sprintf("%d batches are pending, and come again until they are acknowledged", pending))
	}
}
