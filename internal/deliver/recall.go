package deliver

import (
	"errors"
	"iter"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/format"
	"cdc/journal"
)

// Recaller reads from a journal the batch that a receipt names, for a later stage of a pipe that needs more than the batch's line says.
// It is not a consumer and takes no lock: the batch stays in the journal until it is acknowledged.
type Recaller struct {
	dir      string
	capture  *capture.Capture // of the last receipt
	gatherer gatherer
	reader   codec.Reader
}

// NewRecaller looks for captures in dir, or in the user's own directory if that is empty.
func NewRecaller(dir string) *Recaller { return &Recaller{dir: dir} }

// Close closes the journal's files.
func (r *Recaller) Close() {
	if r.capture != nil {
		r.gatherer.close()
	}
}

// Changes returns the changes of a pending batch, all of whose tables have passed check, which may be nil.
func (r *Recaller) Changes(receiptText string, check format.Checker) (iter.Seq[*codec.Change], error) {
	receipt, err := capture.ParseReceipt(receiptText)
	if err == nil {
		err = r.open(receipt.Capture)
	}
	if err != nil {
		return nil, err
	}
	cut, err := r.cutOf(receipt)
	if err != nil {
		return nil, err
	}
	defer r.gatherer.close() // an open segment would keep its room after it is trimmed
	r.gatherer.check = check
	b, err := r.gatherer.regather(cut, false)
	if err != nil {
		return nil, r.capture.Explain(err)
	}
	return b.changes(&r.reader), nil
}

func (r *Recaller) open(name string) error {
	if r.capture != nil && r.capture.Name == name {
		return nil
	}
	opened, err := capture.Open(r.dir, name)
	if errors.Is(err, capture.ErrNotFound) {
		return fault.New(fault.Refused, "this format reads each batch from its journal, and the receipt names %w", err).Hint(besideTheCapture)
	}
	if err == nil {
		r.capture, r.gatherer = opened, newGatherer(opened.Journal, nil)
	}
	return err
}

const besideTheCapture = "run this where the capture is, with the --dir, or CDC_DIR, that the batch came from"

func (r *Recaller) cutOf(receipt capture.Receipt) (journal.Cut, error) {
	c := r.capture
	progress, err := c.Journal.Progress(receipt.Consumer)
	switch {
	case errors.Is(err, journal.ErrNoConsumer) || err == nil && c.Receipt(receipt.Consumer, progress, receipt.Number) != receipt:
		return journal.Cut{}, fault.New(fault.Refused, "receipt %s is not from %s as it is now", receipt, c.Path).Hint(besideTheCapture)
	case err != nil:
		return journal.Cut{}, c.Explain(err)
	case receipt.Number <= progress.Number:
		return journal.Cut{}, fault.New(fault.Refused, "batch %s has been acknowledged, so its journal no longer holds it", receipt.BatchID()).
			Hint("acknowledge a batch only at the end of the pipe, with cdc ack, and leave out --auto-ack")
	}
	cut, err := c.Journal.PendingCut(receipt.Consumer, receipt.Number)
	return cut, c.Explain(err)
}
