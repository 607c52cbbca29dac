package format

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/schema"
)

// Diff is the format for people: a line a change, under a line for its transaction. It cuts values, so it is no record.
const Diff codec.Format = "diff"

// Colour has a format that is for people use colour, which it otherwise does not. It returns the same format.
func Colour(format Format, on bool) Format {
	if forPeople, is := format.(*diff); is {
		forPeople.colour = on
	}
	return format
}

// NewDiff returns the format Diff.
func NewDiff(colour bool) Format { return &diff{colour: colour} }

type diff struct {
	colour bool
	group  diffGroup // that the last line stands under; zero if none
}

// diffGroup is what one heading stands for.
type diffGroup struct {
	title       string
	transaction codec.Transaction
}

// gap parts the fields of a line. A value that holds one is quoted.
const gap = "  "

// Open forgets the last heading, so that a batch reads the same whatever came before it.
func (d *diff) Open(dst []byte, _ codec.Heading) []byte {
	d.group = diffGroup{}
	return dst
}

func (d *diff) Close(dst []byte) []byte { return dst }

func (d *diff) Append(dst []byte, change *codec.Change) []byte {
	if change.Operation.IsNotice() {
		d.group = diffGroup{}
		return append(d.appendDescription(d.appendSubject(dst, change), change.Description), '\n')
	}
	dst = d.appendSubject(append(d.appendHeading(dst, change), gap...), change)
	switch {
	case change.Message != nil:
		content := codec.Value{State: codec.Present, Text: change.Message.Content}
		dst = appendValue(d.appendLabel(dst, change.Message.Prefix), &codec.Column{}, content, excerpt{length: longestKey})
	case change.Latest() != nil:
		dst = d.appendColumns(d.appendKey(dst, change), change)
	case change.Operation == codec.Delete:
		dst = d.appendRemark(dst, "(the server does not log which row)")
	}
	return append(dst, '\n')
}

func (d *diff) appendHeading(dst []byte, change *codec.Change) []byte {
	group := diffGroup{title: "polled"}
	switch {
	case change.Place.Streamed:
		group = diffGroup{"transaction", change.Place.Transaction}
	case change.Snapshot || !change.Place.Polled():
		group.title = "copied"
	}
	if group == d.group {
		return dst
	}
	d.group = group
	dst = d.begin(dst, console.Faint)
	if !change.Place.Streamed {
		return append(d.end(append(dst, group.title...)), '\n')
	}
	tx := group.transaction
	if tx.CommittedAt != 0 {
		dst = append(time.UnixMicro(tx.CommittedAt).UTC().AppendFormat(dst, "2006-01-02 15:04:05.000 UTC"), gap...)
	}
	switch {
	case tx.GTID != "":
		dst = append(dst, "transaction "+console.Printable(tx.GTID)...)
	case tx.XID != 0:
		dst = strconv.AppendUint(append(dst, "transaction "...), uint64(tx.XID), 10)
	default:
		dst = append(dst, "outside any transaction"...)
	}
	return append(d.end(dst), '\n')
}

// appendSubject gives the operation and the table.
func (d *diff) appendSubject(dst []byte, change *codec.Change) []byte {
	style := console.Caution
	switch change.Operation {
	case codec.Insert, codec.Upsert:
		style = console.Good
	case codec.Delete, codec.Truncate:
		style = console.Bad
	}
	dst = d.end(append(d.begin(dst, style), change.Operation.String()...))
	if change.Table.Name == "" {
		return dst
	}
	dst = d.begin(append(dst, ' '), console.Strong)
	if change.Table.Schema != "" {
		dst = append(appendName(dst, change.Table.Schema), '.')
	}
	return d.end(appendName(dst, change.Table.Name))
}

// appendKey gives the key that the row had. If an update changed it, appendColumns shows how.
func (d *diff) appendKey(dst []byte, change *codec.Change) []byte {
	row := change.Before
	if row == nil {
		row = change.After
	}
	for _, index := range change.Table.Key {
		column := &change.Table.Columns[index]
		dst = append(appendName(append(dst, ' '), column.Name), '=')
		dst = appendValue(dst, column, row[index], excerpt{length: longestKey})
	}
	return dst
}

// appendColumns gives what changed, where the source says what was there before, and else all that it sent.
func (d *diff) appendColumns(dst []byte, change *codec.Change) []byte {
	start := len(dst)
	for index, is := range change.Latest() {
		column, inKey := &change.Table.Columns[index], slices.Contains(change.Table.Key, index)
		knowsOld := change.Before != nil && (inKey || !change.KeyOnly) && change.Before[index].State != codec.Unchanged
		switch {
		case is.State == codec.Unchanged:
		case knowsOld && change.After != nil:
			dst = d.appendDifference(dst, column, change.Before[index], is)
		case !inKey && (knowsOld || change.After != nil):
			dst = appendValue(d.appendLabel(dst, column.Name), column, is, excerpt{length: longestValue})
		}
	}
	if len(dst) == start && change.Operation == codec.Update {
		dst = d.appendRemark(dst, "(no change)")
	}
	return dst
}

func (d *diff) appendRemark(dst []byte, remark string) []byte {
	return d.end(append(d.begin(append(dst, gap...), console.Faint), remark...))
}

func (d *diff) appendDifference(dst []byte, column *codec.Column, was, is codec.Value) []byte {
	if was.State == is.State && (is.State != codec.Present || bytes.Equal(was.Text, is.Text)) {
		return dst
	}
	shown := excerptThatDiffers(was.Text, is.Text)
	dst = d.end(appendValue(d.begin(d.appendLabel(dst, column.Name), console.Bad), column, was, shown))
	return d.end(appendValue(d.begin(append(dst, " → "...), console.Good), column, is, shown))
}

func (d *diff) appendLabel(dst []byte, name string) []byte {
	dst = appendName(d.begin(append(dst, gap...), console.Faint), name)
	return append(d.end(append(dst, ':')), ' ')
}

// appendDescription gives a schema event's columns, and how they differ from the last ones.
func (d *diff) appendDescription(dst, text []byte) []byte {
	var table schema.Description
	if json.Unmarshal(text, &table) != nil { // the other notices have none
		return dst
	}
	if table.Gone {
		return append(dst, gap+"(no longer captured)"...)
	}
	if table.Was != nil {
		dst = append(appendName(append(dst, " (was "...), table.Was.String()), ')')
	}
	for _, column := range table.Columns {
		dst = appendName(d.appendLabel(dst, column.Name), column.Type)
		switch {
		case column.Added:
			dst = append(dst, " (added)"...)
		case column.Was != "":
			dst = append(appendName(append(dst, " (was "...), column.Was), ')')
		}
	}
	for _, name := range table.Dropped {
		dst = append(d.appendLabel(dst, name), "(dropped)"...)
	}
	return dst
}

func (d *diff) begin(dst []byte, style console.Style) []byte {
	if !d.colour {
		return dst
	}
	return append(append(append(dst, "\x1b["...), style...), 'm')
}

func (d *diff) end(dst []byte) []byte { return d.begin(dst, "0") }
