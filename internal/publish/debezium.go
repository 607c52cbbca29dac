package publish

import (
	"bytes"
	"encoding/json"
	"iter"
	"reflect"

	"github.com/google/uuid"

	"cdc/codec"
	"cdc/internal/debezium"
	"cdc/internal/deliver"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/format"
)

// asDebezium gives events Debezium's topics, keys, values, headers and tombstones.
//
// Those need more than a batch's line says, such as a decimal's scale, so it reads each batch again from its journal.
// The line still decides what is sent: it may have been filtered on its way here.
type asDebezium struct {
	encoder *debezium.Encoder
	journal *deliver.Recaller
	prefix  string
	runID   string // empty without the headers that say where a message is from
	context []header

	next     func() (*codec.Change, bool) // of the batch in hand
	stop     func()
	renderer codec.Renderer
	rendered []byte
	made     []debezium.Message
	text     []byte // of the batch's messages
}

func newDebezium(options *format.Options, opts Options) (*asDebezium, error) {
	settings := format.DebeziumSettings(options, true)
	d := &asDebezium{
		encoder: debezium.NewEncoder(settings), journal: deliver.NewRecaller(opts.Dir), prefix: settings.Prefix,
		stop: func() {}, renderer: codec.Renderer{Format: codec.Batch},
	}
	if options.Bool("extended.headers.enabled", true) {
		d.runID = uuid.NewString()
	}
	if err := options.Err(); err != nil {
		return nil, err
	}
	if settings.Prefix == "" || opts.Subject != DefaultSubject {
		return nil, fault.New(fault.Usage, "--format debezium names a topic PREFIX.SCHEMA.TABLE, so it needs a prefix and takes no --topic").Hint("-o topic.prefix=NAME")
	}
	return d, nil
}

func (d *asDebezium) begin(batch *destination.Batch) error {
	d.stop()
	if d.text = d.text[:0]; cap(d.text) > 16<<20 {
		d.text = nil
	}
	if len(batch.Events) == 0 {
		return nil
	}
	changes, err := d.journal.Changes(batch.Receipt, format.DebeziumCheck{})
	if err == nil {
		d.next, d.stop = iter.Pull(changes)
	}
	return err
}

func (d *asDebezium) compose(dst []message, _ *destination.Batch, event *destination.Event) ([]message, error) {
	change, err := d.recall(event)
	if err != nil {
		return nil, err
	}
	if d.made, d.text, err = d.encoder.AppendMessages(d.made[:0], d.text, change); err != nil {
		return nil, err
	}
	for _, made := range d.made {
		m := message{event: event, subject: made.Topic, key: made.Key, value: made.Value}
		if change.Operation != codec.Message {
			m.headers = d.contextHeaders(change.Place.Origin)
		}
		if made.Header != "" {
			m.headers = append([]header{{made.Header, made.HeaderValue}}, m.headers...)
		}
		dst = append(dst, m)
	}
	return dst, nil
}

func (d *asDebezium) contextHeaders(origin *codec.Origin) []header {
	if d.runID != "" && (d.context == nil || string(d.context[2].value) != origin.Type) {
		const name = "__debezium.context."
		d.context = []header{
			{name + "connectorLogicalName", []byte(d.prefix)}, {name + "taskId", []byte("0")},
			{name + "connectorName", []byte(origin.Type)}, {name + "runId", []byte(d.runID)},
		}
	}
	return d.context
}

// recall finds an event in the journal. It refuses one that was edited, since to send the journal's would undo a redaction.
func (d *asDebezium) recall(event *destination.Event) (*codec.Change, error) {
	const hint = "a stage before --format debezium may drop events, and no more; to keep values from the broker, use --exclude-column or --mask"
	for {
		change, more := d.next()
		if !more {
			return nil, fault.New(fault.Refused, "%s is not in its batch as the journal has it, or not at that place", event).Hint(hint)
		}
		if d.rendered = change.AppendID(d.rendered[:0]); !bytes.Equal(d.rendered, event.ID) {
			continue
		}
		d.rendered = d.renderer.Append(d.rendered[:0], change)
		if !sameJSON(bytes.TrimPrefix(d.rendered, []byte(",")), event.JSON) {
			return nil, fault.New(fault.Refused, "%s is not as the journal has it", event).Hint(hint)
		}
		return change, nil
	}
}

func sameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}
