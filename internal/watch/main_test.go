package watch_test

import (
	"strings"
	"testing"

	"cdc/internal/cdctest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

// watcher is a cdc watch that has said it is ready.
type watcher struct {
	*cdctest.Process
	t *testing.T
}

func start(t *testing.T, cdc *cdctest.CDC, dsn string, flags ...string) watcher {
	t.Helper()
	w := watcher{cdc.Start(append([]string{"watch", "--dsn", dsn}, flags...)...), t}
	cdctest.Eventually(t, "watch is ready", func() bool { return !w.Running() || strings.Contains(w.Stderr(), "cdc: watching ") })
	if !w.Running() {
		t.Fatalf("watch has ended: %v", w.Wait())
	}
	return w
}

// want reads the next changes in the format diff, and passes over their headings.
func (w watcher) want(changes ...string) {
	w.t.Helper()
	for _, want := range changes {
		line := w.Line()
		if !strings.HasPrefix(line, "  ") {
			line = w.Line()
		}
		if line != "  "+want {
			w.t.Fatalf("got\n%s\nwant\n  %s\n%s", line, want, w.Stderr())
		}
	}
}

// wantSameRows compares all but the ids, which depend on the way that a change is read.
func wantSameRows(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	if len(gotLines) != len(wantLines) || len(wantLines) < 2 {
		t.Fatalf("got\n%.3000s\nwant\n%.3000s", got, want)
	}
	for i := range wantLines {
		_, got, _ := strings.Cut(gotLines[i], ",")
		_, want, _ := strings.Cut(wantLines[i], ",")
		if got != want {
			t.Errorf("got\n%.1500s\nwant\n%.1500s", got, want)
		}
	}
}
