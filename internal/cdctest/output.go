package cdctest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-json"

	"cdc/internal/dbtest"
	"cdc/internal/schema"
)

// Batch is a line of batch format.
type Batch struct {
	CaptureID string `json:"CaptureId"`
	BatchID   string `json:"BatchId"`
	Receipt   string
	Partial   bool
	Events    []Event
}

// Event is one change in a Batch.
type Event struct {
	ContractVersion int
	SourceType      string
	SourceID        string `json:"SourceId"`
	EventID         string `json:"EventId"`
	Database        string
	Schema          string
	Table           string
	Operation       string
	Snapshot        bool
	KeyBefore       Image
	KeyAfter        Image
	Before          Image
	After           Image
	BeforeImageKind string
	TransactionID   *uint64 `json:"TransactionId"`
	EventOrdinal    *int
	CommitTimestamp *string
	Position        Position
	Description     *schema.Description
}

// String sums an event up for comparison: "insert t id=1 v=a". A delete shows its key.
func (e Event) String() string {
	image := e.After
	if image == nil {
		image = e.KeyBefore
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %v", e.Operation, e.Table, image))
}

// Position has the LSNs of a streamed event, or the cursor and key of a polled one.
type Position struct {
	CommitLSN string          `json:"CommitLsn"`
	EndLSN    string          `json:"EndLsn"`
	GTID      string          `json:"Gtid"`
	Cursor    json.RawMessage `json:"cursor"`
	PK        json.RawMessage `json:"pk"`
}

// Image is a row, or its key, by column name.
type Image map[string]Cell

// String lists the columns in order of name: "id=1 v=a".
func (image Image) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(image)) {
		pairs = append(pairs, name+"="+image[name].String())
	}
	return strings.Join(pairs, " ")
}

// Cell is one column of an Image.
type Cell struct {
	State  string
	Value  *string
	TypeID uint32 `json:"TypeId"`
}

// String is the value, [dbtest.Null], or "<Unchanged>".
func (c Cell) String() string {
	switch {
	case c.State == "Value" && c.Value != nil:
		return *c.Value
	case c.State == "Null":
		return dbtest.Null
	default:
		return "<" + c.State + ">"
	}
}

// Row is a line of rows format. Values stay raw, so that every digit can be checked.
type Row struct {
	EventID         string `json:"EventId"`
	Operation       string
	Schema          string
	Table           string
	ID              string `json:"Id"`
	OldID           string `json:"OldId"`
	Key             map[string]json.RawMessage
	OldKey          map[string]json.RawMessage
	Before          map[string]json.RawMessage
	After           map[string]json.RawMessage
	Unchanged       []string
	Snapshot        bool
	CommitTimestamp *string
	Description     *schema.Description
}

// Status is a line of `cdc status --format json`. Null text reads as empty.
type Status struct {
	CaptureID  string `json:"CaptureId"`
	SourceType string
	SourceID   string `json:"SourceId"`
	State      string
	Pid        int
	LastError  string
	Settings   map[string]json.RawMessage
	Capture    struct {
		Position    json.RawMessage
		Events      int64
		LastEventAt string
		CaughtUp    bool
	}
	Delivery []struct {
		Consumer           string
		PendingEvents      int64
		PendingBatches     int64
		PendingBytes       int64
		OldestPendingAt    string
		NextReceipt        string
		LastAcknowledgedAt string
	}
	Source struct {
		LastFeedbackPosition    string
		SourceConfirmedPosition string
		SourceMetricsAt         string
		LagBytes                *int64
		RetainedWalBytes        *int64
		SafeWalBytes            *int64
		WalStatus               string
	}
}

// ParseLines decodes text that must be whole lines of valid UTF-8 JSON.
func ParseLines[T any](text string) (values []T, err error) {
	for line := range strings.Lines(text) {
		if !strings.HasSuffix(line, "\n") || !utf8.ValidString(line) {
			return nil, fmt.Errorf("not a whole line of UTF-8: %.300q", line)
		}
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			return nil, fmt.Errorf("%w in %.300q", err, line)
		}
		values = append(values, value)
	}
	return values, nil
}

// Summaries returns the String of each event.
func Summaries(events []Event) []string {
	summaries := make([]string, len(events))
	for i, event := range events {
		summaries[i] = event.String()
	}
	return summaries
}
