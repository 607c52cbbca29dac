package publish

import "cdc/internal/destination"

// composeLogical sends what pg_logical_emit_message wrote as if its prefix were a table of the schema "message".
// The key keeps a prefix's messages in order, on NATS too.
func (v verbatim) composeLogical(batch *destination.Batch, event *destination.Event) message {
	prefix := event.Message.Prefix
	return message{
		event: event, value: event.JSON,
		subject: v.subjects.fill(batch.CaptureID, &destination.Table{Source: event.Table.Source, Schema: "message", Name: abridged(prefix)}),
		key:     append(appendString([]byte(`{"prefix":`), prefix), '}'),
	}
}
