package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cdc/internal/console"
)

func (postgresEngine) printServer(page *console.Page, found *inspection) {
	found.printReadiness(page)
	found.printSlots(page)
	found.printPublications(page)
}

func (found *inspection) printReadiness(page *console.Page) {
	server := found.Server
	page.Heading(fmt.Sprintf("PostgreSQL %s, database %s, role %s", server.Version, found.Database, server.Role))
	style, verdict := console.Good, "ready for listen: "
	if !server.Ready {
		style, verdict = console.Bad, "not ready for listen: "
	}
	limit := "a slot may hold any amount of WAL (max_slot_wal_keep_size)"
	if server.MaxSlotWalBytes != nil {
		limit = "a slot may hold " + page.Size(*server.MaxSlotWalBytes) + " of WAL"
	}
	page.Prose(style, verdict, fmt.Sprintf("wal_level is %s; %d of %d senders and %d of %d slots are free; %s",
		server.WalLevel, server.FreeSenders, server.MaxSenders, server.FreeSlots, server.MaxSlots, limit))
}

func (found *inspection) printSlots(page *console.Page) {
	page.Gap()
	if len(found.Slots) == 0 {
		page.Line(console.Plain, "There are no slots.")
		return
	}
	var rows [][]console.Cell
	for _, slot := range found.Slots {
		kind, pid := slot.Type, ""
		if slot.Plugin != nil {
			kind = *slot.Plugin
		}
		if slot.Reader != nil {
			pid = strconv.Itoa(slot.Reader.Pid)
		}
		why := console.Cell{Text: string(slot.Reason), Style: console.Caution}
		switch {
		case slot.Reason == keepingUp:
			why = console.Cell{}
		case slot.Reason == invalidated || slot.RetainedWalBytes >= troublingWal && slot.Reason != catchingUp:
			why.Style = console.Bad
		}
		rows = append(rows, []console.Cell{
			{Text: slot.Name}, {Text: kind}, {Text: pid},
			{Text: page.Size(slot.LagBytes)}, {Text: page.Size(slot.RetainedWalBytes)}, {Text: console.IfKnown(slot.SafeWalBytes, page.Size)}, why,
		})
	}
	page.Table([]console.Column{
		{Title: "SLOT"}, {Title: "PLUGIN"}, {Title: "PID", Figure: true},
		{Title: "LAG", Figure: true}, {Title: "RETAINED", Figure: true}, {Title: "ROOM", Figure: true}, {Title: "WHY"},
	}, rows)
	for _, slot := range found.Slots {
		if slot.Capture != nil {
			page.Prose(console.Plain, "  ", fmt.Sprintf("%s is read by capture %s.", slot.Name, *slot.Capture))
		}
		if slot.Database != nil && *slot.Database != found.Database {
			page.Prose(console.Plain, "  ", fmt.Sprintf("%s belongs to database %s.", slot.Name, *slot.Database))
		}
		explained := slices.ContainsFunc(found.Problems, func(p problem) bool { return strings.HasPrefix(p.Message, "slot "+slot.Name+" ") })
		if slot.Reader != nil && !explained {
			page.Prose(console.Plain, "  ", slot.Name+": "+slot.Explanation+".")
		}
	}
	found.printFailover(page)
}

func (found *inspection) printPublications(page *console.Page) {
	page.Gap()
	if len(found.Publications) == 0 {
		page.Prose(console.Plain, "", "This database has no publication, which listen and peek need; listen --setup and sync --setup make one.")
		return
	}
	var rows [][]console.Cell
	for _, publication := range found.Publications {
		tables := page.Count(publication.Tables)
		if publication.AllTables {
			tables = "all"
		}
		rows = append(rows, []console.Cell{{Text: publication.Name}, {Text: tables}, {Text: strings.Join(publication.Operations, ",")}})
	}
	page.Table([]console.Column{{Title: "PUBLICATION"}, {Title: "TABLES", Figure: true}, {Title: "SENDS"}}, rows)
}
