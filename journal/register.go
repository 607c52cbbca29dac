package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"cdc/internal/vfs"
)

// A register is a small value that changes in place, so that it can change on a full disk.
//
// It has two slots, a disk block apart. A new value goes to one slot, is synced, and is then mirrored to the other.
// The slots take turns, so the one being written never holds the only synced copy, and the mirror
// keeps later damage to one slot from bringing back an older value.
const (
	slotSize     = 512
	slotStride   = 4096
	registerSize = 2 * slotStride
)

type slotHeader struct {
	Generation uint64
	Length     uint16
}

func encodeSlot(generation uint64, value []byte) []byte {
	body := make([]byte, slotSize-sealSize)
	copy(body, append(pack(slotHeader{generation, uint16(len(value))}), value...))
	return seal(body)
}

func newRegister(value []byte) []byte {
	content := make([]byte, registerSize)
	copy(content, encodeSlot(1, value))
	copy(content[slotStride:], encodeSlot(1, value))
	return content
}

// decodeRegister returns the newer of the intact slots, or generation 0 if there is none.
func decodeRegister(path string, content []byte) (generation uint64, value []byte, err error) {
	for slot := range slices.Chunk(content, slotStride) {
		body, err := unseal(path, slot[:min(slotSize, len(slot))])
		if err != nil {
			return 0, nil, err
		}
		if header, rest, ok := unpack[slotHeader](body); ok && header.Generation > generation && int(header.Length) <= len(rest) {
			generation, value = header.Generation, bytes.Clone(rest[:header.Length])
		}
	}
	return generation, value, nil
}

type register struct {
	file       vfs.File
	generation uint64
	value      []byte
}

// openRegister reads a register and makes sure that the value is durable: its writer
// may still be short of the sync, or may have been killed there.
func (j *Journal) openRegister(path string, flag int) (*register, error) {
	file, err := j.openExisting(path, flag)
	if err != nil {
		return nil, err
	}
	opened := &register{file: file}
	if err = opened.load(path); err == nil {
		err = j.syncOnce(path, opened)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return opened, nil
}

func (r *register) load(path string) error {
	var content [slotStride + slotSize]byte
	for range 3 { // a read that races with a writer can find both slots torn
		size, err := r.file.ReadAt(content[:], 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if r.generation, r.value, err = decodeRegister(path, content[:size]); err != nil || r.generation > 0 {
			return err
		}
	}
	return damaged(path, 0, "neither copy passes its checksum")
}

func (j *Journal) syncOnce(path string, r *register) error {
	j.mu.Lock()
	known := j.synced[path] == r.generation
	j.mu.Unlock()
	if known {
		return nil
	}
	if err := r.file.Sync(); err != nil {
		return err
	}
	j.mu.Lock()
	j.synced[path] = r.generation
	j.mu.Unlock()
	return nil
}

func (j *Journal) readRegister(path string) ([]byte, error) {
	opened, err := j.openRegister(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return opened.value, opened.file.Close()
}

// openExisting opens a file that the journal cannot be without.
func (j *Journal) openExisting(path string, flag int) (vfs.File, error) {
	file, err := j.fs.OpenFile(path, flag)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(path, 0, "the file is missing")
	}
	return file, err
}

func (r *register) write(value []byte) error {
	if room := slotSize - sealSize - len(pack(slotHeader{})); len(value) > room {
		return fmt.Errorf("a register holds %d bytes, not %d", room, len(value))
	}
	r.generation++
	slot := encodeSlot(r.generation, value)
	if _, err := r.file.WriteAt(slot, int64(r.generation%2)*slotStride); err != nil {
		return err
	}
	if err := r.file.Sync(); err != nil {
		return err
	}
	_, err := r.file.WriteAt(slot, int64((r.generation+1)%2)*slotStride)
	return err
}
