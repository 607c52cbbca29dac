package format

import (
	"cmp"
	"slices"
	"strconv"

	"cdc/codec"
)

// walSecond is version 2: a line a change, between lines for its transaction's beginning and end.
type walSecond struct {
	options *walOptions
	stamp   []byte // the fields that every line of the open transaction has after its action
}

func (v *walSecond) begin(dst []byte, place *codec.Place) []byte {
	v.stamp = v.stamp[:0]
	if v.options.xids {
		v.stamp = strconv.AppendUint(append(v.stamp, `,"xid":`...), uint64(place.Transaction.XID), 10)
	}
	if v.options.timestamp {
		v.stamp = appendWalTime(append(v.stamp, ','), place)
	}
	return v.appendBoundary(dst, `{"action":"B"`, place)
}

func (v *walSecond) commit(dst []byte, place *codec.Place) []byte {
	return v.appendBoundary(dst, `{"action":"C"`, place)
}

func (v *walSecond) appendBoundary(dst []byte, action string, place *codec.Place) []byte {
	if !v.options.transaction {
		return dst
	}
	dst = append(append(dst, action...), v.stamp...)
	if v.options.lsn {
		dst = appendWalLSN(appendWalLSN(dst, `,"lsn":`, place.Transaction.CommitLSN), `,"nextlsn":`, place.EndLSN)
	}
	return append(dst, "}\n"...)
}

// appendLSN gives a copied row, which has none of its own, that of its copy.
func (v *walSecond) appendLSN(dst []byte, change *codec.Change) []byte {
	if !v.options.lsn {
		return dst
	}
	return appendWalLSN(dst, `,"lsn":`, cmp.Or(change.LSN, change.Place.EndLSN))
}

func (v *walSecond) appendOpening(dst []byte, action string, change *codec.Change) []byte {
	return v.appendLSN(append(append(dst, action...), v.stamp...), change)
}

func (v *walSecond) truncate(dst []byte, table *walTable, change *codec.Change) []byte {
	return append(append(v.appendOpening(dst, `{"action":"T"`, change), table.names...), "}\n"...)
}

func (v *walSecond) message(dst []byte, change *codec.Change) []byte {
	dst = append(dst, `{"action":"M"`...)
	if change.Message.Transactional {
		dst = append(dst, v.stamp...)
	}
	if !change.Message.Transactional && v.options.xids {
		dst = append(dst, `,"xid":null`...)
	}
	if !change.Message.Transactional && v.options.timestamp {
		dst = append(dst, `,"timestamp":null`...)
	}
	return append(appendWalMessage(v.appendLSN(dst, change), change.Message), '\n')
}

func (v *walSecond) prepare(table *walTable) {
	for i := range table.columns {
		column := &table.columns[i]
		column.opening = append(v.describe(column), `,"value":`...)
	}
	if v.options.pk {
		table.pk = appendWalList([]byte(`,"pk":`), table, table.primaryKey, func(column *walColumn) []byte { return append(v.describe(column), '}') })
	}
}

// describe opens a column's object, and gives it all but a value.
func (v *walSecond) describe(column *walColumn) []byte {
	text := slices.Concat([]byte(`{"name":`), column.name)
	if v.options.types {
		text = append(append(text, `,"type":`...), column.typeName...)
	}
	if v.options.typeOIDs {
		text = append(append(text, `,"typeoid":`...), column.typeOID...)
	}
	return text
}

func (v *walSecond) row(dst []byte, table *walTable, change *codec.Change) []byte {
	action := `{"action":"I"`
	switch change.Operation {
	case codec.Update:
		action = `{"action":"U"`
	case codec.Delete:
		action = `{"action":"D"`
	}
	dst = append(v.appendOpening(dst, action, change), table.names...)
	if change.After != nil {
		dst = append(dst, `,"columns":[`...)
		for column := range change.After {
			if sent(change, column) {
				dst = table.columns[column].appendObject(dst, &change.After[column])
			}
		}
		dst = append(dst, ']')
	}
	if row, columns := table.oldRow(change); row != nil {
		dst = append(dst, `,"identity":[`...)
		for _, column := range columns {
			if row[column].State != codec.Unchanged {
				dst = table.columns[column].appendObject(dst, &row[column])
			}
		}
		dst = append(dst, ']')
	}
	return append(append(dst, table.pk...), "}\n"...)
}

// appendObject adds a column to the open list that dst ends in.
func (c *walColumn) appendObject(dst []byte, value *codec.Value) []byte {
	if dst[len(dst)-1] != '[' {
		dst = append(dst, ',')
	}
	return append(c.appendValue(append(dst, c.opening...), value), '}')
}
