// Package buffer keeps the memory for a very large value near to what is in use.
//
// Such a value passes through several buffers, of which only two are needed at a time. Left to itself, the collector
// lets the heap grow to twice what is in use, and append copies a buffer several times on the way to its size.
package buffer

import (
	"runtime/debug"
	"slices"
)

// Large is the size from which a collection costs little beside the work on the bytes.
const Large = 16 << 20

// spare is room for the small things that follow a large value, so that they cause no second copy of it.
const spare = 1 << 20

// Grow is slices.Grow. Before it makes room for a large value, it gives back the memory that is no longer in use.
func Grow(b []byte, n int) []byte {
	if n <= cap(b)-len(b) {
		return b
	}
	return grow(b, n)
}

func grow(b []byte, n int) []byte {
	if n < Large {
		return slices.Grow(b, n)
	}
	Collect()
	return append(make([]byte, 0, len(b)+len(b)/4+n+spare), b...)
}

// Collect gives back the memory that is no longer in use. It is for before a library reads what may be a large value.
func Collect() { debug.FreeOSMemory() }

// Append is append, by way of Grow.
func Append[Text string | []byte](b []byte, text Text) []byte {
	return append(Grow(b, len(text)), text...)
}
