package buffer

import (
	"os"
	"runtime/debug"
)

// LimitHeap makes the collector work harder before the heap doubles, unless the user has set a limit.
// It is soft: a huge value still passes.
func LimitHeap(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}
