package codec

import "strconv"

// origin is an Origin with the JSON that every event repeats.
type origin struct {
	Origin
	opening  []byte // up to the event's id
	database []byte // after it
	stream   []byte // the part of an id that names source and publication; apply keeps its progress under it
}

func parseOrigin(in *scanner) *origin {
	text := func() string { return string(in.sized()) }
	parsed := &origin{Origin: Origin{Source{text(), text(), text()}, text(), text()}}
	parsed.opening = appendString([]byte(`{"ContractVersion":1,"SourceType":`), []byte(parsed.Type))
	parsed.opening = append(appendString(append(parsed.opening, `,"SourceId":`...), []byte(parsed.ID)), `,"EventId":`...)
	parsed.database = appendString([]byte(`,"Database":`), []byte(parsed.Database))
	parsed.stream = appendDigest(nil, appendSized(appendSized(appendSized(nil, parsed.ID), parsed.Database), parsed.Publication))
	return parsed
}

// layout is a Table with the JSON that every event repeats.
type layout struct {
	names   []byte // ,"Schema":…,"Table":…
	columns []columnLayout
	all     []int // every index
	key     []int
	cursor  []int
}

type columnLayout struct {
	Column
	name    []byte // as a JSON string
	opening []byte // in a batch, up to a value's text
	closing []byte // and after it
}

func parseLayout(in *scanner) *layout {
	parsed := &layout{names: appendString([]byte(`,"Schema":`), in.sized())}
	parsed.names = appendString(append(parsed.names, `,"Table":`...), in.sized())
	for count := in.below(len(in.rest)); count > 0 && !in.bad; count-- {
		column := Column{string(in.sized()), uint32(in.uvarint()), uint32(in.uvarint()), in.uvarint() != 0}
		name := appendString(nil, []byte(column.Name))
		parsed.all = append(parsed.all, len(parsed.columns))
		parsed.columns = append(parsed.columns, columnLayout{
			Column:  column,
			name:    name,
			opening: []byte(string(name) + `:{"State":"Value","Value":`),
			closing: []byte(`,"TypeId":` + strconv.FormatUint(uint64(column.TypeID), 10) + `}`),
		})
	}
	for _, indexes := range []*[]int{&parsed.key, &parsed.cursor} {
		for count := in.below(len(parsed.columns) + 1); count > 0 && !in.bad; count-- {
			*indexes = append(*indexes, in.below(len(parsed.columns)))
		}
	}
	return parsed
}
