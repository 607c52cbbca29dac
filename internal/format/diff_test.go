package format

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"cdc/codec"
)

var (
	diffUsers = &codec.Table{Schema: "public", Name: "users", Key: []int{0}, Columns: []codec.Column{{Name: "id"}, {Name: "plan"}, {Name: "vip", BaseID: boolOID}}}
	diffPlace = codec.Place{Streamed: true, Transaction: codec.Transaction{CommitLSN: 9, XID: 741, CommittedAt: 1_793_008_800_123_456}}
)

const diffHeading = "2026-10-26 10:00:00.123 UTC  transaction 741\n"

// diffRow takes NULL and TOAST for the states that have no text.
func diffRow(texts ...string) (row []codec.Value) {
	for _, text := range texts {
		switch text {
		case "NULL":
			row = append(row, codec.Value{State: codec.Null})
		case "TOAST":
			row = append(row, codec.Value{State: codec.Unchanged})
		default:
			row = append(row, codec.Value{State: codec.Present, Text: []byte(text)})
		}
	}
	return row
}

func diffOf(colour bool, changes ...codec.Change) string {
	printer := Colour(&diff{}, colour)
	out := printer.Open(nil, codec.Heading{})
	for _, change := range changes {
		out = printer.Append(out, &change)
	}
	return string(printer.Close(out))
}

func planChange(was, is string) codec.Event {
	return codec.Event{Table: diffUsers, Operation: codec.Update, Before: diffRow("7", was, "t"), After: diffRow("7", is, "t")}
}

func TestDiffShowsWhatChanged(t *testing.T) {
	keyless, long := *diffUsers, strings.Repeat("é", 100)
	keyless.Key = nil
	for want, event := range map[string]codec.Event{
		"insert public.users id=7  plan: free  vip: false":     {Table: diffUsers, Operation: codec.Insert, After: diffRow("7", "free", "f")},
		"update public.users id=7  plan: free → paid":          planChange("free", "paid"),
		"update public.users id=7  (no change)":                planChange("free", "free"),
		`update public.users id=7  plan: null → "null"`:        planChange("NULL", "null"),
		`update public.users id=7  plan: "" → null`:            planChange("", "NULL"),
		`update public.users id=7  plan: "a → b" → "c  d: e"`:  planChange("a → b", "c  d: e"),
		`update public.users id=7  plan: "\x1b[2J\n" → "\xff"`: planChange("\x1b[2J\n", "\xff"),
		"update public.users id=7  vip: true":                  {Table: diffUsers, Operation: codec.Update, After: diffRow("7", "TOAST", "t")},
		"update public.users id=7  id: 7 → 8  plan: a  vip: true": {
			Table: diffUsers, Operation: codec.Update, KeyOnly: true, Before: diffRow("7", "NULL", "NULL"), After: diffRow("8", "a", "t"),
		},
		"delete public.users id=7":                       {Table: diffUsers, Operation: codec.Delete, KeyOnly: true, Before: diffRow("7", "NULL", "NULL")},
		"delete public.users  id: 7  plan: a  vip: null": {Table: &keyless, Operation: codec.Delete, Before: diffRow("7", "a", "NULL")},
		`message  billing: "a\x00"`:                      {Table: &codec.Table{}, Operation: codec.Message, Message: &codec.LogicalMessage{Prefix: "billing", Content: []byte("a\x00")}},
		"truncate public.users":                          {Table: diffUsers, Operation: codec.Truncate},

		"update public.users id=7  plan: a → " + long[:120] + "… (200 B)":           planChange("a", long),
		"update public.users id=7  plan: …" + long[:22] + "é → …" + long[:22] + "è": planChange(long+"é", long+"è"),
	} {
		if got := diffOf(false, codec.Change{Event: event, Place: diffPlace}); got != diffHeading+"  "+want+"\n" {
			t.Errorf("got\n%swant\n  %s", got, want)
		}
	}
}

func TestDiffGroupsByTransaction(t *testing.T) {
	row := codec.Event{Table: diffUsers, Operation: codec.Upsert, After: diffRow("7", "a", "t")}
	copied, next := row, diffPlace
	copied.Snapshot, next.Transaction.GTID = true, "0-1-5"
	described := codec.Event{Table: diffUsers, Operation: codec.Schema, Description: []byte(`{"Columns":[{"Name":"id","Type":"int"},{"Name":"n","Type":"text","Added":true}],"Dropped":["m"]}`)}
	got := diffOf(false, codec.Change{Event: described}, codec.Change{Event: copied}, codec.Change{Event: row},
		codec.Change{Event: planChange("a", "b"), Place: diffPlace}, codec.Change{Event: planChange("b", "c"), Place: diffPlace}, codec.Change{Event: planChange("c", "d"), Place: next})
	const want = `schema public.users  id: int  n: text (added)  m: (dropped)
copied
  upsert public.users id=7  plan: a  vip: true
polled
  upsert public.users id=7  plan: a  vip: true
` + diffHeading + `  update public.users id=7  plan: a → b
  update public.users id=7  plan: b → c
2026-10-26 10:00:00.123 UTC  transaction 0-1-5
  update public.users id=7  plan: c → d
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

// Whatever names and values hold, a change is one short line that steers no terminal, and two values that differ look different.
func FuzzDiff(f *testing.F) {
	f.Add("a\x1b]0;x\a", "\u009b2J\u202e", "\r\n")
	f.Add("t", strings.Repeat("x", 5000)+"a", strings.Repeat("x", 5000))
	colours := regexp.MustCompile("\x1b\\[[0-9]+m")
	f.Fuzz(func(t *testing.T, name, was, is string) {
		table := &codec.Table{Name: name, Columns: []codec.Column{{Name: name}}}
		change := codec.Change{Place: diffPlace, Event: codec.Event{Table: table, Operation: codec.Update,
			Before: []codec.Value{{State: codec.Present, Text: []byte(was)}}, After: []codec.Value{{State: codec.Present, Text: []byte(is)}}}}
		plain, coloured := diffOf(false, change), diffOf(true, change)
		line := strings.TrimSuffix(strings.TrimPrefix(plain, diffHeading), "\n")
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(char rune) bool { return !unicode.IsPrint(char) }) || len(line) > 20*len(name)+1400 {
			t.Fatalf("printed %q", line)
		}
		if coloured == plain || colours.ReplaceAllString(coloured, "") != plain {
			t.Fatalf("in colour %q, and without %q", coloured, plain)
		}
		if shown := excerptThatDiffers([]byte(was), []byte(is)); was != is &&
			string(appendValue(nil, &table.Columns[0], change.Before[0], shown)) == string(appendValue(nil, &table.Columns[0], change.After[0], shown)) {
			t.Fatalf("the difference does not show: %q", line)
		}
	})
}
