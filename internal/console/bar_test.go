package console

import (
	"strings"
	"testing"

	"github.com/rivo/uniseg"
)

func TestBarLineFitsAnyWidth(t *testing.T) {
	const figures = "450,000 rows  120,000/s  5s left"
	if got, want := barLine(79, "copying public.orders", 0.45, figures), "copying public.orders [#######----------]  45% "+figures; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	for width := 1; width < 200; width++ {
		for _, name := range []string{"", "a\x1b[2J\n", strings.Repeat("表", 60)} {
			if line := barLine(width, name, 1, figures); uniseg.StringWidth(line) > width || strings.ContainsAny(line, "\x1b\n") {
				t.Errorf("at width %d: %q", width, line)
			}
		}
	}
}
