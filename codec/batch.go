package codec

import (
	"strconv"

	"cdc/internal/jsontext"
)

// batchFormat is one batch a line, with values as exact text.
type batchFormat struct {
	layouts layouts
	first   bool

	// What the changes of one place share, worked out once.
	place     Place
	opening   []byte // up to an event's id
	database  []byte // after it
	timestamp []byte
	position  []byte
}

func (b *batchFormat) open(dst []byte, heading Heading) []byte {
	b.first = true
	dst = jsontext.AppendString(append(dst, `{"CaptureId":`...), []byte(heading.CaptureID))
	dst = jsontext.AppendString(append(dst, `,"BatchId":`...), []byte(heading.BatchID))
	dst = jsontext.AppendString(append(dst, `,"Receipt":`...), []byte(heading.Receipt))
	dst = strconv.AppendBool(append(dst, `,"Partial":`...), heading.Partial)
	return append(dst, `,"Events":[`...)
}

func (b *batchFormat) append(dst []byte, change *Change, drain drainer) []byte {
	if change.Place != b.place {
		b.enter(change)
	}
	if !b.first {
		dst = append(dst, ',')
	}
	b.first = false
	table := b.layouts.of(change.Table)
	dst = change.AppendID(append(dst, b.opening...))
	dst = append(append(dst, b.database...), table.names...)
	dst = append(append(dst, `,"Operation":"`...), change.Operation.String()...)
	dst = table.appendTextKey(append(dst, `","KeyBefore":`...), change.KeyBefore())
	dst = table.appendTextKey(append(dst, `,"KeyAfter":`...), change.After)

	kind, shown := "full", table.all
	switch {
	case change.Before == nil:
		kind = "unavailable"
	case change.KeyOnly:
		kind, shown = "key-only", table.key
	}
	dst = table.appendTextRow(append(dst, `,"Before":`...), change.Before, shown, drain)
	dst = table.appendTextRow(append(dst, `,"After":`...), change.After, table.all, drain)
	dst = append(append(dst, `,"BeforeImageKind":"`...), kind...)
	return closeEvent(b.appendPlace(append(dst, '"'), change), change)
}

func (b *batchFormat) appendPlace(dst []byte, change *Change) []byte {
	switch {
	case !change.committed():
		dst = append(dst, `,"TransactionId":null,"EventOrdinal":null`...)
	case change.Message != nil:
		dst = strconv.AppendUint(append(dst, `,"TransactionId":`...), uint64(b.place.Transaction.XID), 10)
		dst = append(dst, `,"EventOrdinal":null`...)
	default:
		dst = strconv.AppendUint(append(dst, `,"TransactionId":`...), uint64(b.place.Transaction.XID), 10)
		dst = strconv.AppendUint(append(dst, `,"EventOrdinal":`...), change.Ordinal, 10)
	}
	dst = append(append(append(dst, `,"CommitTimestamp":`...), b.timestamp...), `,"Position":`...)
	if b.place.Polled() {
		return appendRowPosition(dst, change.Table, change.Latest())
	}
	return append(dst, b.position...)
}

func (b *batchFormat) enter(change *Change) {
	place := &change.Place
	if origin := place.Origin; origin != b.place.Origin {
		b.opening = jsontext.AppendString([]byte(`{"ContractVersion":1,"SourceType":`), []byte(origin.Type))
		b.opening = jsontext.AppendString(append(b.opening, `,"SourceId":`...), []byte(origin.ID))
		b.opening = append(b.opening, `,"EventId":"`...)
		b.database = jsontext.AppendString([]byte(`","Database":`), []byte(origin.Database))
	}
	b.place = *place
	b.timestamp = appendTimestamp(b.timestamp[:0], change)
	b.position = jsontext.AppendLSN(append(b.position[:0], `{"CommitLsn":"`...), place.Transaction.CommitLSN)
	b.position = append(jsontext.AppendLSN(append(b.position, `","EndLsn":"`...), place.EndLSN), '"')
	if gtid := place.Transaction.GTID; gtid != "" {
		b.position = jsontext.AppendString(append(b.position, `,"Gtid":`...), []byte(gtid))
	}
	b.position = append(b.position, '}')
}

func (l *layout) appendTextKey(dst []byte, row []Value) []byte {
	if len(l.key) == 0 {
		row = nil
	}
	return l.appendTextRow(dst, row, l.key, nil)
}

func (l *layout) appendTextRow(dst []byte, row []Value, shown []int, drain drainer) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	for place, index := range shown {
		if place > 0 {
			dst = append(dst, ',')
		}
		column := &l.columns[index]
		switch value := &row[index]; value.State {
		case Present:
			if dst = append(dst, column.opening...); len(value.Text) > longValue {
				dst = drain.appendString(dst, value.Text)
			} else {
				dst = jsontext.AppendString(dst, value.Text)
			}
		case Null:
			dst = append(append(dst, column.name...), `:{"State":"Null","Value":null`...)
		case Unchanged:
			dst = append(append(dst, column.name...), `:{"State":"Unchanged","Value":null`...)
		}
		dst = append(dst, column.closing...)
	}
	return append(dst, '}')
}
