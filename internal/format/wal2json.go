package format

import (
	"bytes"
	"fmt"
	"time"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/jsontext"
)

// Wal2json is the output of PostgreSQL's plugin of that name, as pg_recvlogical writes it.
const Wal2json codec.Format = "wal2json"

// wal2json decides what is printed, and where transactions begin and end. Its version spells them.
type wal2json struct {
	options walOptions
	version walVersion

	open  bool
	place codec.Place // of the open transaction; copied rows that follow one another stand as one

	failure error

	last   *walTable
	tables map[*codec.Table]*walTable
}

// walVersion is one of wal2json's two formats.
type walVersion interface {
	begin(dst []byte, place *codec.Place) []byte
	commit(dst []byte, place *codec.Place) []byte
	prepare(table *walTable)
	row(dst []byte, table *walTable, change *codec.Change) []byte
	truncate(dst []byte, table *walTable, change *codec.Change) []byte
	message(dst []byte, change *codec.Change) []byte
}

func newWal2json(given *Options) Format {
	w := &wal2json{options: readWalOptions(given)}
	w.version = &walFirst{options: &w.options}
	if given.Choice("format-version", "1", "2") == "2" {
		w.version = &walSecond{options: &w.options}
		for _, setting := range []bool{false, true} { // the plugin heeds these in version 1 alone
			given.Tolerate(setting, "pretty-print", "write-in-chunks", "include-typmod")
		}
	}
	given.Tolerate(true, "include-typmod")
	given.Tolerate(false, "pretty-print", "write-in-chunks", "include-origin", "include-not-null", "include-default",
		"include-column-positions", "include-domain-data-type")
	return w
}

// Wal2jsonPrefixes returns the prefixes of the messages that the options ask for by name.
func Wal2jsonPrefixes(typed []string) []string {
	return readWalOptions(ParseOptions(Wal2json, typed)).prefixes
}

// Undivided is as with the plugin, which sends a transaction whole, and again from its beginning after a failure.
func (*wal2json) Undivided() {}

func (*wal2json) Check(origin *codec.Origin, table *codec.Table) error {
	if origin.Type != "postgresql" {
		return fault.New(fault.Usage, "--format wal2json is for PostgreSQL, and these changes are from %s", origin.Type).Hint("take them with --format batch or rows")
	}
	return NeedDeclared(Wal2json, table)
}

func (w *wal2json) Err() error { return w.failure }

func (w *wal2json) Open(dst []byte, _ codec.Heading) []byte {
	w.open = false
	return dst
}

func (w *wal2json) Close(dst []byte) []byte {
	if !w.open {
		return dst
	}
	w.open = false
	return w.version.commit(dst, &w.place)
}

func (w *wal2json) Append(dst []byte, change *codec.Change) []byte {
	if change.Opens {
		dst = w.Close(dst)
	}
	switch {
	case change.Operation == codec.CopyBegin && w.table(change.Table).wanted:
		// The copy stands for changes that the mirror has dropped, and a row that they deleted is told only by its absence.
		w.failure = fault.New(fault.Usage, "--format wal2json has no way to say that a copy replaces table %s, as a capture with --mirror does here", change.Table.Name).
			Hint("take those changes with --format batch or rows; for wal2json use a capture without --mirror")
		return dst
	case change.Operation.IsNotice():
		return dst
	case change.Message != nil && !change.Message.Transactional:
		return w.appendMessage(dst, change)
	case !w.open || change.Place.Transaction.CommitLSN != w.place.Transaction.CommitLSN || change.Place.Streamed != w.place.Streamed:
		dst = w.Close(dst)
		w.open, w.place = true, change.Place
		dst = w.version.begin(dst, &w.place)
	}
	if change.Message != nil {
		return w.appendMessage(dst, change)
	}
	switch table := w.table(change.Table); {
	case !table.wanted || !w.options.actions[change.Operation]:
		return dst
	case change.Operation == codec.Truncate:
		return w.version.truncate(dst, table, change)
	default:
		return w.version.row(dst, table, change)
	}
}

func (w *wal2json) appendMessage(dst []byte, change *codec.Change) []byte {
	if !w.options.wantsMessage(change.Message.Prefix) {
		return dst
	}
	return w.version.message(dst, change)
}

// table remembers what the changes of a table repeat, for a bounded number of tables.
func (w *wal2json) table(of *codec.Table) *walTable {
	const most = 2000
	if w.last != nil && w.last.Table == of {
		return w.last
	}
	if w.last = w.tables[of]; w.last == nil {
		if w.tables == nil || len(w.tables) >= most {
			w.tables = map[*codec.Table]*walTable{}
		}
		w.last = newWalTable(of, &w.options)
		w.version.prepare(w.last)
		w.tables[of] = w.last
	}
	return w.last
}

// appendWalMessage appends the fields that a message ends with. The plugin reads the content as a C string.
func appendWalMessage(dst []byte, message *codec.LogicalMessage) []byte {
	dst = jsontext.AppendAsPostgres(fmt.Appendf(dst, `,"transactional":%t,"prefix":`, message.Transactional), []byte(message.Prefix))
	content, _, _ := bytes.Cut(message.Content, []byte{0})
	return append(jsontext.AppendAsPostgres(append(dst, `,"content":`...), content), '}')
}

// appendWalTime appends the commit time as PostgreSQL spells it in UTC.
func appendWalTime(dst []byte, place *codec.Place) []byte {
	dst = time.UnixMicro(place.Transaction.CommittedAt).UTC().AppendFormat(append(dst, `"timestamp":"`...), "2006-01-02 15:04:05.999999")
	return append(dst, `+00"`...)
}

// appendWalLSN appends a field's name, which is given with its colon, and an LSN.
func appendWalLSN(dst []byte, name string, lsn uint64) []byte {
	return append(jsontext.AppendLSN(append(append(dst, name...), '"'), lsn), '"')
}
