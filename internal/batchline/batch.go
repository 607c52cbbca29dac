// Package batchline reads the `batch` format for the commands that store batches somewhere.
//
// It has a parser of its own because a line is seven times its row data and the order of
// columns matters. Any JSON with the same meaning is read alike, so a line may pass through jq.
package batchline

import (
	"cdc/codec"
	"cdc/internal/destination"
)

// parsedLine is a batch with the buffers that its events point into, which a later line reuses.
type parsedLine struct {
	destination.Batch
	line      []byte
	unescaped []byte
	values    []codec.Value
	weight    int64 // of the reader's room
}
