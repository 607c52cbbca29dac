// Package batchtest writes batch lines for tests that need events which no source gives on demand.
//
// A row is written as `*id=1|name=ada|at:1184=2026-01-01 00:00:00+00`. A star marks a key column, and a number after a colon
// is the TypeId: by default 20 for a key column and 25 for any other. The value \N is null, and ~ is Unchanged.
package batchtest

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/goccy/go-json"
)

// Source gives events in order. The zero value is ready, and a copy of one replays from that point.
type Source struct {
	Publication string // eight hex digits
	Capture     string // a capture's unique id
	LSN         int    // of the latest transaction
	Second      int    // its commit time
	Ordinal     int    // of the latest event in it
	Number      int    // of the latest copied row
}

// Commit starts a transaction with one event. The rows are After, then Before; a delete has only Before.
func (s *Source) Commit(operation, table string, rows ...string) string {
	s.LSN, s.Second, s.Ordinal = s.LSN+1, s.Second+1, -1
	return s.Also(operation, table, rows...)
}

// Also adds an event to the latest transaction.
func (s *Source) Also(operation, table string, rows ...string) string {
	s.Ordinal++
	id := fmt.Sprintf("%x-%s%08x-%d", s.LSN, cmp.Or(s.Publication, "0000000a"), s.Second, s.Ordinal)
	at := time.Date(2026, 1, 1, 0, 0, s.Second, 0, time.UTC).Format(time.RFC3339)
	return s.event(id, operation, table, rows, fmt.Sprintf(`"TransactionId":1,"EventOrdinal":%d,"CommitTimestamp":%q`, s.Ordinal, at))
}

// Copy gives an event of a snapshot that is taken at the source's LSN.
func (s *Source) Copy(operation, table string, rows ...string) string {
	s.Number++
	id := fmt.Sprintf("%s-%d", cmp.Or(s.Capture, "first"), s.Number)
	return s.event(id, operation, table, rows, `"Snapshot":true,"TransactionId":null,"EventOrdinal":null,"CommitTimestamp":null`)
}

func (s *Source) event(id, operation, table string, rows []string, transaction string) string {
	if operation == "delete" {
		rows = []string{"", rows[0]}
	}
	rows = append(rows, "", "")
	after, keyAfter := image(rows[0])
	before, keyBefore := image(rows[1])
	kind := "full"
	switch before {
	case "null":
		if kind = "unavailable"; operation == "update" {
			keyBefore = keyAfter
		}
	case keyBefore:
		kind = "key-only"
	}
	schema := "public"
	if first, rest, qualified := strings.Cut(table, "."); qualified {
		schema, table = first, rest
	}
	return fmt.Sprintf(`{"ContractVersion":1,"SourceType":"postgresql","SourceId":"1","EventId":%q,"Database":"shop","Schema":%s,"Table":%s,"Operation":%q,`+
		`"KeyBefore":%s,"KeyAfter":%s,"Before":%s,"After":%s,"BeforeImageKind":%q,%s,"Position":{"CommitLsn":"0/%X","EndLsn":"0/%[11]X"}}`,
		id, quote(schema), quote(table), operation, keyBefore, keyAfter, before, after, kind, transaction, s.LSN)
}

func image(row string) (whole, key string) {
	var all, keys []string
	for field := range strings.FieldsFuncSeq(row, func(char rune) bool { return char == '|' }) {
		name, text, _ := strings.Cut(field, "=")
		name, typeID, _ := strings.Cut(name, ":")
		name, isKey := strings.CutPrefix(name, "*")
		value := cmp.Or(map[string]string{`\N`: `"Null","Value":null`, "~": `"Unchanged","Value":null`}[text], `"Value","Value":`+quote(text))
		if isKey {
			typeID = cmp.Or(typeID, "20")
		}
		if all = append(all, fmt.Sprintf(`%s:{"State":%s,"TypeId":%s}`, quote(name), value, cmp.Or(typeID, "25"))); isKey {
			keys = append(keys, all[len(all)-1])
		}
	}
	return object(all), object(keys)
}

func object(members []string) string {
	if members == nil {
		return "null"
	}
	return "{" + strings.Join(members, ",") + "}"
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// Line is a batch of the capture "shop", with its newline.
func Line(receipt string, events ...string) string {
	return fmt.Sprintf(`{"CaptureId":"shop","BatchId":%[1]q,"Receipt":%[1]q,"Partial":false,"Events":[%s]}`+"\n", receipt, strings.Join(events, ","))
}
