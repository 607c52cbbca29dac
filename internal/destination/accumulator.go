package destination

import (
	"context"
	"time"
)

// Accumulator is a destination that gathers many batches into one write. Unlike any other's, its Store makes nothing durable.
type Accumulator interface {
	Destination
	// Due reports whether it is time to commit, when no batch has come for that long.
	Due(quiet time.Duration) bool
	// Commit returns nil only when every batch that Store has taken is durable.
	Commit(ctx context.Context) error
}
