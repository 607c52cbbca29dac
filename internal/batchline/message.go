package batchline

import (
	"bytes"
	"encoding/base64"
	"errors"

	"cdc/codec"
	"cdc/internal/destination"
)

// message reads the Message of an event. It returns nil if that is null, or has no content.
func (p *parser) message() *codec.LogicalMessage {
	if p.null() {
		return nil
	}
	var message codec.LogicalMessage
	hasContent := false
	for more := p.open('{', '}'); more; more = p.more('}') {
		switch string(p.name()) {
		case "Prefix":
			message.Prefix = string(p.text())
		case "Transactional":
			message.Transactional = p.boolean()
		case "Content":
			if !p.null() {
				message.Content, hasContent = bytes.Clone(p.text()), true
			}
		case "ContentBase64":
			if !p.null() {
				content, err := base64.StdEncoding.AppendDecode(nil, p.text())
				message.Content, hasContent = content, err == nil
			}
		default:
			p.skip(0)
		}
	}
	if !hasContent {
		return nil
	}
	return &message
}

// finishMessage checks an event that is a message, which has no table and no place among its transaction's changes.
func finishMessage(e *destination.Event, message *codec.LogicalMessage) error {
	e.Operation, e.Message = codec.Message, message
	switch {
	case !isToken(e.ID):
		return errors.New("has no valid EventId")
	case e.Message == nil:
		return errors.New("has no valid Message")
	}
	return nil
}
