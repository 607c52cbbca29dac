package console

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/rivo/uniseg"
)

const eraseToEnd = "\x1b[K"

// Bar is one line at the bottom of a terminal, drawn again as work goes on. Messages appear above it.
//
// The cursor rests at the start of that line, so what other programs print replaces the bar and does not trail it.
type Bar struct {
	messages *slog.Logger // the logger to restore

	mu    sync.Mutex
	drawn bool
}

// NewBar returns nil unless standard error is a terminal that can redraw a line, and messages are for people.
func NewBar() *Bar {
	handler, forPeople := slog.Default().Handler().(lineHandler)
	if !forPeople || !IsTerminal(os.Stderr) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	bar := &Bar{messages: slog.Default()}
	slog.SetDefault(slog.New(aboveBar{handler, bar}))
	return bar
}

// Draw shows a name, a gauge filled to a share between 0 and 1, and figures. A negative share leaves the gauge out.
func (b *Bar) Draw(name string, share float64, figures string) {
	// A line that reaches the last column wraps on some terminals.
	line := barLine(widthOf(os.Stderr)-1, name, share, figures)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drawn = true
	_, _ = os.Stderr.WriteString(line + eraseToEnd + "\r") // nothing depends on the bar
}

// barLine gives up the gauge's length first, then the end of the name.
func barLine(width int, name string, share float64, figures string) string {
	const shortestGauge, longestGauge, shortestName = 8, 30, 12
	name = Printable(name)
	room := width - uniseg.StringWidth(figures) - 1
	var gauge string
	if frame := len(" [] 100%"); share >= 0 && room >= shortestName+shortestGauge+frame {
		length := min(max(room-frame-uniseg.StringWidth(name), shortestGauge), longestGauge)
		filled := int(min(share, 1) * float64(length))
		gauge = fmt.Sprintf(" [%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat("-", length-filled), int(min(share, 1)*100))
	}
	return cut(cut(name, max(room-len(gauge), shortestName))+gauge+" "+figures, width)
}

func (b *Bar) erase() {
	if b.drawn {
		b.drawn = false
		_, _ = os.Stderr.WriteString(eraseToEnd)
	}
}

// Close removes the bar for good.
func (b *Bar) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	slog.SetDefault(b.messages)
}

// aboveBar erases the bar before each message.
type aboveBar struct {
	lineHandler
	bar *Bar
}

func (h aboveBar) Handle(ctx context.Context, record slog.Record) error {
	h.bar.mu.Lock()
	defer h.bar.mu.Unlock()
	h.bar.erase()
	return h.lineHandler.Handle(ctx, record)
}
