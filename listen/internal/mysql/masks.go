package mysql

import (
	"context"

	"cdc/internal/binlog"
	"cdc/internal/catalog"
	"cdc/internal/mask"
)

// resolveMasks finds the columns that this run's --mask names. The catalog may be ahead of the log, so it says nothing of renames.
func (c *catalogReader) resolveMasks(ctx context.Context, masks *mask.Set, scope *filter) error {
	masks.GoByStatements()
	if !masks.Unresolved() {
		return nil
	}
	described, err := c.describeAll(ctx, scope.databases, scope.inScope)
	if err != nil {
		return err
	}
	tables := make([]mask.Table, len(described))
	for i, one := range described {
		tables[i] = catalog.Declared(one).ForMasks()
		tables[i].Name = c.nameOf(one)
	}
	return catalog.ResolveMasks(masks, tables)
}

// followWithMasks tells the masks of a statement, whether or not its tables are captured: they may be renamed into the capture.
func followWithMasks(masks *mask.Set, effects []binlog.Effect) error {
	for _, effect := range effects {
		alteration := mask.Alteration{Table: effect.Table, To: effect.Table}
		switch effect.Kind {
		case binlog.Renames:
			alteration.To = effect.To
		case binlog.Alters:
			for _, change := range effect.Columns {
				alteration.Columns = append(alteration.Columns, mask.ColumnChange{From: change.From, To: change.To})
			}
		case binlog.Drops:
			if err := masks.Forget(effect.Table); err != nil {
				return err
			}
			continue
		default:
			continue
		}
		if err := masks.Alter(alteration); err != nil {
			return err
		}
	}
	return nil
}
