package journal

import (
	"errors"
	"io"
	"os"

	"cdc/internal/vfs"
)

// Cut is the record of one batch that was handed out.
type Cut struct {
	Number   uint64 // counts from 1 for each consumer
	Start    Point
	End      Point
	Position Position // what the source may be told once the batch is acknowledged
	CutAt    int64    // in Unix microseconds
}

// The cuts file is a ring with its room written in advance, so that a batch can be cut on a full disk.
// It grows when every record in it is pending. Record 0 holds a number up to which cuts are known to
// have been synced, which tells a damaged record from one that a crash tore.
const cutSize = 128

type ring struct {
	path     string
	file     vfs.File
	capacity uint64
}

func encodeCut(cut Cut) []byte {
	body := make([]byte, cutSize-sealSize)
	copy(body, pack(cut))
	return seal(body)
}

func newRing(capacity, last uint64) []byte {
	content := make([]byte, (capacity+1)*cutSize)
	copy(content, encodeCut(Cut{Number: last}))
	return content
}

func cutOffset(number, capacity uint64) int64 { return int64(1+number%capacity) * cutSize }

func (j *Journal) openRing(consumer string, flag int) (*ring, error) {
	path := j.path("consumers", consumer, "cuts")
	file, err := j.openExisting(path, flag)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err == nil && (size%cutSize != 0 || size <= int64(j.ringCapacity)*cutSize) {
		err = damaged(path, size, "the file is cut short")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &ring{path, file, uint64(size/cutSize - 1)}, nil
}

// readAt returns the zero Cut where there is no intact record.
func (r *ring) readAt(offset int64) (Cut, error) {
	sealed := make([]byte, cutSize)
	if _, err := r.file.ReadAt(sealed, offset); err != nil && !errors.Is(err, io.EOF) {
		return Cut{}, err
	}
	body, err := unseal(r.path, sealed)
	cut, _, _ := unpack[Cut](body)
	return cut, err
}

func (r *ring) read(number uint64) (Cut, error) {
	cut, err := r.readAt(cutOffset(number, r.capacity))
	if err == nil && cut.Number != number {
		err = damaged(r.path, cutOffset(number, r.capacity), "a batch's record fails its checksum")
	}
	return cut, err
}

// last returns the number of the newest cut, given the newest that was acknowledged.
func (r *ring) last(acknowledged uint64) (uint64, error) {
	known, err := r.readAt(0)
	for number := max(known.Number, acknowledged); err == nil; number++ {
		var next Cut
		if next, err = r.readAt(cutOffset(number+1, r.capacity)); err == nil && next.Number != number+1 {
			return number, nil
		}
	}
	return 0, err
}

func (r *ring) write(cut Cut) error {
	if _, err := r.file.WriteAt(encodeCut(cut), cutOffset(cut.Number, r.capacity)); err != nil {
		return err
	}
	if err := r.file.Sync(); err != nil {
		return err
	}
	_, err := r.file.WriteAt(encodeCut(Cut{Number: cut.Number}), 0)
	return err
}

// resize moves the cuts after acknowledged, up to last, into a new ring.
func (r *ring) resize(fsys vfs.FS, capacity, acknowledged, last uint64) error {
	content := newRing(capacity, last)
	for number := acknowledged + 1; number <= last; number++ {
		cut, err := r.read(number)
		if err != nil {
			return err
		}
		copy(content[cutOffset(number, capacity):], encodeCut(cut))
	}
	if err := vfs.Replace(fsys, r.path, content); err != nil {
		return err
	}
	file, err := fsys.OpenFile(r.path, os.O_RDWR)
	if err != nil {
		return err
	}
	old := r.file
	r.file, r.capacity = file, capacity
	return old.Close()
}

// VerifyCuts reads the record of every batch that a consumer has pending, and returns the first damage.
func (j *Journal) VerifyCuts(consumer string, progress Progress) error {
	cuts, err := j.openRing(consumer, os.O_RDONLY)
	if err != nil {
		return err
	}
	last, err := cuts.last(progress.Number)
	for number := progress.Number + 1; err == nil && number <= last; number++ {
		_, err = cuts.read(number)
	}
	return errors.Join(err, cuts.file.Close())
}

// PendingCut reads the record of a batch that has been handed out and not acknowledged. The consumer may be open in another process.
func (j *Journal) PendingCut(consumer string, number uint64) (Cut, error) {
	cuts, err := j.openRing(consumer, os.O_RDONLY)
	if err != nil {
		return Cut{}, err
	}
	cut, err := cuts.read(number)
	return cut, errors.Join(err, cuts.file.Close())
}
