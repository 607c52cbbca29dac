package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/jsontext"
)

// version stands where Debezium gives its own.
const version = "3.7.1.cdc"

// sourceBlock is what the changes of one place share, worked out once.
type sourceBlock struct {
	place        codec.Place
	milliseconds []byte // of the commit
	finer        []byte // its fields ts_us and ts_ns
}

func (s *sourceBlock) enter(place *codec.Place) {
	if *place == s.place {
		return
	}
	at := place.Transaction.CommittedAt
	s.place, s.milliseconds = *place, strconv.AppendInt(s.milliseconds[:0], at/1000, 10)
	s.finer = strconv.AppendInt(append(s.finer[:0], `,"ts_us":`...), at, 10)
	s.finer = strconv.AppendInt(append(s.finer, `,"ts_ns":`...), at*1000, 10)
}

func (e *Encoder) appendKey(dst []byte, table *layout, change *codec.Change, row []codec.Value) (_ []byte, err error) {
	dst = append(dst, table.keySchema...)
	if change.Operation == codec.Message {
		dst = append(jsontext.AppendString(append(dst, `{"prefix":`...), []byte(change.Message.Prefix)), '}')
	} else if dst, err = e.appendRow(dst, table.key, change, row, false); err != nil {
		return nil, err
	}
	return closeSchema(dst, table.keySchema), nil
}

func closeSchema(dst, opening []byte) []byte {
	if opening == nil {
		return dst
	}
	return append(dst, '}')
}

func (e *Encoder) appendValue(dst []byte, table *layout, change *codec.Change, r *record) (_ []byte, err error) {
	e.source.enter(&change.Place)
	dst = append(dst, table.valueSchema...)
	if r.op == opMessage {
		return closeSchema(e.appendLogicalMessage(dst, table, change), table.valueSchema), nil
	}
	if dst, err = e.appendRow(append(dst, `{"before":`...), table.fields, change, r.before, change.KeyOnly); err != nil {
		return nil, err
	}
	if dst, err = e.appendRow(append(dst, `,"after":`...), table.fields, change, r.after, false); err != nil {
		return nil, err
	}
	dst = append(append(e.appendSource(dst, table, change), `,"transaction":null,"op":"`...), r.op)
	dst = append(append(append(dst, `","ts_ms":`...), e.source.milliseconds...), e.source.finer...)
	return closeSchema(append(dst, '}'), table.valueSchema), nil
}

func (e *Encoder) appendLogicalMessage(dst []byte, table *layout, change *codec.Change) []byte {
	dst = e.appendSource(append(append(dst, `{"op":"m","ts_ms":`...), e.source.milliseconds...), table, change)
	dst = jsontext.AppendString(append(dst, `,"transaction":null,"message":{"prefix":`...), []byte(change.Message.Prefix))
	return append(appendBinary(append(dst, `,"content":`...), change.Message.Content, e.settings.Binaries), "}}"...)
}

func (e *Encoder) appendSource(dst []byte, table *layout, change *codec.Change) []byte {
	dst = append(append(dst, table.sourceOpening...), e.source.milliseconds...)
	switch {
	case change.Operation == codec.Upsert:
		dst = append(dst, `,"snapshot":"true"`...)
	case e.settings.NullAsDefault:
		dst = append(dst, `,"snapshot":"false"`...)
	default:
		dst = append(dst, `,"snapshot":null`...)
	}
	dst = table.engine.appendSequence(append(dst, table.database...), change)
	dst = append(append(dst, e.source.finer...), table.names...)
	return append(table.engine.appendPosition(dst, change), '}')
}

// appendRow gives a row's fields. Of a keyOnly row the server has sent just the replica identity, and nulls for the rest.
func (e *Encoder) appendRow(dst []byte, fields []field, change *codec.Change, row []codec.Value, keyOnly bool) ([]byte, error) {
	if row == nil {
		return append(dst, "null"...), nil
	}
	if len(fields) == 0 {
		return append(dst, "{}"...), nil
	}
	for i := range fields {
		f := &fields[i]
		dst = append(dst, f.opening...)
		value := &row[f.column]
		switch {
		case keyOnly && !f.identifies:
			dst = append(dst, f.absent...)
		case value.State == codec.Present:
			encode := f.encode
			if f.encodeCopied != nil && change.Operation == codec.Upsert {
				encode = f.encodeCopied
			}
			encoded, err := encode(dst, value.Text)
			if err == nil {
				dst = encoded
			} else if errors.Is(err, errZeroDate) {
				dst = append(dst, f.absent...)
			} else {
				return nil, f.refusal(change, err)
			}
		case value.State == codec.Null:
			if f.hidesNull {
				e.warnOfHiddenNull(f, change.Table)
			}
			dst = append(dst, f.null...)
		case f.unavailable == nil:
			return nil, f.refusal(change, &unfit{"was not sent, being large and unchanged, and its type has no room for a placeholder", takeAnotherFormat})
		default:
			dst = append(dst, f.unavailable...)
		}
	}
	return append(dst, '}'), nil
}

func (e *Encoder) warnOfHiddenNull(f *field, table *codec.Table) {
	f.hidesNull = false
	e.warnings.Once(fmt.Sprintf("a null in column %s of %s.%s is given as %.80s, since Kafka Connect puts a column's default in its place", f.name, table.Schema, table.Name, f.null),
		"to keep nulls: -o value.converter.replace.null.with.default=false")
}

// unfit says that a value has no spelling under the settings.
type unfit struct{ what, cure string }

func (u *unfit) Error() string { return u.what }

const takeAnotherFormat = "take this batch with --format batch or rows"

var (
	errMalformed = &unfit{"is not spelt as its type is", takeAnotherFormat}

	// errZeroDate is for MySQL's dates with a zero in them, which Debezium takes for no value.
	errZeroDate = errors.New("a zero date")
)

// refusal does not quote the value, which may be private.
func (f *field) refusal(change *codec.Change, cause error) error {
	reason, _ := errors.AsType[*unfit](cause)
	reason = cmp.Or(reason, errMalformed)
	return fault.New(fault.Refused, "--format debezium cannot give event %s: the value in column %s of %s.%s %s",
		change.AppendID(nil), f.name, change.Table.Schema, change.Table.Name, reason.what).Hint("%s", reason.cure)
}
