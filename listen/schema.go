package listen

import (
	"fmt"
	"slices"

	"cdc/internal/fault"
)

// describe applies the filter to a table that the stream describes, and compares it with its last shape.
func (r *recording) describe(oid uint32, described shape) (*table, error) {
	if passes, _, _ := r.filter.apply(oid, described); !passes {
		return &table{oid: oid}, nil
	}
	if r.state.Tables[oid] == nil && r.changes.begin.CommitLSN >= r.publication.ReadAt {
		if err := r.recheckPublication(r.ctx); err != nil {
			return nil, err
		}
	}
	if progress := r.state.copyOf(oid); progress != nil && !progress.Started {
		return &table{oid: oid}, nil // its copy, still to come, will hold the outcome
	}
	known := r.open.shapes[oid]
	if known == nil {
		known = r.state.Tables[oid]
	}
	isNew := known == nil
	if isNew { // it has been dropped, or is not adopted because of a stop
		known = &knownTable{Since: ^uint64(0), LeftAt: r.publication.ReadAt}
	}
	described, padded, err := r.catalog.completeKey(r.ctx, oid, described, known.Shape.Key)
	if err != nil {
		return nil, err
	}
	_, excluded, err := r.filter.apply(oid, described)
	if err != nil {
		return nil, err
	}
	if r.changes.begin.CommitLSN >= known.Since {
		if err := r.keepExcluded(known.Shape, described, excluded); err != nil {
			return nil, err
		}
		if err := r.acceptShape(known.Shape, described, excluded, fmt.Sprintf("transaction %d meets a change to", r.changes.begin.XID)); err != nil {
			return nil, err
		}
	}
	if known.Since != 0 || !described.equal(known.Shape) {
		if r.open.shapes == nil {
			r.open.shapes = map[uint32]*knownTable{}
		}
		r.open.shapes[oid] = &knownTable{Shape: described, LeftAt: known.LeftAt}
	}
	made, err := r.catalog.table(r.ctx, oid, described, excluded)
	if err == nil {
		made.padded = padded
	}
	return made, err
}

// acceptShape stops at a change of a table's shape, or warns of it if that is allowed.
func (a *attempt) acceptShape(old, current shape, excluded []string, finder string) error {
	change := current.without(excluded).changeFrom(old.without(excluded))
	if change != "" && !a.allows(allowSchema) {
		return a.stop(allowSchema, fmt.Sprintf("%s the schema of %s: %s", finder, current, change))
	}
	if change != "" {
		a.warnOnce(fmt.Sprintf("the schema of %s has changed: %s", current, change))
	}
	return nil
}

// keepExcluded stops where an excluded column has gone and a new one has its type. The stream cannot tell that from a rename,
// which would let the excluded values out.
func (a *attempt) keepExcluded(old, current shape, excluded []string) error {
	for _, name := range excluded {
		place := old.column(name)
		if place < 0 || current.column(name) >= 0 {
			continue
		}
		for _, column := range current.Columns {
			if old.column(column.Name) < 0 && column.TypeID == old.Columns[place].TypeID && !slices.Contains(excluded, column.Name) {
				return fault.New(fault.Usage, "the excluded column %s of %s is gone, and the new column %s may be it under another name; capture stopped before it", name, current, column.Name).
					Hint("give every --exclude-column again, by the names that the table has now: %s --exclude-column ...", a.recorder.Command("listen"))
			}
		}
	}
	return nil
}
