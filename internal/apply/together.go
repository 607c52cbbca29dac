package apply

import (
	"context"
	"fmt"
	"slices"

	"cdc/codec"
	"cdc/internal/console"
	"cdc/internal/destination"
)

// storeTogether tries once to apply batches that have piled up in one transaction, whose commit costs the same as each of theirs.
// If it reports false they are to be stored one by one, which gives a failure its own batch and the earlier ones their receipts.
func (d *Destination) storeTogether(ctx context.Context, batches []*destination.Batch) bool {
	if slices.ContainsFunc(batches, dependsOnItsEdges) {
		return false
	}
	joined := &destination.Batch{Events: d.joined[:0]}
	for _, batch := range batches {
		joined.Events = append(joined.Events, batch.Events...)
	}
	err := d.attempt(ctx, func(s *session) error { return s.apply(ctx, joined, assumeNew) })
	clear(joined.Events) // they would keep their lines alive
	d.joined = joined.Events
	if err != nil {
		console.Debug(fmt.Sprintf("rolled back %d batches: %v", len(batches), err))
	}
	return err == nil
}

// dependsOnItsEdges reports whether a batch might be judged otherwise as part of a longer one; see owners.go.
func dependsOnItsEdges(batch *destination.Batch) bool {
	for i := range batch.Events {
		e := &batch.Events[i]
		if e.Operation.IsNotice() || e.Operation == codec.Truncate || e.Snapshot && !e.Key().Exists() {
			return true
		}
	}
	return false
}
