package postgres

import (
	"cdc/internal/catalog"
	"cdc/internal/mask"
	"cdc/internal/pgoutput"
	"cdc/internal/schema"
)

func (d *describer) masks() *mask.Set { return d.lookout.slot.recorder.Masks() }

func nameOf(described pgoutput.Relation) schema.Name {
	return schema.Name{Schema: described.Schema, Name: described.Name}
}

// showTo lets the masks follow the migrations up to this look. The first also resolves the run's flags.
func (s *survey) showTo(masks *mask.Set) error {
	if masks == nil {
		return nil
	}
	tables := make([]mask.Table, len(s.tables))
	for i, table := range s.tables {
		tables[i] = table.sent.ForMasks()
		for _, above := range table.published.Ancestors {
			tables[i].Ancestors = append(tables[i].Ancestors, schema.Name{Schema: above.Schema, Name: above.Name})
		}
	}
	if err := catalog.ResolveMasks(masks, tables); err != nil {
		return err
	}
	return masks.See(tables)
}
