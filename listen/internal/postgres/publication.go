package postgres

import (
	"fmt"
	"maps"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
	"cdc/listen/internal/txn"
)

// occasion is when a look is taken.
type occasion int

const (
	openingLook  occasion = iota // an epoch begins with it, so there is nothing to compare it with
	startingLook                 // the first of an attempt
	runningLook
)

// reviewer compares the publication with the state. A change to it may have hidden rows from the slot, and so stops
// capture unless schema changes are allowed. A mirror allows them, and leaves the consequences to its txn.Watch.
type reviewer struct {
	capture  *capture.Capture
	state    *txn.State
	tables   *txn.Tables
	watch    *txn.Watch
	allow    txn.Allow
	warnings *console.Warnings
	asPlugin bool // the output stands in for wal2json's

	entries    map[uint32]bool // of the publication, as last accepted
	stopReason string          // why state.StopAt is set
}

// review brings the state up to a survey. If it may not, it sets a stop at walEnd, or returns the error of one that is due at once.
func (r *reviewer) review(made *survey, passing []*surveyed, sightings []txn.Sighting, walEnd uint64, occasion occasion) (accepted bool, err error) {
	if occasion == openingLook {
		r.state.Publication = made.publication.Version
	}
	r.tables.Forget()
	changes, left := r.changes(made, passing)
	if len(changes) > 0 && !r.allow.Has(txn.AllowSchema) {
		r.stopReason = changes[0]
		if r.state.StopAt == 0 {
			r.state.StopAt = walEnd
			r.state.Touch()
		}
		return false, nil
	}
	r.accept(made, changes, left)

	for i, table := range passing {
		r.warnOfGenerated(table)
		r.warnOfRoot(table)
		if known := r.state.Tables[table.id()]; known != nil && known.LeftAt == 0 {
			known.Entries = table.published.Entries
			continue
		}
		name := table.sent.Name.String()
		byName := slices.ContainsFunc(table.published.Entries, func(entry uint32) bool { return !r.entries[entry] })
		if byName && occasion == runningLook && !r.allow.Has(txn.AllowSchema) && !r.capture.Config.Settings.MadePublication {
			return false, r.allow.Stop(txn.AllowSchema, fmt.Sprintf("table %s was added to publication %s", name, made.name)).
				Hint("or just run again, which accepts added tables")
		}
		if occasion != openingLook && !r.state.Snapshotting() && !r.state.Mirror {
			r.warnings.Once(fmt.Sprintf("table %s is new to this capture; rows that it had before are not sent", name), r.watch.SnapshotHint(name))
		}
		r.tables.Adopt(table.id(), &txn.Table{Shape: sightings[i].View.Shape(), Since: made.at, Entries: table.published.Entries}, table.published.Rows)
		r.warnOfKey(table)
	}
	r.entries = map[uint32]bool{}
	for _, table := range made.tables {
		for _, entry := range table.published.Entries {
			r.entries[entry] = true
		}
	}
	r.warnOfOrphans(made)
	return true, nil
}

// changes lists what may have hidden changes from the slot, and the tables that have left.
func (r *reviewer) changes(made *survey, passing []*surveyed) (changes []string, left []*txn.Table) {
	if r.state.Publication != made.publication.Version {
		changes = append(changes, fmt.Sprintf("publication %s was altered or created again, and may have hidden changes meanwhile", made.name))
	}
	absent := maps.Clone(r.state.Tables)
	for _, table := range passing {
		delete(absent, table.id())
		if known := r.state.Tables[table.id()]; known != nil && known.LeftAt == 0 && !slices.Equal(known.Entries, table.published.Entries) {
			changes = append(changes, fmt.Sprintf("table %s left publication %s and came back, or has another row filter or column list", known.Shape, made.name))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(absent)) {
		if known := absent[id]; known.LeftAt == 0 {
			changes = append(changes, fmt.Sprintf("table %s has left the publication %s", known.Shape, made.name))
			left = append(left, known)
		}
	}
	return changes, left
}

func (r *reviewer) accept(made *survey, changes []string, left []*txn.Table) {
	for _, change := range changes {
		if !r.state.Mirror {
			r.warnings.Once(change)
		}
	}
	for _, known := range left {
		known.LeftAt = made.at
	}
	if len(changes) > 0 || r.state.StopAt != 0 {
		r.state.Touch()
	}
	r.state.Publication, r.state.StopAt = made.publication.Version, 0
}

func (r *reviewer) warnOfKey(table *surveyed) {
	name, keyless := table.sent.Name, len(table.sent.Description.Key) == 0
	full := "ALTER TABLE " + table.quotedName() + " REPLICA IDENTITY FULL;"
	if table.sent.Partitioned {
		full += " -- and the same for each of its partitions"
	}
	switch {
	case table.keying.Loose && r.state.Mirror:
		r.warnings.Once(fmt.Sprintf("table %s has a key only in each partition, and two of them may hold the same one; so any update or delete has it copied again", name),
			"add a primary key to the table itself, or: "+full)
	case table.keying.Loose:
		r.warnings.Once(fmt.Sprintf("table %s has a key only in each partition; if two of them hold the same one, events cannot tell those rows apart", name),
			"add a primary key to the table itself, or: "+full)
	case !table.keying.HasIdentity && keyless:
		r.warnings.Once(fmt.Sprintf("table %s has no key and no replica identity: its events have no key, and the server refuses its updates and deletes while they are published", name),
			"add a primary key, or: "+full)
	case !table.keying.HasIdentity:
		r.warnings.Once(fmt.Sprintf("table %s has no replica identity, so the server refuses its updates and deletes while they are published", name), full)
	case keyless && !r.state.Mirror:
		r.warnings.Once(fmt.Sprintf("table %s has no key, so its events have none", name))
	}
}

// warnOfGenerated names the columns that a mirror's copy or a consumer of wal2json lacks although nobody has left them out.
func (r *reviewer) warnOfGenerated(table *surveyed) {
	whole, sent := &table.whole.Description, &table.sent.Description
	if !r.state.Mirror && !r.asPlugin || len(sent.Columns) == len(whole.Columns) {
		return
	}
	for _, column := range whole.Columns {
		switch {
		case !column.Generated || sent.Column(column.Name) != nil:
		case r.asPlugin:
			r.warnings.Once(fmt.Sprintf("column %s of table %s is generated, and the server does not send it, so unlike wal2json's the output lacks it", column.Name, table.sent.Name))
		default:
			r.warnings.Once(fmt.Sprintf("column %s of table %s is generated, and the server does not send it, so it is not copied", column.Name, table.sent.Name),
				"if the copy needs it, add it there as a generated column of your own")
		}
	}
}

// warnOfRoot is for a consumer of wal2json, which names the partition, and so may be choosing its tables by that name.
func (r *reviewer) warnOfRoot(table *surveyed) {
	if r.asPlugin && table.whole.Partitioned {
		r.warnings.Once(fmt.Sprintf("changes to the partitions of table %s come under its name, where wal2json gives that of the partition", table.sent.Name),
			"for the partitions' names, use a publication without publish_via_partition_root")
	}
}

func (r *reviewer) warnOfOrphans(made *survey) {
	quote := sqldb.Postgres.Quote
	for _, orphan := range made.publication.Orphans {
		parent := made.byOID[orphan.Parent]
		switch {
		case parent == nil || r.state.Tables[parent.id()] == nil:
		case orphan.Partition:
			r.warnings.Once(fmt.Sprintf("partition %s of table %s is foreign or unlogged, so the server sends none of its changes", orphan.Name, parent.sent.Name))
		default:
			r.warnings.Once(fmt.Sprintf("table %s inherits from %s but is not published, so its rows are not sent", orphan.Name, parent.sent.Name),
				fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s; -- it needs a primary key of its own first", quote(made.name), quote(orphan.Name.Schema, orphan.Name.Name)))
		}
	}
}

// pendingStop is the error with which capture ends once it has stored all that came before a change of the publication.
func (r *reviewer) pendingStop() error {
	if r.state.StopAt == 0 {
		return nil
	}
	return fault.New(fault.NeedsAllow, "%s; capture stopped, and all that the server sent is stored", r.stopReason).
		Hint("%s", r.allow.Hint(txn.AllowSchema)).
		Hint("if changes were hidden, copy the tables again: %s --resync", r.capture.Command("reset"))
}
