package codec

import "strconv"

func appendHeading(dst []byte, heading Heading) []byte {
	dst = appendString(append(dst, `{"CaptureId":`...), []byte(heading.CaptureID))
	dst = appendString(append(dst, `,"BatchId":`...), []byte(heading.BatchID))
	dst = appendString(append(dst, `,"Receipt":`...), []byte(heading.Receipt))
	dst = strconv.AppendBool(append(dst, `,"Partial":`...), heading.Partial)
	return append(dst, `,"Events":[`...)
}

func (r *Renderer) appendBatchEvent(dst []byte, event *image) []byte {
	table := event.table
	dst = r.appendEventID(append(dst, r.origin.opening...), event)
	dst = append(append(dst, r.origin.database...), table.names...)
	dst = append(append(dst, `,"Operation":"`...), event.operation().String()...)
	dst = table.appendTextKey(append(dst, `","KeyBefore":`...), event.keyBefore())
	dst = table.appendTextKey(append(dst, `,"KeyAfter":`...), event.after)

	kind, shown := "full", table.all
	switch {
	case event.before == nil:
		kind = "unavailable"
	case event.tag&flagKeyOnly != 0:
		kind, shown = "key-only", table.key
	}
	dst = table.appendTextRow(append(dst, `,"Before":`...), event.before, shown)
	dst = table.appendTextRow(append(dst, `,"After":`...), event.after, table.all)
	dst = append(append(dst, `,"BeforeImageKind":"`...), kind...)

	if r.group.streamed {
		dst = strconv.AppendUint(append(dst, `","TransactionId":`...), uint64(r.group.XID), 10)
		dst = strconv.AppendUint(append(dst, `,"EventOrdinal":`...), event.number, 10)
	} else {
		dst = append(dst, `","TransactionId":null,"EventOrdinal":null`...)
	}
	dst = append(append(append(dst, `,"CommitTimestamp":`...), r.timestamp...), `,"Position":`...)
	if r.group.streamed || r.group.endLSN != 0 {
		dst = append(dst, r.position...)
	} else {
		dst = table.appendRowPosition(dst, event.latest())
	}
	return closeEvent(dst, event)
}

func closeEvent(dst []byte, event *image) []byte {
	if event.description != nil {
		dst = append(append(dst, `,"Description":`...), event.description...)
	}
	if event.tag&flagSnapshot != 0 {
		dst = append(dst, `,"Snapshot":true`...)
	}
	return append(dst, '}')
}

func (l *layout) appendTextKey(dst []byte, row []Value) []byte {
	if len(l.key) == 0 {
		row = nil
	}
	return l.appendTextRow(dst, row, l.key)
}

func (l *layout) appendTextRow(dst []byte, row []Value, shown []int) []byte {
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
			dst = appendString(append(dst, column.opening...), value.Text)
		case Null:
			dst = append(append(dst, column.name...), `:{"State":"Null","Value":null`...)
		case Unchanged:
			dst = append(append(dst, column.name...), `:{"State":"Unchanged","Value":null`...)
		}
		dst = append(dst, column.closing...)
	}
	return append(dst, '}')
}

// appendRowPosition gives a polled row's own position.
func (l *layout) appendRowPosition(dst []byte, row []Value) []byte {
	if row == nil {
		return append(dst, `{"cursor":null,"pk":[]}`...)
	}
	dst = append(dst, `{"cursor":`...)
	if len(l.cursor) == 0 {
		dst = append(dst, "null"...)
	} else {
		dst = l.columns[l.cursor[0]].appendPlain(dst, row[l.cursor[0]])
	}
	dst = append(dst, `,"pk":[`...)
	for place, index := range l.key {
		if place > 0 {
			dst = append(dst, ',')
		}
		dst = l.columns[index].appendPlain(dst, row[index])
	}
	return append(dst, "]}"...)
}
