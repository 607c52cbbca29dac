package journal

import (
	"errors"
	"io"
	"os"

	"cdc/internal/buffer"
	"cdc/internal/vfs"
)

// Reader reads frames below the head. It is for one goroutine.
type Reader struct {
	journal *Journal
	file    vfs.File // the segment last read
	base    int64
}

// NewReader returns a Reader, which must be closed.
func (j *Journal) NewReader() *Reader { return &Reader{journal: j} }

// Close closes the segment last read.
func (r *Reader) Close() error {
	file := r.file
	if r.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// Read returns the frame at offset, checked. Its payload reuses spare if that is large enough.
func (r *Reader) Read(offset int64, spare []byte) (Frame, error) {
	frame, sum, err := r.readHeader(offset)
	if err != nil {
		return Frame{}, err
	}
	size, err := r.file.Size()
	if err != nil {
		return Frame{}, err
	}
	if frame.End().Offset-r.base > size {
		return Frame{}, r.damaged(offset, "the segment ends inside a frame")
	}
	frame.Payload = buffer.Grow(spare[:0], int(frame.length))[:frame.length]
	if _, err := r.file.ReadAt(frame.Payload, offset+frameHeaderSize-r.base); err != nil {
		return Frame{}, err
	}
	if checksum(frame.Payload) != sum {
		return Frame{}, r.damaged(offset, "a frame fails its checksum")
	}
	return frame, nil
}

// Describe returns the frame at offset without its payload.
func (r *Reader) Describe(offset int64) (Frame, error) {
	frame, _, err := r.readHeader(offset)
	return frame, err
}

func (r *Reader) readHeader(offset int64) (frame Frame, payloadSum uint32, err error) {
	sealed := make([]byte, frameHeaderSize)
	err = io.EOF
	if r.file != nil && offset >= r.base {
		_, err = r.file.ReadAt(sealed, offset-r.base)
	}
	if errors.Is(err, io.EOF) {
		if err = r.seek(offset); err == nil {
			_, err = r.file.ReadAt(sealed, offset-r.base)
		}
	}
	if errors.Is(err, io.EOF) {
		return frame, 0, r.damaged(offset, "the segment ends early, or the next one is missing")
	}
	if err != nil {
		return frame, 0, err
	}
	body, err := unseal(r.journal.segmentPath(r.base), sealed)
	if err != nil {
		return frame, 0, err
	}
	frame, payloadSum, ok := parseHeader(body)
	if !ok || frame.Start.Offset != offset {
		return Frame{}, 0, r.damaged(offset, "a frame's header fails its checksum or is out of place")
	}
	return frame, payloadSum, nil
}

// seek opens the segment that holds offset. Reading on from one segment to the next needs no listing.
func (r *Reader) seek(offset int64) (err error) {
	if err := r.Close(); err != nil {
		return err
	}
	r.base = offset
	if r.file, err = r.journal.fs.OpenFile(r.journal.segmentPath(offset), os.O_RDONLY); err == nil {
		return nil
	}
	bases, err := r.journal.segments()
	if err != nil {
		return err
	}
	if index := segmentOf(bases, offset); index >= 0 {
		r.base = bases[index]
	}
	r.file, err = r.journal.openExisting(r.journal.segmentPath(r.base), os.O_RDONLY)
	return err
}

func (r *Reader) damaged(offset int64, what string) error {
	return damaged(r.journal.segmentPath(r.base), offset-r.base, what)
}

// Verify reads every frame from offset to the head, and returns the first damage.
func (j *Journal) Verify(offset int64) (err error) {
	head, err := j.Head()
	reader := j.NewReader()
	for frame := (Frame{}); err == nil && offset < head.End.Offset; offset = frame.End().Offset {
		frame, err = reader.Read(offset, frame.Payload)
	}
	return errors.Join(err, reader.Close())
}
