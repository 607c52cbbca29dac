package batchline

import (
	"bytes"
	"testing"
)

func TestPlainTextEndsAtTheFirstByteThatNeedsAnEscape(t *testing.T) {
	for _, around := range []byte{'a', ' ', '#', ']', 0x80, 0xff} {
		for char := range 256 {
			for at := range 19 {
				text, want := bytes.Repeat([]byte{around}, 19), 19
				if text[at] = byte(char); char < ' ' || char == '"' || char == '\\' {
					want = at
				}
				if got := plainLength(text); got != want {
					t.Fatalf("%q: got %d, want %d", text, got, want)
				}
			}
		}
	}
}
