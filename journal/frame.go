package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// Frame is the unit of storage: some events, in a form that the journal does not look into.
type Frame struct {
	Start     Point
	Events    uint32
	Position  Position // of the last transaction that ends here or earlier
	StoredAt  int64    // in Unix microseconds
	Continues bool     // its last transaction goes on in the next frame
	Continued bool     // its first transaction began in an earlier frame
	Payload   []byte

	length uint32
}

// End is where the next frame starts.
func (f *Frame) End() Point {
	return Point{f.Start.Offset + frameHeaderSize + int64(f.length), f.Start.Event + uint64(f.Events)}
}

// frameHeader has a checksum of its own, so a length is proved before it is trusted.
// It names its own place, so a frame that has been moved or repeated is seen.
type frameHeader struct {
	Start      Point
	Events     uint32
	Position   Position
	StoredAt   int64
	Continues  bool
	Continued  bool
	Length     uint32
	PayloadSum uint32
}

var frameHeaderSize = int64(sealSize + len(pack(frameHeader{})))

func (f *Frame) header() []byte {
	return seal(pack(frameHeader{f.Start, f.Events, f.Position, f.StoredAt, f.Continues, f.Continued, f.length, checksum(f.Payload)}))
}

func (j *Journal) segmentPath(base int64) string {
	return j.path("log", fmt.Sprintf("%020d.seg", base))
}

// segments lists the offsets at which segments begin, in order.
func (j *Journal) segments() ([]int64, error) {
	names, err := j.fs.List(j.path("log"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // a reader reports the segment that it misses
	}
	var bases []int64
	for _, name := range names {
		digits, isSegment := strings.CutSuffix(name, ".seg")
		if base, err := strconv.ParseInt(digits, 10, 64); isSegment && err == nil {
			bases = append(bases, base)
		}
	}
	return bases, err
}

// segmentOf returns the index of the segment that holds offset, or -1.
func segmentOf(bases []int64, offset int64) int {
	next, _ := slices.BinarySearch(bases, offset+1)
	return next - 1
}
