package journal

import (
	"encoding/binary"
	"errors"
	"io"
	"iter"
)

const (
	// A quiet source has a frame for each transaction, and reading those one by one costs more than all else.
	readAheadSize = 256 << 10
	smallFrame    = readAheadSize / 8
)

// Scan yields the frames from one offset up to another, which is not past the head, checked as by Read.
// Each is valid until the next. It ends after an error, whose frame has only its offset.
func (j *Journal) Scan(from, to int64) iter.Seq2[*Frame, error] {
	return func(yield func(*Frame, error) bool) {
		s := scanner{reader: j.NewReader()}
		defer func() { _ = s.reader.Close() }() // nothing was written
		for offset := from; offset < to; offset = s.frame.End().Offset {
			if err := s.next(offset); err != nil {
				yield(&Frame{Start: Point{Offset: offset}}, err)
				return
			}
			if !yield(&s.frame, nil) {
				return
			}
		}
	}
}

type scanner struct {
	reader          *Reader
	frame           Frame
	payload, window []byte
	ahead           []byte // the part of window that follows frame
}

func (s *scanner) next(offset int64) (err error) {
	if s.takeFromAhead(offset) {
		return nil
	}
	// The frame goes past what was read ahead, begins a segment, or is damaged.
	if s.frame, err = s.reader.Read(offset, s.payload); err != nil {
		return err
	}
	s.payload, s.ahead = s.frame.Payload, nil
	if s.frame.length > smallFrame {
		return nil
	}
	if s.window == nil {
		s.window = make([]byte, readAheadSize)
	}
	size, err := s.reader.file.ReadAt(s.window, s.frame.End().Offset-s.reader.base)
	if s.ahead = s.window[:size]; errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *scanner) takeFromAhead(offset int64) bool {
	if int64(len(s.ahead)) < frameHeaderSize {
		return false
	}
	body, _ := unseal("", s.ahead[:frameHeaderSize]) // Read tells of what is wrong
	frame, sum, ok := parseHeader(body)
	end := frameHeaderSize + int64(frame.length)
	if !ok || frame.Start.Offset != offset || end > int64(len(s.ahead)) {
		return false
	}
	frame.Payload = s.ahead[frameHeaderSize:end:end]
	if checksum(frame.Payload) != sum {
		return false
	}
	s.frame, s.ahead = frame, s.ahead[end:]
	return true
}

// parseHeader is unpack for a frameHeader, without the cost of reflection.
func parseHeader(body []byte) (frame Frame, payloadSum uint32, ok bool) {
	if int64(len(body)) != frameHeaderSize-sealSize {
		return frame, 0, false
	}
	order := binary.LittleEndian
	return Frame{
		Start:     Point{int64(order.Uint64(body)), order.Uint64(body[8:])},
		Events:    order.Uint32(body[16:]),
		Position:  Position{order.Uint64(body[20:]), order.Uint64(body[28:])},
		StoredAt:  int64(order.Uint64(body[36:])),
		Continues: body[44] != 0,
		Continued: body[45] != 0,
		length:    order.Uint32(body[46:]),
	}, order.Uint32(body[50:]), true
}
