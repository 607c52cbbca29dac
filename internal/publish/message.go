package publish

import (
	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/fault"
)

// message is one thing to send. Its bytes need last only until its batch is stored.
type message struct {
	event   *destination.Event // that it was made from
	subject string             // or topic
	key     []byte             // messages of one subject and key stay in order; NATS does not send it
	value   []byte             // nil for a tombstone, which on NATS is an empty message
	headers []header           // beside the EventId, which every message has

	// It keeps its place among all messages of its subject, whatever their keys. Kafka gets it in every partition.
	concernsEveryRow bool
}

type header struct {
	name  string
	value []byte
}

// A composer turns an event into any number of messages, and appends them to dst.
// It must give the same ones on a replay, since NATS knows a repeat by the event's id and the message's place among them.
type composer interface {
	// begin is called before a batch's first event. The messages of the batch before are no longer in use.
	begin(batch *destination.Batch) error
	compose(dst []message, batch *destination.Batch, event *destination.Event) ([]message, error)
}

// rejected is the error for a message that the broker will not take as things stand.
func (m message) rejected(cause error) *fault.Error {
	return fault.New(fault.Destination, "cannot publish %s to %s: %w", m.event, m.subject, cause)
}

// size is the bytes that count towards a broker's limit.
func (m message) size() int {
	size := len(m.key) + len(m.value) + len(m.event.ID)
	for _, h := range m.headers {
		size += len(h.name) + len(h.value)
	}
	return size
}

// verbatim sends each event as it stands in its batch.
type verbatim struct {
	subjects *template
	keyed    bool // for Kafka; NATS has no keys
}

func (verbatim) begin(*destination.Batch) error { return nil }

func (v verbatim) compose(dst []message, batch *destination.Batch, event *destination.Event) ([]message, error) {
	if event.Message != nil {
		return append(dst, v.composeLogical(batch, event)), nil
	}
	m := message{
		event: event, subject: v.subjects.expand(batch.CaptureID, event.Table), value: event.JSON,
		concernsEveryRow: event.Operation == codec.Truncate || event.Operation.IsNotice(),
	}
	switch {
	case !v.keyed:
	case m.concernsEveryRow:
		m.key = recordKey(event.Table, destination.Row{})
	case event.ChangesKey(): // one for each partition that holds earlier or later changes of the row
		m.key = recordKey(event.Table, event.KeyBefore)
		dst = append(dst, m)
		m.key = recordKey(event.Table, event.KeyAfter)
	default:
		m.key = recordKey(event.Table, event.Key())
	}
	return append(dst, m), nil
}

// recordKey is the row's key as a JSON object of texts, or the table's name as a JSON string where there is none.
func recordKey(table *destination.Table, key destination.Row) []byte {
	if !key.Exists() {
		return appendString(nil, table.String())
	}
	object := []byte{'{'}
	for i, value := range key.Values {
		object = append(appendString(object, key.Shape.Columns[i].Name), ':')
		if value.State == codec.Present {
			object = append(appendString(object, string(value.Text)), ',')
		} else {
			object = append(object, "null,"...)
		}
	}
	object[len(object)-1] = '}'
	return object
}

func appendString(dst []byte, text string) []byte {
	quoted, _ := json.MarshalWithOption(text, json.DisableHTMLEscape()) // a string always encodes
	return append(dst, quoted...)
}
