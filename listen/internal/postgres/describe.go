package postgres

import (
	"context"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/catalog"
	"cdc/internal/console"
	"cdc/internal/pg"
	"cdc/internal/pgoutput"
	"cdc/listen/internal/txn"
)

// describer decides what becomes of a table's changes, each time that the stream describes the table.
type describer struct {
	catalog  *pgoutput.Catalog
	lookout  *lookout
	state    *txn.State
	filter   *txn.Filter
	tables   *txn.Tables
	watch    *txn.Watch
	warnings *console.Warnings
	probes   map[uint32]*typeProbe
}

func shapeOf(described pgoutput.Relation) txn.Shape {
	shape := txn.Shape{Schema: described.Schema, Name: described.Name, Key: described.Key}
	for _, column := range described.Columns {
		shape.Columns = append(shape.Columns, txn.Column(column))
	}
	return shape
}

// relationOf is a table as the stream would describe it.
func relationOf(oid uint32, shape txn.Shape) pgoutput.Relation {
	described := pgoutput.Relation{OID: oid, Schema: shape.Schema, Name: shape.Name, Key: shape.Key}
	for _, column := range shape.Columns {
		described.Columns = append(described.Columns, pgoutput.Column(column))
	}
	return described
}

func (d *describer) describe(ctx context.Context, described pgoutput.Relation, tx pg.Begin) (*pgoutput.Table, error) {
	id := idOf(described.OID)
	if described.Fresh && d.needsLook(id, described) {
		if err := d.lookout.lookAfter(ctx, tx); err != nil {
			return nil, err
		}
	}
	if !d.tables.Wants(id, shapeOf(described)) {
		return pgoutput.Dropped(described), nil
	}
	if err := d.masks().Meet(string(id), nameOf(described)); err != nil {
		return nil, err
	}
	if described.Part != 0 && !d.watch.HasPart(id, described.Part) {
		d.watch.Doubt(id, "a partition came and went between two looks at the catalog")
	}
	if d.state.Mirror {
		return d.describeForMirror(ctx, described, nil, tx)
	}

	earlier, known := d.tables.EarlierKey(id)
	if !known && d.lookout.survey.byOID[described.OID] != nil {
		earlier = nil // that key is from the catalog too
	}
	if err := d.catalog.CompleteKey(ctx, &described, tx.XID, earlier); err != nil {
		return nil, err
	}
	excluded, err := d.tables.Meet(id, shapeOf(described), d.lookout.survey.at)
	if err != nil {
		return nil, err
	}
	return declaredTable(ctx, d.catalog, described, excluded, tx)
}

// declaredTable makes a relation ready for the journal's rows. tx is zero for copied ones.
func declaredTable(ctx context.Context, from *pgoutput.Catalog, described pgoutput.Relation, excluded []string, tx pg.Begin) (*pgoutput.Table, error) {
	table, err := from.Table(ctx, described, excluded)
	if err != nil {
		return nil, err
	}
	return table, from.Declare(ctx, table, tx)
}

// needsLook reports whether the table may have been altered in a way that the catalog must explain before its next row.
func (d *describer) needsLook(id txn.ID, described pgoutput.Relation) bool {
	if d.lookout.survey.byOID[described.OID] == nil {
		return true
	}
	if !d.filter.Passes(txn.Candidate{ID: id, Shape: shapeOf(described)}) {
		return false
	}
	newPart := described.Part != 0 && !d.watch.HasPart(id, described.Part)
	return d.state.Mirror || d.state.Tables[id] == nil || newPart || len(d.filter.Excluded(id)) > 0 || d.masks().Concerns(string(id), nameOf(described))
}

// describeForMirror gives the table the name, the key and the columns of its last schema event.
// If an event is given, that description must also have the labels in its new row.
func (d *describer) describeForMirror(ctx context.Context, described pgoutput.Relation, event *codec.Event, tx pg.Begin) (*pgoutput.Table, error) {
	view, err := d.watch.Meet(idOf(described.OID), shapeOf(described), func(view *txn.View) bool {
		return keyFits(view, described) && (event == nil || labelsFit(view, event))
	})
	if err != nil || view == nil {
		return pgoutput.Dropped(described), err
	}
	shape := view.Shape()
	described.Schema, described.Name, described.Key = shape.Schema, shape.Name, shape.Key
	table, err := declaredTable(ctx, d.catalog, described, view.ExcludedNames(), tx)
	if err == nil {
		table.Enums, table.Nested = enumsOf(view), nestedTypes(view)
	}
	return table, err
}

// keyFits reports whether the stream's replica identity is one that the view's table can have.
func keyFits(view *txn.View, described pgoutput.Relation) bool {
	key := view.Shape().Key
	switch {
	case view.KeyCut:
		return true
	case described.Full:
		// Only under FULL can a table lose its key, have rows that repeat it deleted, and get it back.
		return len(key) == 0 || view.Look.KeyConstraint != 0 || view.Look.Partitioned
	}
	return len(described.Key) == 0 || slices.Equal(described.Key, key)
}

func enumsOf(view *txn.View) (enums []pgoutput.Enum) {
	for place, column := range view.Look.Description.Columns {
		if labels := catalog.LabelsOf(column); labels != nil {
			enums = append(enums, pgoutput.Enum{Column: place, Labels: labels})
		}
	}
	return enums
}

func labelsFit(view *txn.View, event *codec.Event) bool {
	sameColumns := len(view.Look.Description.Columns) == len(event.Table.Columns)
	for place := 0; sameColumns && place < len(event.Table.Columns); place++ {
		sameColumns = view.Look.Description.Columns[place].Name == event.Table.Columns[place].Name
	}
	return sameColumns && (&pgoutput.Table{Enums: enumsOf(view)}).KnowsLabels(event.After)
}

// admit checks what only a row can show. It reports whether the event is to be recorded, and may give it another Table.
func (d *describer) admit(ctx context.Context, table *pgoutput.Table, event *codec.Event, tx pg.Begin) (bool, error) {
	if !table.Identifies(event) {
		return d.admitUnidentified(table), nil
	}
	// The stream does not describe a table again when one of its types changes.
	suspect := !table.KnowsLabels(event.After)
	if !suspect && table.Nested != nil && !d.lookout.saw(tx) {
		var err error
		if suspect, err = d.probeOf(table).mayHaveChanged(ctx, d.lookout.session, table.Nested, tx.XID); err != nil {
			return false, err
		}
	}
	if !suspect {
		return true, nil
	}
	if err := d.lookout.lookAfter(ctx, tx); err != nil {
		return false, err
	}
	again, err := d.describeForMirror(ctx, table.Relation, event, tx)
	if err != nil || again.Output == nil {
		return false, err
	}
	event.Table = again.Output
	return true, nil
}

func (d *describer) probeOf(table *pgoutput.Table) *typeProbe {
	oid := table.Relation.OID
	if d.probes[oid] == nil {
		d.probes[oid] = &typeProbe{}
	}
	return d.probes[oid]
}

func (d *describer) admitUnidentified(table *pgoutput.Table) bool {
	if d.state.Mirror {
		d.watch.Doubt(idOf(table.Relation.OID), "its partitions log too little of a changed row to tell which it is")
		return false
	}
	name := table.Output.Schema + "." + table.Output.Name
	d.warnings.Once(fmt.Sprintf("the partitions of table %s log only a part of each old row, and the table has no key that says which row that is", name),
		"add a primary key to the table itself, or set REPLICA IDENTITY FULL on each of its partitions")
	return true
}
