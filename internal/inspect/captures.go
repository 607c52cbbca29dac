package inspect

import (
	"cdc/internal/capture"
	"cdc/internal/pg"
)

// slotCaptures maps each slot of a server to the capture that reads it. A capture that cannot be read is left to cdc status.
func slotCaptures(dir string, server pg.Server) map[string]*capture.Capture {
	readers := map[string]*capture.Capture{}
	names, _ := capture.List(dir)
	for _, name := range names {
		if c, err := capture.Open(dir, name); err == nil && c.Config.Source.ID == server.SystemID && c.Config.Settings.Slot != "" {
			readers[c.Config.Settings.Slot] = c
		}
	}
	return readers
}
