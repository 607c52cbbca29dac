package pgoutput

import (
	"bufio"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"cdc/internal/buffer"
)

const spoolBuffer = 128 << 10

// spoolFile holds the messages of one transaction, each after its length and its LSN.
//
// They are still unfiltered, and an excluded column must never reach the disk. So the file is
// encrypted under a key that only this process has, and it has no name, so that it goes with the process.
type spoolFile struct {
	file   *os.File
	key    cipher.Block
	sealer cipher.Stream
	buffer []byte
	size   int64     // with what is in the buffer
	undone []stretch // in order, and apart

	reader *bufio.Reader // nil while it is written
	offset int64         // of the reader
	header [4 + 8]byte
}

type stretch struct{ from, to int64 }

func newSpoolFile(dir string) (*spoolFile, error) {
	var secret [16]byte
	_, _ = rand.Read(secret[:]) // it never fails
	key, err := aes.NewCipher(secret[:])
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &spoolFile{file: file, key: key}
	f.sealer = f.keyStream()
	return f, nil
}

// keyStream may always start from zero, since a key serves one file and nothing in it is overwritten.
func (f *spoolFile) keyStream() cipher.Stream {
	return cipher.NewCTR(f.key, make([]byte, aes.BlockSize))
}

func (f *spoolFile) close() { _ = f.file.Close() } // nothing in it is needed any more

// add appends the message that has this tag and these fields.
func (f *spoolFile) add(lsn uint64, tag byte, fields []byte) error {
	f.buffer = binary.BigEndian.AppendUint32(f.buffer, uint32(1+len(fields)))
	f.buffer = append(binary.BigEndian.AppendUint64(f.buffer, lsn), tag)
	f.size += int64(len(f.header) + 1 + len(fields))
	for part := range slices.Chunk(fields, spoolBuffer) {
		if f.buffer = append(f.buffer, part...); len(f.buffer) >= spoolBuffer {
			if err := f.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *spoolFile) flush() error {
	f.sealer.XORKeyStream(f.buffer, f.buffer)
	_, err := f.file.Write(f.buffer)
	f.buffer = f.buffer[:0]
	return err
}

// rest lets go of the buffer while other transactions have their turn.
func (f *spoolFile) rest() error {
	err := f.flush()
	f.buffer = nil
	return err
}

// undo drops all that was added since the file had this size.
func (f *spoolFile) undo(size int64) {
	for len(f.undone) > 0 && f.undone[len(f.undone)-1].from >= size {
		f.undone = f.undone[:len(f.undone)-1]
	}
	f.undone = append(f.undone, stretch{size, f.size})
}

// next reads the messages back, one a call, into the buffer given. It returns nil after the last.
func (f *spoolFile) next(spare []byte) (data []byte, lsn uint64, err error) {
	if f.reader == nil {
		f.reader = bufio.NewReaderSize(cipher.StreamReader{S: f.keyStream(), R: io.NewSectionReader(f.file, 0, f.size)}, spoolBuffer)
	}
	for len(f.undone) > 0 && f.undone[0].from == f.offset {
		if _, err := f.reader.Discard(int(f.undone[0].to - f.offset)); err != nil {
			return nil, 0, err
		}
		f.offset, f.undone = f.undone[0].to, f.undone[1:]
	}
	if f.offset == f.size {
		return nil, 0, nil
	}
	if _, err := io.ReadFull(f.reader, f.header[:]); err != nil {
		return nil, 0, err
	}
	length := int(binary.BigEndian.Uint32(f.header[:]))
	if f.offset += int64(len(f.header) + length); f.offset > f.size {
		return nil, 0, io.ErrUnexpectedEOF
	}
	data = buffer.Grow(spare[:0], length)[:length]
	_, err = io.ReadFull(f.reader, data)
	return data, binary.BigEndian.Uint64(f.header[4:]), err
}
