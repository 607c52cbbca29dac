package batchline

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/lines"
)

const contractVersion = 1

var errRowsFormat = errors.New("it is a single event, which carries no receipt")

// parser reads lines, and remembers the tables and shapes that it has met.
type parser struct {
	scanner
	values []codec.Value

	long     *lines.Line // nil unless the line in hand is read through a window
	keepJSON bool        // of a long line's events

	tables    map[string]*destination.Table
	shapes    map[string]*spelling
	signature []byte // scratch: the key into tables or shapes

	last struct{ key, before, after *spelling }

	// The events of a transaction repeat these, so each is decoded once.
	timeText, lsnText []byte
	time              int64
	lsn               uint64
}

func newParser() *parser {
	return &parser{tables: map[string]*destination.Table{}, shapes: map[string]*spelling{}}
}

// parse fills batch from a line that is whole, which it copies.
func (p *parser) parse(line []byte, batch *parsedLine) error {
	*batch = parsedLine{Batch: destination.Batch{Events: batch.Events[:0]}, line: append(batch.line[:0], line...), unescaped: batch.unescaped, values: batch.values}
	p.scanner = scanner{data: batch.line, unescaped: batch.unescaped[:0]}
	p.values, p.timeText, p.lsnText = batch.values[:0], nil, nil
	err := p.batch(&batch.Batch)
	batch.unescaped, batch.values = p.unescaped, p.values
	return err
}

func (p *parser) batch(batch *destination.Batch) error {
	var event destination.Event
	found := p.object(
		func() {
			event = destination.Event{}
			if err := p.event(&event); err != nil {
				p.fail(fmt.Errorf("its event %d %w", len(batch.Events)+1, err))
			}
		},
		func() {
			if p.long != nil {
				p.detach(&event)
			}
			batch.Events = append(batch.Events, event)
		})
	batch.CaptureID, batch.Receipt = found.captureID, found.receipt
	switch {
	case p.err != nil:
		return p.err
	case found.isEvent && !found.hasEvents:
		return errRowsFormat
	case !found.hasEvents:
		return errors.New("it has no Events")
	case !isToken([]byte(batch.Receipt)):
		return errors.New("it has no valid Receipt")
	}
	return nil
}

// heading is what a line holds beside its events.
type heading struct {
	captureID, receipt string
	hasEvents, isEvent bool
}

// object reads a line to its end. On a long line readEvent may be called several times for one event; keepEvent follows the last.
func (p *parser) object(readEvent, keepEvent func()) (found heading) {
	var more, inEvents bool
	p.piece(func() { more = p.open('{', '}') })
	for more && p.err == nil {
		p.piece(func() { inEvents = p.member(&found) })
		for inEvents && p.err == nil {
			p.piece(func() {
				readEvent()
				inEvents = p.more(']')
			})
			if p.err == nil {
				keepEvent()
			}
		}
		p.piece(func() { more = p.more('}') })
	}
	p.piece(func() {
		if p.peek(); p.pos < len(p.data) {
			p.unexpected("the end of the line")
		}
	})
	return found
}

// member reads one member of the line. Of Events it reads only the opening, and reports whether an event follows.
func (p *parser) member(found *heading) (eventFollows bool) {
	switch string(p.name()) {
	case "CaptureId":
		found.captureID = string(p.text())
	case "Receipt":
		found.receipt = string(p.text())
	case "Events":
		found.hasEvents = true
		return p.open('[', ']')
	case "EventId":
		found.isEvent = true
		p.skip(0)
	default:
		p.skip(0)
	}
	return false
}

// isToken reports whether text is safe to repeat on a line of output or in a message's header.
func isToken(text []byte) bool {
	for _, char := range text {
		if char <= ' ' || char > '~' {
			return false
		}
	}
	return len(text) > 0
}

// event reads one event. It returns what is wrong with its meaning; faults of syntax stay in the scanner.
func (p *parser) event(e *destination.Event) error {
	p.peek()
	start := p.pos
	var sourceType, sourceID, database, schema, table, operation, commitTime, commitLSN, description []byte
	var hasOrdinal bool
	var message *codec.LogicalMessage
	for more := p.open('{', '}'); more; more = p.more('}') {
		switch string(p.name()) {
		case "ContractVersion":
			if version := p.number(); version != contractVersion {
				return fmt.Errorf("has ContractVersion %d, and this cdc reads %d", version, contractVersion)
			}
		case "SourceType":
			sourceType = p.text()
		case "SourceId":
			sourceID = p.text()
		case "EventId":
			e.ID = p.text()
		case "Database":
			database = p.optionalText()
		case "Schema":
			schema = p.optionalText()
		case "Table":
			table = p.text()
		case "Operation":
			operation = p.text()
		case "KeyBefore":
			e.KeyBefore = p.row(&p.last.key)
		case "KeyAfter":
			e.KeyAfter = p.row(&p.last.key)
		case "Before":
			e.Before = p.row(&p.last.before)
		case "After":
			e.After = p.row(&p.last.after)
		case "BeforeImageKind":
			e.FullBefore = string(p.optionalText()) == "full"
		case "Snapshot":
			e.Snapshot = p.boolean()
		case "Description":
			description = p.raw()
		case "Message":
			message = p.message()
		case "EventOrdinal":
			if hasOrdinal = !p.null(); hasOrdinal {
				e.Ordinal = p.number()
			}
		case "CommitTimestamp":
			commitTime = p.optionalText()
		case "Position":
			commitLSN, e.Cursor = p.position()
		default:
			p.skip(0)
		}
	}
	if p.err != nil {
		return nil
	}
	e.JSON = p.data[start:p.pos:p.pos]
	e.Table = p.table(sourceType, sourceID, database, schema, table)
	if string(operation) == codec.Message.String() {
		return cmp.Or(finishMessage(e, message), p.place(e, commitTime, commitLSN))
	}
	e.FullBefore = e.FullBefore && e.Before.Exists()
	e.Streamed = hasOrdinal || commitTime != nil
	if e.Streamed && (!hasOrdinal || commitTime == nil || commitLSN == nil) {
		return errors.New("lacks one of EventOrdinal, CommitTimestamp and Position.CommitLsn")
	}
	if err := p.place(e, commitTime, commitLSN); err != nil {
		return err
	}
	for e.Operation = codec.Insert; e.Operation <= codec.CopyEnd; e.Operation++ {
		if e.Operation.String() == string(operation) {
			return cmp.Or(describe(e, description), validate(e))
		}
	}
	return fmt.Errorf("has the unknown Operation %.40q", operation)
}

// describe gives a schema event its description.
func describe(e *destination.Event, description []byte) error {
	if e.Operation != codec.Schema {
		return nil
	}
	if err := json.Unmarshal(description, &e.Description); err != nil || e.Description == nil {
		return errors.New("has no valid Description")
	}
	return nil
}

func validate(e *destination.Event) error {
	switch {
	case !isToken(e.ID):
		return errors.New("has no valid EventId")
	case e.Table.Name == "":
		return errors.New("has no Table")
	case e.Operation.IsNotice():
	case e.Operation != codec.Delete && e.Operation != codec.Truncate && !e.After.Exists():
		return errors.New("has no After")
	case e.Operation == codec.Delete && !e.KeyBefore.Exists() && !e.FullBefore,
		e.Operation == codec.Update && !e.KeyAfter.Exists() && !e.FullBefore:
		return errors.New("has neither a key nor a full Before to find its row by")
	case e.KeyBefore.Exists() && e.KeyAfter.Exists() && e.KeyBefore.Shape != e.KeyAfter.Shape:
		return errors.New("has other columns in KeyBefore than in KeyAfter")
	case !e.KeyBefore.Complete() || !e.KeyAfter.Complete():
		return errors.New("has an Unchanged value in its key")
	}
	return nil
}

// place decodes where the event stands in its source's history.
func (p *parser) place(e *destination.Event, commitTime, commitLSN []byte) error {
	if commitTime != nil {
		if p.timeText == nil || !bytes.Equal(commitTime, p.timeText) {
			at, err := time.Parse(time.RFC3339, string(commitTime))
			if err != nil {
				return fmt.Errorf("has the CommitTimestamp %.40q, which is not RFC 3339", commitTime)
			}
			p.timeText, p.time = commitTime, at.UnixMicro()
		}
		e.CommitTime = p.time
	}
	if commitLSN != nil {
		if p.lsnText == nil || !bytes.Equal(commitLSN, p.lsnText) {
			highText, lowText, _ := bytes.Cut(commitLSN, []byte("/"))
			high, highErr := strconv.ParseUint(string(highText), 16, 32)
			low, lowErr := strconv.ParseUint(string(lowText), 16, 32)
			if highErr != nil || lowErr != nil {
				return fmt.Errorf("has the CommitLsn %.40q, which is not an LSN", commitLSN)
			}
			p.lsnText, p.lsn = commitLSN, high<<32|low
		}
		e.CommitLSN = p.lsn
	}
	return nil
}

func (p *parser) position() (lsn, cursor []byte) {
	if p.null() {
		return nil, nil
	}
	for more := p.open('{', '}'); more; more = p.more('}') {
		switch string(p.name()) {
		case "CommitLsn":
			lsn = p.optionalText()
		case "cursor":
			cursor = p.raw()
		default:
			p.skip(0)
		}
	}
	return lsn, cursor
}

// raw returns the next value as it is spelt.
func (p *parser) raw() []byte {
	p.peek()
	start := p.pos
	if p.skip(0); p.err != nil {
		return nil
	}
	return p.data[start:p.pos:p.pos]
}

func (p *parser) table(sourceType, sourceID, database, schema, name []byte) *destination.Table {
	p.signature = p.signature[:0]
	for _, part := range [...][]byte{sourceType, sourceID, database, schema, name} {
		p.sign(part)
	}
	table := p.tables[string(p.signature)]
	if table == nil {
		source := codec.Source{Type: string(sourceType), ID: string(sourceID), Database: string(database)}
		table = &destination.Table{Source: source, Schema: string(schema), Name: string(name)}
		p.tables[string(p.signature)] = table
	}
	return table
}

func (p *parser) sign(text []byte) {
	p.signature = append(binary.LittleEndian.AppendUint32(p.signature, uint32(len(text))), text...)
}
