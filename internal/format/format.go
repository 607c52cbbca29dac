// Package format prints changes. Each format is one file, and sees only events.Change: no clock, catalog or journal,
// so a batch reads the same on every replay.
package format

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"cdc/internal/events"
)

// Format prints batches: Open, then Append for each change, then Close. Each appends to dst and returns it,
// so that a caller can write a long batch in pieces. A Format is for one goroutine.
type Format interface {
	Open(dst []byte, heading Heading) []byte
	Append(dst []byte, change *events.Change) []byte
	Close(dst []byte) []byte
}

// Heading is what a batch says of itself.
type Heading struct {
	CaptureID string
	BatchID   string
	Receipt   string
	Partial   bool
}

var formats = map[string]func() Format{
	"batch": func() Format { return &batch{} },
	"rows":  func() Format { return &rows{} },
}

// Names lists the formats.
func Names() []string { return slices.Sorted(maps.Keys(formats)) }

// New returns the format of that name. Any other name stands for batch, the default.
func New(name string) Format {
	if newFormat, known := formats[name]; known {
		return newFormat()
	}
	return &batch{}
}

// appendTimestamp gives the commit time as JSON.
func appendTimestamp(dst []byte, place *events.Place) []byte {
	if !place.Streamed {
		return append(dst, "null"...)
	}
	dst = time.UnixMicro(place.Transaction.CommittedAt).UTC().AppendFormat(append(dst, '"'), "2006-01-02T15:04:05.000000")
	return append(dst, `Z"`...)
}

// appendLSN spells an LSN as PostgreSQL does.
func appendLSN(dst []byte, lsn uint64) []byte {
	start := len(dst)
	dst = strconv.AppendUint(append(strconv.AppendUint(dst, lsn>>32, 16), '/'), lsn&0xFFFFFFFF, 16)
	for i := start; i < len(dst); i++ {
		if dst[i] >= 'a' {
			dst[i] -= 'a' - 'A'
		}
	}
	return dst
}

// closeEvent adds the fields that most events lack, and the closing brace.
func closeEvent(dst []byte, change *events.Change) []byte {
	if change.Description != nil {
		dst = append(append(dst, `,"Description":`...), change.Description...)
	}
	if change.Snapshot {
		dst = append(dst, `,"Snapshot":true`...)
	}
	return append(dst, '}')
}
