package export

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"cdc/internal/destination"
	"cdc/internal/export/internal/datafile"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// longestFolder is below the 255 bytes that file systems allow a name.
const longestFolder = 200

// folder holds the events that came under one name. What it has had stays with the name, since a replay brings old events under old names.
type folder struct {
	Streams  []stream
	CopiedAt uint64 `json:",omitempty"` // the position of the latest snapshot
	HasRows  bool   `json:",omitempty"`
	Fields   []field
	Delta    deltaLog `json:",omitzero"`

	name   string
	holder *table // that has the name now, or nil
}

type stream struct {
	Publication string `json:",omitempty"`
	Capture     string `json:",omitempty"`
	History     destination.History
}

// field is a column of the folder's files. It never changes its type, so that the files can always be read together by name.
type field struct {
	Name   string
	Column string // the source's name for it
	Type   datafile.Type
}

// folderName spells a table's name so that it means nothing to a file system, a URL, a pattern or a reader of partitions.
func folderName(name schema.Name) string {
	spelt := escapeName(name.Name)
	if name.Schema != "" {
		spelt = escapeName(name.Schema) + "." + spelt
	}
	if rest, hidden := strings.CutPrefix(spelt, "_"); hidden { // readers pass over such a folder, and _cdc is ours
		spelt = "~5F" + rest
	}
	if len(spelt) > longestFolder {
		spelt = fmt.Sprintf("%s~~%016x", strings.ToValidUTF8(spelt[:longestFolder], ""), xxhash.Sum64String(spelt))
	}
	return spelt
}

func escapeName(name string) string {
	var spelt strings.Builder
	for _, char := range name {
		if unicode.IsLetter(char) || unicode.IsDigit(char) || char == '_' || char == '-' {
			spelt.WriteRune(char)
			continue
		}
		for _, part := range []byte(string(char)) {
			fmt.Fprintf(&spelt, "~%02X", part)
		}
	}
	return spelt.String()
}

// fieldFor returns the name under which the files hold a column of that type.
func (f *folder) fieldFor(column string, t datafile.Type) string {
	if i := slices.IndexFunc(f.Fields, func(known field) bool { return known.Column == column && known.Type == t }); i >= 0 {
		return f.Fields[i].Name
	}
	name := freeName(strings.Map(replaceForbidden, column), func(name string) bool {
		return slices.ContainsFunc(f.Fields, func(known field) bool { return strings.EqualFold(known.Name, name) }) ||
			slices.ContainsFunc(ownFields, func(own datafile.Field) bool { return strings.EqualFold(own.Name, name) })
	})
	f.Fields = append(f.Fields, field{name, column, t})
	return name
}

// replaceForbidden takes out what Spark and Delta Lake refuse in a column's name.
func replaceForbidden(char rune) rune {
	if strings.ContainsRune(" ,;{}()=", char) || unicode.IsControl(char) {
		return '_'
	}
	return char
}

// freeName returns the first of name, name_2, name_3… that is not taken.
func freeName(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}

// knowsStreamOf reports whether the folder has had an event of the same stream. That of a notice is its capture's.
func (f *folder) knowsStreamOf(e *destination.Event) bool {
	publication, capture, _, err := e.Locate()
	index := f.streamIndex(publication, capture)
	return err == nil && index >= 0 && len(f.Streams[index].History) > 0
}

func (f *folder) streamIndex(publication, capture []byte) int {
	return slices.IndexFunc(f.Streams, func(s stream) bool { return s.Publication == string(publication) && s.Capture == string(capture) })
}

// once calls store unless the folder has had the event, and records the event if that succeeds.
func (f *folder) once(e *destination.Event, store func() error) error {
	publication, capture, at, err := e.Locate()
	if err != nil {
		return err
	}
	index := f.streamIndex(publication, capture)
	if index < 0 {
		index, f.Streams = len(f.Streams), append(f.Streams, stream{Publication: string(publication), Capture: string(capture)})
	}
	history := &f.Streams[index].History
	verdict := history.Judge(e, at)
	switch {
	case verdict == destination.Replayed, verdict == destination.TooEarly && e.Streamed && f.CopiedAt > at.Commit:
		return nil
	case verdict == destination.TooEarly:
		return fault.New(fault.Destination, "it is older than the first event that the lake was given of its table, so it can be neither skipped nor stored in order").
			Hint("export these batches into a new place")
	}
	if err := store(); err != nil {
		return err
	}
	history.Record(e, at, verdict)
	if e.Snapshot {
		f.CopiedAt = e.CommitLSN
	}
	return nil
}
