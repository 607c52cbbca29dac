package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"

	"cdc/internal/buffer"
)

// widestWindow is what zstd uses at its highest level.
const widestWindow = 128 << 20

// payload is a transaction that MySQL has compressed into one event. It is unpacked as it comes from the socket,
// so memory holds one of its events and zstd's window, which is 2 MiB at the server's default level.
type payload struct {
	open bool

	message     io.Reader     // the outer event
	packed      *bufio.Reader // the same up to its checksum, through sum
	sum         hash.Hash32
	checksummed bool
	decoder     *zstd.Decoder
	unpacked    *bufio.Reader
	event       []byte
}

func (p *payload) begin(message io.Reader, size int, checksummed bool) (err error) {
	if p.decoder == nil {
		if p.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(widestWindow)); err != nil {
			return err
		}
		p.sum, p.packed, p.unpacked = crc32.NewIEEE(), bufio.NewReader(nil), bufio.NewReader(nil)
	}
	if checksummed {
		size -= checksumSize
	}
	p.sum.Reset()
	p.packed.Reset(io.TeeReader(io.LimitReader(message, int64(size)), p.sum))
	p.open, p.message, p.checksummed = true, message, checksummed

	compressed, err := p.readFields()
	if err != nil {
		return err
	}
	if !compressed {
		p.unpacked.Reset(p.packed)
		return nil
	}
	p.unpacked.Reset(p.decoder)
	return p.decoder.Reset(p.packed)
}

// readFields passes the outer event's header, and the list of fields that follows it.
func (p *payload) readFields() (compressed bool, err error) {
	const endField, methodField, zstdMethod = 0, 2, 0
	start, err := p.packed.Peek(128)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	in := cursor{rest: start}
	in.take(headerSize)
	for field := in.packed(); field != endField; field = in.packed() {
		if value := in.sized(); field == methodField {
			compressed = len(value) == 1 && value[0] == zstdMethod
		}
	}
	if in.bad {
		return false, errMalformed
	}
	_, err = p.packed.Discard(len(start) - len(in.rest))
	return compressed, err
}

// next returns an inner event. The last one ends the transaction, so the checksum is verified before that is let out.
func (p *payload) next() (event, error) {
	header, err := p.unpacked.Peek(headerSize)
	if err != nil {
		return nil, err
	}
	size := event(header).size()
	if size < headerSize || size > maxEvent {
		return nil, errMalformed
	}
	if p.event, err = readInto(p.event, p.unpacked, size); err != nil {
		return nil, err
	}
	if _, err = p.unpacked.Peek(1); errors.Is(err, io.EOF) {
		err = p.finish()
	}
	return p.event, err
}

func (p *payload) finish() error {
	p.open = false
	rest, err := io.ReadAll(p.message)
	if err == nil && p.checksummed && (len(rest) != checksumSize || binary.LittleEndian.Uint32(rest) != p.sum.Sum32()) {
		return errChecksum
	}
	return err
}

// readInto fills a buffer that is used again. It grows with what comes, not by the size that the data claims.
func readInto(used []byte, from io.Reader, size int) ([]byte, error) {
	if used = used[:0]; cap(used) > 1<<20 {
		used = nil
	}
	return appendRead(used, from, size)
}

func appendRead(dst []byte, from io.Reader, size int) ([]byte, error) {
	for end := len(dst) + size; len(dst) < end; {
		step := min(end-len(dst), max(len(dst), 64<<10))
		dst = buffer.Grow(dst, step)
		if _, err := io.ReadFull(from, dst[len(dst):len(dst)+step]); err != nil {
			return nil, err
		}
		dst = dst[:len(dst)+step]
	}
	return dst, nil
}

// inflater unpacks what MariaDB compresses: the rows of an event, a statement, or a COMPRESSED column's value.
type inflater struct {
	packed bytes.Reader
	stream io.ReadCloser
}

// append reads a byte of flags, the unpacked length, and a deflate stream that zlib's wrapper may surround.
func (f *inflater) append(dst, packed []byte) ([]byte, error) {
	const method, zlibMethod, unwrapped, lengthSize = 0xF0, 0x80, 0x08, 0x07
	in := cursor{rest: packed}
	flags := in.byte()
	size := in.big(int(flags & lengthSize))
	if flags&unwrapped == 0 {
		in.take(2)
	}
	if in.bad || flags&method != zlibMethod || size > maxEvent {
		return nil, errMalformed
	}
	f.packed.Reset(in.rest)
	if f.stream == nil {
		f.stream = flate.NewReader(&f.packed)
	} else if err := f.stream.(flate.Resetter).Reset(&f.packed, nil); err != nil {
		return nil, err
	}
	dst, err := appendRead(dst, f.stream, int(size))
	if err != nil {
		return nil, errMalformed
	}
	return dst, nil
}
