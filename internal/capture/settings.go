package capture

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// The values of Settings.Feedback.
const (
	FeedbackAck     = "ack"
	FeedbackJournal = "journal"
)

// NoCursor is the Settings.Cursor of a table that is followed by reconciling alone.
const NoCursor = "none"

// Settings are the flags that a capture remembers until they are given again.
// Those tagged binds name the source, and change only after a reset; but a poll of one table may become one of many.
// Those tagged since are unknown to a release that reads only an older format, so setting one raises the capture's version.
type Settings struct {
	Slot        string   `json:",omitempty" flag:"slot" binds:"true"`
	Publication string   `json:",omitempty" flag:"publication" binds:"true"`
	Feedback    string   `json:",omitempty" flag:"feedback"`
	Allow       []string `json:",omitempty" flag:"allow"`
	Tables      []string `json:",omitempty" flag:"table"`
	Snapshot    bool     `json:",omitempty" flag:"snapshot"`
	StreamOnly  bool     `json:",omitempty" flag:"stream-only"`

	Schema     string    `json:",omitempty" flag:"schema" binds:"one-table"`
	Table      string    `json:",omitempty" flag:"table" binds:"one-table"`
	Key        []string  `json:",omitempty" flag:"key" binds:"one-table"`
	Cursor     string    `json:",omitempty" flag:"cursor" binds:"one-table"`
	SoftDelete string    `json:",omitempty" flag:"soft-delete" binds:"true"`
	From       string    `json:",omitempty" flag:"from"`
	Interval   Duration  `json:",omitempty" flag:"interval"`
	PageSize   int       `json:",omitempty" flag:"page-size"`
	Overlap    *Duration `json:",omitempty" flag:"overlap"`
	Reconcile  *Duration `json:",omitempty" flag:"reconcile"` // nil is off

	ExcludeColumns []string `json:",omitempty" flag:"exclude-column"`
	MaxBacklog     int64    `flag:"max-backlog"`

	// At most one of these is set.
	RetainFor  Duration `json:",omitempty" flag:"retain" since:"2"`
	RetainSize int64    `json:",omitempty" flag:"retain" since:"2"`

	Mirror          bool     `json:",omitempty" flag:"mirror" since:"2"`
	Setup           bool     `json:",omitempty" flag:"setup" since:"2"`
	Messages        []string `json:",omitempty" flag:"messages" since:"2"`
	MadeSlot        bool     `json:",omitempty" since:"2"` // by --setup, so cdc drop removes it
	MadePublication bool     `json:",omitempty" since:"2"`

	Jobs int `json:",omitempty" flag:"jobs" since:"2"` // zero for one

	// A poll of many tables has Tables or AllTables in place of Table.
	AllTables bool     `json:",omitempty" flag:"all-tables" since:"2"`
	Cursors   []string `json:",omitempty" flag:"cursor" since:"2"` // TABLE=COLUMN
	Keys      []string `json:",omitempty" flag:"key" since:"2"`    // TABLE=COLUMNS

	// The destination of cdc sync.
	To       string   `json:",omitempty" flag:"to" since:"2"` // without its password
	ToDriver string   `json:",omitempty" flag:"to-driver" since:"2"`
	Map      []string `json:",omitempty" flag:"map" since:"2"`
}

// Duration is stored and shown as "1m30s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// with returns the settings with those flags replaced that were given.
func (s Settings) with(flags Settings, given func(flag string) bool) Settings {
	for field, value := range reflect.ValueOf(&s).Elem().Fields() {
		if flag := field.Tag.Get("flag"); flag != "" && given(flag) {
			value.Set(reflect.ValueOf(flags).FieldByIndex(field.Index))
		}
	}
	return s
}

// version returns the oldest format that can hold the settings.
func (s Settings) version() int {
	for field, value := range reflect.ValueOf(s).Fields() {
		isSet := !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0)
		if isSet && field.Tag.Get("since") != "" {
			return newestVersion
		}
	}
	return firstVersion
}

func (s Settings) manyTables() bool { return s.AllTables || len(s.Tables) > 0 }

// differences describes each binding flag that other sets otherwise.
func (s Settings) differences(other Settings) []string {
	show := func(value reflect.Value) string {
		if value.Len() == 0 {
			return "none"
		}
		return strings.Trim(fmt.Sprintf("%q", value.Interface()), "[]")
	}
	var found []string
	for field, value := range reflect.ValueOf(s).Fields() {
		if binds := field.Tag.Get("binds"); binds == "" || binds == "one-table" && other.manyTables() {
			continue
		}
		if bound, named := show(value), show(reflect.ValueOf(other).FieldByIndex(field.Index)); bound != named {
			found = append(found, fmt.Sprintf("--%s %s, not %s", field.Tag.Get("flag"), bound, named))
		}
	}
	return found
}
