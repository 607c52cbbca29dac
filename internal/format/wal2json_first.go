package format

import (
	"strconv"

	"cdc/codec"
)

// walFirst is version 1: a line a transaction, in which a row is a list of names, one of types and one of values.
type walFirst struct {
	options *walOptions
	empty   bool  // the open transaction has no change yet
	shown   []int // the columns of the row in hand
}

func (v *walFirst) begin(dst []byte, place *codec.Place) []byte {
	dst, v.empty = append(dst, '{'), true
	if v.options.xids {
		dst = append(strconv.AppendUint(append(dst, `"xid":`...), uint64(place.Transaction.XID), 10), ',')
	}
	if v.options.lsn {
		dst = append(appendWalLSN(dst, `"nextlsn":`, place.EndLSN), ',')
	}
	if v.options.timestamp {
		dst = append(appendWalTime(dst, place), ',')
	}
	return append(dst, `"change":[`...)
}

func (*walFirst) commit(dst []byte, _ *codec.Place) []byte { return append(dst, "]}\n"...) }

// truncate prints nothing, since this version has no word for it.
func (*walFirst) truncate(dst []byte, _ *walTable, _ *codec.Change) []byte { return dst }

func (v *walFirst) message(dst []byte, change *codec.Change) []byte {
	if change.Message.Transactional {
		return appendWalMessage(append(v.separate(dst), `{"kind":"message"`...), change.Message)
	}
	return append(appendWalMessage(append(dst, `{"change":[{"kind":"message"`...), change.Message), "]}\n"...)
}

func (v *walFirst) separate(dst []byte) []byte {
	if v.empty {
		v.empty = false
		return dst
	}
	return append(dst, ',')
}

func (v *walFirst) prepare(table *walTable) {
	table.allLists, table.keyLists = v.appendLists(nil, "column", table, table.all), v.appendLists(nil, "key", table, table.Key)
	if !v.options.pk || len(table.primaryKey) == 0 || table.Declared.Identity != 'd' {
		return
	}
	typed := table.primaryKey
	if !v.options.types {
		typed = nil
	}
	table.pk = appendWalList([]byte(`,"pk":{"pknames":`), table, table.primaryKey, nameOf)
	table.pk = append(appendWalList(append(table.pk, `,"pktypes":`...), table, typed, typeNameOf), '}')
}

func (v *walFirst) row(dst []byte, table *walTable, change *codec.Change) []byte {
	dst = v.separate(dst)
	switch change.Operation {
	case codec.Update:
		dst = append(dst, `{"kind":"update"`...)
	case codec.Delete:
		dst = append(dst, `{"kind":"delete"`...)
	default:
		dst = append(dst, `{"kind":"insert"`...)
	}
	dst = append(dst, table.names...)
	if change.After != nil {
		dst = v.appendNewRow(append(dst, ','), table, change)
	}
	dst = append(dst, table.pk...)
	if row, columns := table.oldRow(change); row != nil {
		dst = append(v.appendOldRow(append(dst, `,"oldkeys":{`...), table, row, columns), '}')
	}
	return append(dst, '}')
}

func (v *walFirst) appendNewRow(dst []byte, table *walTable, change *codec.Change) []byte {
	v.shown = v.shown[:0]
	for column := range change.After {
		if sent(change, column) {
			v.shown = append(v.shown, column)
		}
	}
	if len(v.shown) == len(table.all) {
		return v.appendValues(append(dst, table.allLists...), table, change.After)
	}
	return v.appendValues(v.appendLists(dst, "column", table, v.shown), table, change.After)
}

// appendOldRow leaves out nulls.
func (v *walFirst) appendOldRow(dst []byte, table *walTable, row []codec.Value, columns []int) []byte {
	v.shown = v.shown[:0]
	for _, column := range columns {
		if row[column].State == codec.Present {
			v.shown = append(v.shown, column)
		}
	}
	if len(v.shown) == len(columns) && len(columns) == len(table.Key) {
		return v.appendValues(append(dst, table.keyLists...), table, row)
	}
	return v.appendValues(v.appendLists(dst, "key", table, v.shown), table, row)
}

// appendLists appends all that comes before a row's values. The fields' names begin with the word given.
func (v *walFirst) appendLists(dst []byte, word string, table *walTable, columns []int) []byte {
	field := func(dst []byte, ending string) []byte { return append(append(append(dst, '"'), word...), ending...) }
	dst = append(appendWalList(field(dst, `names":`), table, columns, nameOf), ',')
	if v.options.types {
		dst = append(appendWalList(field(dst, `types":`), table, columns, typeNameOf), ',')
	}
	if v.options.typeOIDs {
		dst = append(appendWalList(field(dst, `typeoids":`), table, columns, typeOIDOf), ',')
	}
	return field(dst, `values":[`)
}

func (v *walFirst) appendValues(dst []byte, table *walTable, row []codec.Value) []byte {
	for place, column := range v.shown {
		if place > 0 {
			dst = append(dst, ',')
		}
		dst = table.columns[column].appendValue(dst, &row[column])
	}
	return append(dst, ']')
}

func nameOf(column *walColumn) []byte     { return column.name }
func typeNameOf(column *walColumn) []byte { return column.typeName }
func typeOIDOf(column *walColumn) []byte  { return column.typeOID }

func appendWalList(dst []byte, table *walTable, columns []int, text func(*walColumn) []byte) []byte {
	dst = append(dst, '[')
	for place, column := range columns {
		if place > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, text(&table.columns[column])...)
	}
	return append(dst, ']')
}
