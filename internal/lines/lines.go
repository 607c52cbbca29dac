// Package lines reads standard input a line at a time, as jq, editors and Windows tools leave it.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cdc/internal/fault"
)

// Each calls handle with every line that is not blank, trimmed, as it arrives. The line is valid only during the call.
// A line over limit is refused. When ctx ends, Each returns at once if it is waiting for input, and else after handle.
func Each(ctx context.Context, input io.Reader, limit int64, handle func(number int, line []byte) error) error {
	scanner := bufio.NewScanner(transform.NewReader(interruptible(ctx, input), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, min(limit+2, 1<<20)), int(limit+2)) // the line's ending does not count
	scanner.Split(splitOnce())
	number := 1
	for ; scanner.Scan() && scanner.Err() == nil; number++ {
		// Files that were joined with cat have a byte order mark on later lines too.
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		if err := handle(number, line); err != nil {
			return err
		}
	}
	err := scanner.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return fault.New(fault.Refused, "line %d is over %s", number, humanize.IBytes(uint64(limit))).Hint("raise --max-line")
	case err != nil:
		return fmt.Errorf("reading standard input: %w", err)
	}
	return nil
}

// splitOnce is bufio.ScanLines without its search from the start after every read, which is quadratic in a long line.
func splitOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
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
