package codec

import (
	"encoding/base64"
	"unicode/utf8"

	"cdc/internal/jsontext"
)

// LogicalMessage is what an application gave to pg_logical_emit_message.
// One that is not transactional stands in a transaction of its own, which has no XID and no time.
type LogicalMessage struct {
	Prefix        string
	Content       []byte
	Transactional bool
}

func (m *LogicalMessage) appendTo(dst []byte) []byte {
	return appendSized(appendSized(append(dst, flagIf(m.Transactional, 1)), m.Prefix), m.Content)
}

func (s *scanner) message() LogicalMessage {
	return LogicalMessage{Transactional: s.uvarint() != 0, Prefix: string(s.sized()), Content: s.sized()}
}

func (m *LogicalMessage) appendJSON(dst []byte) []byte {
	dst = jsontext.AppendString(append(dst, `{"Prefix":`...), []byte(m.Prefix))
	if m.Transactional {
		dst = append(dst, `,"Transactional":true,"Content":`...)
	} else {
		dst = append(dst, `,"Transactional":false,"Content":`...)
	}
	if utf8.Valid(m.Content) {
		return append(jsontext.AppendString(dst, m.Content), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `null,"ContentBase64":"`...), m.Content), `"}`...)
}

// committed reports whether a change belongs to a transaction of the source.
func (c *Change) committed() bool {
	return c.Place.Streamed && (c.Message == nil || c.Message.Transactional)
}
