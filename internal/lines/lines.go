// Package lines reads standard input a line at a time, as jq, editors and Windows tools leave it.
//
// A batch spells out every column's name in every row, so a line can be a hundred times its data.
// A long line is therefore not held whole: its reader sees it through a window that moves along it.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cdc/internal/fault"
)

const (
	// Window is the length up to which a line is given whole.
	Window = 16 << 20

	// Without --max-line, a line may be as long as any that listen prints by default, but only part of that may stay in memory.
	defaultLength = 768 << 20
	defaultHeld   = 256 << 20

	lineEnding = len("\r\n")
)

// Line is one line of input, or a window on a long one.
type Line struct {
	Number int

	input              io.Reader
	maxLength, maxHeld int64

	buffer     []byte // what has been read, also past the line
	start, end int    // of the window in buffer
	complete   bool   // the window reaches the line's end
	passed     int64  // bytes of the line before the window
	held       int64  // bytes that the line's reader has kept
	atEOF      bool
}

// Each calls handle with every line that is not blank, as it arrives. Unless it fails, handle must read the line to its end.
// A line over limit is refused; zero stands for the defaults.
// When ctx ends, Each returns at once if it is waiting for input, and else after handle.
func Each(ctx context.Context, input io.Reader, limit int64, handle func(*Line) error) error {
	line := &Line{
		input:     withoutBOM(interruptible(ctx, input)),
		maxLength: defaultLength,
		maxHeld:   defaultHeld,
		buffer:    make([]byte, 0, 1<<20),
	}
	if limit > 0 {
		limit = min(limit, math.MaxInt64/2)
		line.maxLength, line.maxHeld = limit, limit
	}
	for !line.atEOF || line.end < len(line.buffer) {
		if err := line.next(); err != nil {
			return err
		}
		if line.complete && len(line.Bytes()) == 0 {
			continue
		}
		if err := handle(line); err != nil {
			return err
		}
	}
	return nil
}

// Bytes returns the window, without the space around the line. It is valid until the window moves.
func (l *Line) Bytes() []byte {
	if l.complete {
		return bytes.TrimRightFunc(l.buffer[l.start:l.end], unicode.IsSpace)
	}
	return l.buffer[l.start:l.end]
}

// Complete reports whether the window reaches the line's end.
func (l *Line) Complete() bool { return l.complete }

// Slide drops the window's first bytes and shows more of the line: at least as much again as is left.
func (l *Line) Slide(drop int) error {
	l.start += drop
	l.passed += int64(drop)
	return l.fill(max(Window, 2*int64(l.end-l.start)))
}

// Widen makes the window reach the line's end.
func (l *Line) Widen() error { return l.fill(math.MaxInt64) }

// Hold counts bytes that the reader of a long line keeps in memory, and refuses the line when they are too many.
func (l *Line) Hold(size int) error {
	if l.held += int64(size); l.held > l.maxHeld {
		return l.over(l.maxHeld)
	}
	return nil
}

func (l *Line) next() error {
	if l.complete {
		l.end++ // past the newline
	}
	l.Number++
	l.start, l.complete, l.passed, l.held = l.end, false, 0, 0
	if err := l.fill(Window); err != nil {
		return err
	}
	// Files that were joined with cat have a byte order mark on later lines too.
	text := bytes.TrimPrefix(l.buffer[l.start:l.end], []byte("\uFEFF"))
	l.start = l.end - len(bytes.TrimLeftFunc(text, unicode.IsSpace))
	return nil
}

// fill reads until the window has that size or reaches the line's end.
func (l *Line) fill(size int64) error {
	size = min(size, l.maxHeld+int64(lineEnding))
	for l.findEnd(); !l.complete && int64(l.end-l.start) < size; l.findEnd() {
		if err := l.read(); err != nil {
			return fmt.Errorf("reading standard input: %w", err)
		}
	}
	shown := int64(len(bytes.TrimSuffix(l.buffer[l.start:l.end], []byte("\r"))))
	switch {
	case shown > l.maxHeld:
		return l.over(l.maxHeld)
	case l.passed+shown > l.maxLength:
		return l.over(l.maxLength)
	}
	return nil
}

// findEnd searches only what is new, so that a long line costs no more than its length.
func (l *Line) findEnd() {
	if at := bytes.IndexByte(l.buffer[l.end:], '\n'); at >= 0 {
		l.end, l.complete = l.end+at, true
		return
	}
	l.end, l.complete = len(l.buffer), l.atEOF
}

func (l *Line) read() error {
	if l.start > 0 {
		l.buffer = l.buffer[:copy(l.buffer, l.buffer[l.start:])]
		l.start, l.end = 0, l.end-l.start
	}
	if len(l.buffer) == cap(l.buffer) {
		l.buffer = append(make([]byte, 0, nextCapacity(cap(l.buffer))), l.buffer...)
	}
	size, err := l.input.Read(l.buffer[len(l.buffer):cap(l.buffer)])
	l.buffer = l.buffer[:len(l.buffer)+size]
	if l.atEOF = errors.Is(err, io.EOF); l.atEOF {
		return nil
	}
	return err
}

// nextCapacity grows in a few large steps. Pages cost nothing until they are filled, whereas the buffers
// that doubling leaves behind would take as much address space again as the line.
func nextCapacity(capacity int) int {
	switch {
	case capacity < Window:
		return Window
	case capacity < defaultHeld:
		return defaultHeld + lineEnding
	}
	return 2 * capacity
}

func (l *Line) over(limit int64) error {
	return fault.New(fault.Refused, "line %d is over %s", l.Number, humanize.IBytes(uint64(limit))).Hint("raise --max-line")
}

// withoutBOM decodes only input that may begin with a byte order mark, since the decoder passes on 4 KiB at a time.
func withoutBOM(input io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(input, 16) // a longer read goes past it
	if first, err := buffered.Peek(1); err == nil && first[0] >= utf8.RuneSelf {
		return transform.NewReader(buffered, encoding.BOMOverride(transform.Nop))
	}
	return buffered // an error comes again with the next read
}

// interruptible lets ctx end a read of standard input, which has no deadlines.
func interruptible(ctx context.Context, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{input}, make([]byte, 256<<10))
		writer.CloseWithError(err)
	}()
	return reader
}
