package listen

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"cdc/internal/fault"
	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// The stream says nothing when a publication changes, so the catalog is compared with the state:
// at the start, now and then, and when a table turns up that the state does not know.

func (a *attempt) readPublication(ctx context.Context) error {
	start := time.Now()
	var publication *pg.Publication
	err := pg.Ask(ctx, func(ctx context.Context) (err error) {
		publication, err = pg.ReadPublication(ctx, a.session.Conn, a.server.Major(), a.settings.Publication)
		return err
	})
	if err == nil && publication == nil {
		err = pg.MissingPublication(a.settings.Publication)
	}
	if err == nil {
		// A publication of thousands of tables is read less often.
		a.publication, a.chores.publicationDue = publication, time.Now().Add(min(max(50*time.Since(start), checkInterval), 20*time.Second))
	}
	return err
}

func (a *attempt) passingTables() (passing []*pg.PublishedTable) {
	for i := range a.publication.Tables {
		published := &a.publication.Tables[i]
		if passes, _, _ := a.filter.apply(published.OID, shapeOf(published)); passes {
			passing = append(passing, published)
		}
	}
	return passing
}

// adopt takes a table into the state, and into the snapshot if one is unfinished.
func (a *attempt) adopt(published *pg.PublishedTable) {
	described, started := shapeOf(published), a.state.Tables[published.OID] != nil
	a.state.Tables[published.OID], a.stateChanged = &knownTable{Shape: described, Since: a.publication.ReadAt, Entries: published.Entries}, true
	if a.state.Copies != nil {
		// One that comes back is copied anew. If some of it went out before, its changes must go on doing so.
		earlier := a.state.copyOf(published.OID)
		if earlier != nil {
			started = earlier.Started
		}
		a.state.Copies = append(slices.DeleteFunc(a.state.Copies, func(other *tableCopy) bool { return other == earlier }), &tableCopy{
			OID: published.OID, Schema: published.Schema, Name: published.Name, Expected: published.Rows, Started: started,
		})
	}
	full := "ALTER TABLE " + sqldb.Postgres.Quote(published.Schema, published.Name) + " REPLICA IDENTITY FULL;"
	switch {
	case !published.HasIdentity && described.Key == nil:
		a.warnOnce(fmt.Sprintf("table %s has no key and no replica identity: its events have no key, and the server refuses its updates and deletes while they are published", described),
			"add a primary key, or: "+full)
	case !published.HasIdentity:
		a.warnOnce(fmt.Sprintf("table %s has no replica identity, so the server refuses its updates and deletes while they are published", described), full)
	case described.Key == nil:
		a.warnOnce(fmt.Sprintf("table %s has no key, so its events have none", described))
	}
}

// reviewPublication brings the state up to the publication as last read, or sets a stop.
// It returns a table that was added by name, which stops a run and is accepted at a start.
func (a *attempt) reviewPublication(atStart bool) (added string) {
	passing := a.passingTables()
	maps.DeleteFunc(a.state.Tables, func(oid uint32, known *knownTable) bool {
		forget := !a.filter.passed[oid] || known.LeftAt != 0 && known.LeftAt < a.recorder.LSN()
		a.stateChanged = a.stateChanged || forget
		return forget
	})
	changes, left := a.publicationChanges(passing)
	if len(changes) > 0 && !a.allows(allowSchema) {
		if a.stopReason = changes[0]; a.state.StopAt == 0 {
			a.state.StopAt, a.stateChanged = uint64(a.server.FlushLSN), true
		}
		return ""
	}
	for _, change := range changes {
		a.warnOnce(change)
	}
	for _, known := range left {
		known.LeftAt = a.publication.ReadAt
	}
	a.stateChanged = a.stateChanged || len(changes) > 0 || a.state.StopAt != 0
	a.state.Publication, a.state.StopAt = a.publication.Version, 0
	for _, published := range passing {
		if known := a.state.Tables[published.OID]; known != nil && known.LeftAt == 0 {
			known.Entries = published.Entries
			continue
		}
		name := published.Schema + "." + published.Name
		byName := slices.ContainsFunc(published.Entries, func(entry uint32) bool { return !slices.Contains(a.entries, entry) })
		if byName && !atStart && !a.allows(allowSchema) {
			return name
		}
		if a.state.Copies == nil {
			a.warnOnce(fmt.Sprintf("table %s is new to this capture; rows that it had before are not sent", name), "to copy every table again: "+a.recorder.Command("reset")+" --resync")
		}
		a.adopt(published)
	}
	a.entries = a.publication.Entries
	return ""
}

// publicationChanges lists what may have hidden changes from the slot, and the tables that have left.
func (a *attempt) publicationChanges(passing []*pg.PublishedTable) (changes []string, left []*knownTable) {
	name := a.settings.Publication
	if a.state.Publication != a.publication.Version {
		changes = append(changes, fmt.Sprintf("publication %s was altered or created again, and may have hidden changes meanwhile", name))
	}
	present := map[uint32]bool{}
	for _, published := range passing {
		present[published.OID] = true
		if known := a.state.Tables[published.OID]; known != nil && known.LeftAt == 0 && !slices.Equal(known.Entries, published.Entries) {
			changes = append(changes, fmt.Sprintf("table %s left publication %s and came back, or has another row filter or column list", known.Shape, name))
		}
	}
	for _, oid := range slices.Sorted(maps.Keys(a.state.Tables)) {
		if known := a.state.Tables[oid]; !present[oid] && known.LeftAt == 0 {
			changes, left = append(changes, fmt.Sprintf("table %s has left the publication %s", known.Shape, name)), append(left, known)
		}
	}
	return changes, left
}

// recheckPublication reads the publication again while capture runs.
func (a *attempt) recheckPublication(ctx context.Context) error {
	if err := a.readPublication(ctx); err != nil {
		return err
	}
	if err := a.readFigures(ctx); err != nil { // a stop lies at the WAL's end as it is after the change
		return err
	}
	if added := a.reviewPublication(false); added != "" {
		return a.stop(allowSchema, fmt.Sprintf("table %s was added to publication %s", added, a.settings.Publication)).
			Hint("or just run again, which accepts added tables")
	}
	return nil
}

// pendingStop is the error with which capture ends once it has stored all that came before a change of the publication.
func (a *attempt) pendingStop() error {
	if a.state.StopAt == 0 {
		return nil
	}
	return fault.New(fault.NeedsAllow, "%s; capture stopped, and all that the server sent is stored", a.stopReason).
		Hint("%s", a.stop(allowSchema, "").Hints[0]).
		Hint("if changes were hidden, copy the tables again: %s --resync", a.recorder.Command("reset"))
}
