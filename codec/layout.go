package codec

import (
	"strconv"

	"cdc/internal/jsontext"
)

// layout is the JSON that every event of a table repeats.
type layout struct {
	table   *Table
	names   []byte // ,"Schema":…,"Table":…
	columns []columnLayout
	all     []int // every index
	key     []int
}

type columnLayout struct {
	name    []byte // as a JSON string
	opening []byte // in a batch, up to a value's text
	closing []byte // and after it
}

func newLayout(table *Table) *layout {
	made := &layout{table: table, key: table.Key}
	made.names = jsontext.AppendString([]byte(`,"Schema":`), []byte(table.Schema))
	made.names = jsontext.AppendString(append(made.names, `,"Table":`...), []byte(table.Name))
	for index, column := range table.Columns {
		name := jsontext.AppendString(nil, []byte(column.Name))
		made.all = append(made.all, index)
		made.columns = append(made.columns, columnLayout{
			name:    name,
			opening: []byte(string(name) + `:{"State":"Value","Value":`),
			closing: []byte(`,"TypeId":` + strconv.FormatUint(uint64(column.TypeID), 10) + `}`),
		})
	}
	return made
}

// maxLayouts bounds the memory that tables of the past take.
const maxLayouts = 2000

// layouts remembers the layouts of the tables seen lately. The zero value is ready.
type layouts struct {
	last  *layout
	known map[*Table]*layout
}

func (l *layouts) of(table *Table) *layout {
	if l.last != nil && l.last.table == table {
		return l.last
	}
	if l.last = l.known[table]; l.last != nil {
		return l.last
	}
	if l.known == nil || len(l.known) >= maxLayouts {
		l.known = map[*Table]*layout{}
	}
	l.last = newLayout(table)
	l.known[table] = l.last
	return l.last
}
