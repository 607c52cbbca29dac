package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/format"
)

// lineGrace is how long an interrupted run waits for the reader to take the rest of a batch.
const lineGrace = 500 * time.Millisecond

// output prints batches on standard output.
type output struct {
	printer *printer
	isFile  bool
	started bool

	conveyor *conveyor // nil where a reader or an acknowledgement can hold a batch up

	// With --auto-ack, written holds the newest batch that is out. One sync covers all before it.
	written      chan uint64
	acknowledged chan error
}

func newOutput(c *capture.Capture, options Options, fail context.CancelCauseFunc) (*output, error) {
	printer, err := newPrinter(options)
	if err != nil {
		return nil, err
	}
	info, err := os.Stdout.Stat()
	o := &output{printer: printer, isFile: err == nil && info.Mode().IsRegular()}
	format.Colour(o.printer.format, console.ShowsColour(os.Stdout))
	if o.isFile && options.AutoAck && options.Window == 0 {
		o.conveyor = newConveyor(printer, o, func(b *batch, err error) error {
			if err = o.conclude(b, err); err != nil {
				fail(err)
			}
			return err
		})
	}
	if options.AutoAck {
		o.written, o.acknowledged = make(chan uint64, 1), make(chan error, 1)
		go func() {
			err := o.acknowledge(c, options)
			if err != nil {
				fail(err)
			}
			o.acknowledged <- err
		}()
	}
	return o, nil
}

func (o *output) acknowledge(c *capture.Capture, options Options) error {
	for number := range o.written {
		if options.Window == 0 {
			number = o.lastOfBurst(number)
		}
		if o.isFile {
			if err := os.Stdout.Sync(); err != nil {
				return err
			}
		}
		if err := c.Journal.Acknowledge(options.Consumer, number, true); err != nil {
			return err
		}
	}
	return nil
}

// lastOfBurst lets batches that follow closely share one acknowledgement, whose syncs would hold up those of their cuts.
func (o *output) lastOfBurst(number uint64) uint64 {
	const gap = 10 * time.Millisecond
	longest := gap
	if o.isFile {
		longest = 10 * gap // its sync costs far more
	}
	for start := time.Now(); time.Since(start) < longest; {
		select {
		case next, open := <-o.written:
			if !open {
				return number
			}
			number = next
		case <-time.After(gap):
			return number
		}
	}
	return number
}

func (o *output) send(ctx context.Context, b *batch) error {
	if o.conveyor != nil {
		return o.conveyor.send(b)
	}
	printed := make(chan error, 1)
	go func() { printed <- o.printer.print(o, b) }() // a write to a stalled pipe cannot be interrupted
	var err error
	select {
	case err = <-printed:
	case <-ctx.Done():
		select {
		case err = <-printed:
		case <-time.After(lineGrace):
			return context.Cause(ctx)
		}
	}
	return o.conclude(b, err)
}

// conclude takes the result of printing a batch, and has the batch acknowledged if that is due.
func (o *output) conclude(b *batch, err error) error {
	switch {
	case errors.Is(err, syscall.EPIPE):
		return console.ErrPipeClosed
	case err != nil:
		return fmt.Errorf("printing batch %s, which stays pending: %w", b.heading.BatchID, err)
	case o.written != nil:
		select {
		case <-o.written:
		default:
		}
		o.written <- b.cut.Number
	}
	return nil
}

// Write writes to standard output, on a fresh line the first time.
func (o *output) Write(text []byte) (int, error) {
	if !o.started && o.isFile && endsMidLine() {
		console.Warn("the output file ends in a line that was cut short; its batch follows whole, on a line of its own")
		if _, err := os.Stdout.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	o.started = true
	return os.Stdout.Write(text)
}

// endsMidLine reports whether a killed run left half a line in the file that this one appends to.
func endsMidLine() bool {
	file, err := os.Open("/dev/stdout") // standard output itself is open for writing only
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	var last [1]byte
	read, _ := file.ReadAt(last[:], info.Size()-1)
	return read == 1 && last[0] != '\n'
}

func (o *output) idle(context.Context, bool) error { return nil }

func (o *output) close() error {
	if o.written == nil {
		return nil
	}
	var printed error
	if o.conveyor != nil {
		printed = o.conveyor.close()
	}
	close(o.written)
	return cmp.Or(<-o.acknowledged, printed)
}
