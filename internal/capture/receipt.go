package capture

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/journal"
)

// Receipt names one batch that was handed out. As text it is CAPTURE:CONSUMER:BATCH_ID:CHECKSUM.
type Receipt struct {
	Capture     string
	Consumer    string
	ConsumerUID string // tells the consumer from those of other captures, and from a namesake that was dropped
	Number      uint64
}

// Receipt returns the receipt for one of a consumer's cuts.
func (c *Capture) Receipt(consumer string, progress journal.Progress, number uint64) Receipt {
	return Receipt{c.Name, consumer, uid(progress.CreatedAt, progress.Nonce), number}
}

// BatchID is safe as a file name, sorts in delivery order, and is never reused.
func (r Receipt) BatchID() string { return fmt.Sprintf("%s-%012d", r.ConsumerUID, r.Number) }

func (r Receipt) String() string {
	body := r.Capture + ":" + r.Consumer + ":" + r.BatchID()
	return fmt.Sprintf("%s:%08x", body, crc32.ChecksumIEEE([]byte(body)))
}

// ParseReceipt refuses any text that Receipt.String did not make.
func ParseReceipt(text string) (Receipt, error) {
	if parts := strings.SplitN(text, ":", 4); len(parts) == 4 && validName.MatchString(parts[0]) && validName.MatchString(parts[1]) {
		consumerUID, digits, _ := strings.Cut(parts[2], "-")
		number, err := strconv.ParseUint(digits, 10, 64)
		if receipt := (Receipt{parts[0], parts[1], consumerUID, number}); err == nil && number > 0 && receipt.String() == text {
			return receipt, nil
		}
	}
	return Receipt{}, fault.New(fault.Refused, "%.100q is not a receipt: it is mistyped, cut short, or something else", console.WithoutPasswords(text)).
		Hint(`give the "Receipt" of a batch line, or the whole line`)
}
