package verify

import (
	"context"
	"slices"

	"cdc/internal/capture"
	"cdc/internal/mask"
	"cdc/internal/schema"
)

// unmaskedCoverage is what the capture sends, without the masked columns. Those are never read, so neither the report
// nor a request for a repair can hold their values. A table with a masked key is compared like one that has no key.
func (r *run) unmaskedCoverage(ctx context.Context) ([]capture.Covered, error) {
	all, err := r.coverage(ctx, r.capture, r.ends.source)
	if err != nil {
		return nil, err
	}
	masks, err := r.capture.ReadMasks()
	if masks == nil {
		return all, err
	}
	for i := range all {
		if all[i].LeftOut == "" {
			leaveOutMasked(&all[i], masks)
		}
	}
	return all, nil
}

func leaveOutMasked(covered *capture.Covered, masks *mask.Set) {
	table := mask.Table{Name: schema.Name{Schema: covered.Schema, Name: covered.Table}}
	for _, name := range covered.Columns {
		table.Columns = append(table.Columns, mask.Column{Name: name})
	}
	rules, err := masks.Admit(table)
	if err != nil {
		covered.LeftOut = "a masked column may have been renamed, and the capture has not come that far"
		return
	}
	for at, rule := range rules {
		if rule != mask.None {
			covered.Masked = append(covered.Masked, covered.Columns[at])
		}
	}
	isMasked := func(name string) bool { return slices.Contains(covered.Masked, name) }
	if slices.ContainsFunc(covered.Key, isMasked) {
		covered.Key = nil
	}
	if covered.Columns = slices.DeleteFunc(slices.Clone(covered.Columns), isMasked); len(covered.Columns) == 0 {
		covered.LeftOut = "all its columns are masked, so none can be compared"
	}
}
