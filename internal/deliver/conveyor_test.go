package deliver

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"cdc/codec"
)

// failingOnce refuses one write, and takes all others.
type failingOnce struct {
	bytes.Buffer
	writes, refused int
}

func (w *failingOnce) Write(text []byte) (int, error) {
	if w.writes++; w.writes == w.refused {
		return 0, errRefused
	}
	return w.Buffer.Write(text)
}

// A batch is acknowledged through those before it, so one that was concluded after a failure would lose them.
func TestTheConveyorPrintsInOrderAndNothingAfterAFailure(t *testing.T) {
	f := newFixture(t)
	sizes := slices.Repeat([]int{1, 2000, 2, 2}, 20) // some are of several pieces
	for _, rows := range sizes {
		f.frame(rows)
	}
	batches := f.wantSizes(upTo(1), sizes...)
	whole := printed(t, batches...)
	for _, refused := range []int{0, 1, 3, 40} {
		out := &failingOnce{refused: refused}
		var concluded []*batch
		c := newConveyor(&printer{format: &codec.Renderer{Format: codec.Batch}}, out, func(b *batch, err error) error {
			if err == nil {
				concluded = append(concluded, b)
			}
			return err
		})
		for _, b := range batches {
			_ = c.send(b) // close has the same error
		}
		err, text := c.close(), out.String()
		switch {
		case errors.Is(err, errRefused) != (refused > 0) || refused == 0 && text != whole || refused > 0 && out.writes != refused:
			t.Errorf("with write %d refused: %v, after %d writes of %d bytes", refused, err, out.writes, len(text))
		case !strings.HasPrefix(whole, text) || !slices.Equal(concluded, batches[:strings.Count(text, "\n")]):
			t.Errorf("with write %d refused: %d batches were concluded, and the text is not theirs", refused, len(concluded))
		}
	}
}
