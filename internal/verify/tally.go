package verify

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"cdc/internal/fault"
)

// A tally that outgrows its memory spreads its rows over files by the hash of their keys, spillBits of it at each level.
// A row and its twin land in the same file, and each file is then a tally of its own.
const (
	tallyMemory = 12 << 20
	entryBytes  = 80 // what an entry takes in the map, beside its key
	spillBits   = 6
	lastLevel   = 64/spillBits - 1
)

// tally counts rows: up for the source's, down for the copy's. It keeps only those whose count is not zero.
// So the sides may come in any order, and a table may hold a row several times.
type tally struct {
	memory  int // the bytes that entries may take
	level   int
	entries map[fingerprint]entry
	used    int
	spills  [1 << spillBits]*spill
}

type entry struct {
	count int64
	key   packedKey // as spelt by the side that has more
}

func newTally(memory int) *tally { return &tally{memory: memory, entries: map[fingerprint]entry{}} }

func (t *tally) add(row fingerprint, count int64, key []byte) error {
	old, found := t.entries[row]
	if found {
		t.used -= entryBytes + len(old.key)
	}
	total := old.count + count
	if total == 0 {
		delete(t.entries, row)
		return nil
	}
	if !found || (total > 0) != (old.count > 0) {
		old.key = packedKey(key)
	}
	t.entries[row] = entry{total, old.key}
	t.used += entryBytes + len(old.key)
	if t.used <= t.memory || t.level == lastLevel {
		return nil
	}
	return t.spillAll()
}

func (t *tally) spillAll() (err error) {
	for row, one := range t.entries {
		file := &t.spills[row.key>>(t.level*spillBits)%uint64(len(t.spills))]
		if *file == nil {
			if *file, err = newSpill(); err != nil {
				return spillFailed(err)
			}
		}
		if err := (*file).write(row, one); err != nil {
			return spillFailed(err)
		}
	}
	clear(t.entries)
	t.used = 0
	return nil
}

func spillFailed(err error) error {
	return fault.New(fault.Failed, "keeping unmatched keys in a temporary file: %w", err).Hint("set TMPDIR to a directory with more room")
}

// drain visits what is left, once for each key. The tally is of no more use.
func (t *tally) drain(visit func(*suspect) error) error {
	if !slices.ContainsFunc(t.spills[:], func(file *spill) bool { return file != nil }) {
		return t.drainMemory(visit)
	}
	if err := t.spillAll(); err != nil {
		return err
	}
	t.entries = nil
	for _, file := range t.spills {
		if file == nil {
			continue
		}
		if err := t.drainSpill(file, visit); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) drainSpill(file *spill, visit func(*suspect) error) error {
	part := newTally(t.memory)
	part.level = t.level + 1
	defer part.close()
	if err := file.readInto(part); err != nil {
		return err
	}
	return part.drain(visit)
}

func (t *tally) drainMemory(visit func(*suspect) error) error {
	rows := make([]fingerprint, 0, len(t.entries))
	for row := range t.entries {
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b fingerprint) int { return cmp.Compare(a.key, b.key) })
	for len(rows) > 0 {
		found := &suspect{id: rows[0].key}
		for ; len(rows) > 0 && rows[0].key == found.id; rows = rows[1:] {
			found.addSurplus(t.entries[rows[0]])
		}
		if err := visit(found); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) close() {
	for _, file := range t.spills {
		if file != nil {
			_ = file.file.Close() // it has no name, and has been read or is not wanted
		}
	}
}

// spill is a temporary file of entries. It holds hashes and keys, and no other value.
type spill struct {
	file   *os.File
	writer *bufio.Writer
}

// spillHeader is an entry's fingerprint, its count and the length of its key, which follows.
const spillHeader = 8 + 8 + 8 + 4

func newSpill() (*spill, error) {
	file, err := os.CreateTemp("", "cdc-verify-")
	if err != nil {
		return nil, err
	}
	// Without a name, the file goes with the process however that ends.
	return &spill{file, bufio.NewWriterSize(file, 32<<10)}, os.Remove(file.Name())
}

func (s *spill) write(row fingerprint, one entry) error {
	record := binary.LittleEndian.AppendUint64(s.writer.AvailableBuffer(), row.key)
	record = binary.LittleEndian.AppendUint64(record, row.row)
	record = binary.LittleEndian.AppendUint64(record, uint64(one.count))
	record = binary.LittleEndian.AppendUint32(record, uint32(len(one.key)))
	_, err := s.writer.Write(append(record, one.key...))
	return err
}

func (s *spill) readInto(into *tally) error {
	if err := s.writer.Flush(); err != nil {
		return spillFailed(err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	reader := bufio.NewReaderSize(s.file, 64<<10)
	var header [spillHeader]byte
	var key []byte
	for {
		_, err := io.ReadFull(reader, header[:])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		size := int(binary.LittleEndian.Uint32(header[24:]))
		key = slices.Grow(key[:0], size)[:size]
		if _, err := io.ReadFull(reader, key); err != nil {
			return err
		}
		row := fingerprint{binary.LittleEndian.Uint64(header[:]), binary.LittleEndian.Uint64(header[8:])}
		if err := into.add(row, int64(binary.LittleEndian.Uint64(header[16:])), key); err != nil {
			return err
		}
	}
}
