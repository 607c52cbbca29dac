package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cdc/internal/batchline"
	"cdc/internal/batchline/batchtest"
	"cdc/internal/dbtest"
	"cdc/internal/destination"
	"cdc/internal/export/internal/store"
)

var errDied = errors.New("the process has died")

// mortal is a store whose process dies after some steps.
type mortal struct {
	store.Store
	steps atomic.Int64
}

func (m *mortal) step(do func() error) error {
	if m.steps.Add(-1) < 0 {
		return errDied
	}
	return do()
}

func (m *mortal) Create(ctx context.Context, name string, content []byte) (version string, err error) {
	err = m.step(func() error { version, err = m.Store.Create(ctx, name, content); return err })
	return version, err
}

func (m *mortal) Replace(ctx context.Context, name string, content []byte, old string) (version string, err error) {
	err = m.step(func() error { version, err = m.Store.Replace(ctx, name, content, old); return err })
	return version, err
}

func (m *mortal) Move(ctx context.Context, staged, name string) error {
	return m.step(func() error { return m.Store.Move(ctx, staged, name) })
}

// Sync only counts, since no power is cut here.
func (m *mortal) Sync(string) error { return m.step(func() error { return nil }) }

// exportMortally commits the events in batches of one size, and returns how many of them it acknowledged.
func exportMortally(t *testing.T, dir string, events []string, size int, steps int64) (acknowledged int) {
	opened, err := store.Open(dir)
	dbtest.Must(t, err)
	dying := &mortal{Store: opened}
	dying.steps.Store(steps)
	lake, err := openIn(t.Context(), dying, Options{Delta: true, RollSize: largestFile})
	if err == nil {
		defer lake.Close()
		var lines string
		for batch := range slices.Chunk(events, size) {
			lines += batchtest.Line("r", batch...)
		}
		err = batchline.RelayRows(t.Context(), strings.NewReader(lines), io.Discard, 0, func(batch *destination.Batch) error {
			err := errors.Join(lake.Store(t.Context(), batch), lake.Commit(t.Context()))
			if err == nil {
				acknowledged += len(batch.Events)
			}
			return err
		})
	}
	if !errors.Is(err, errDied) {
		dbtest.Must(t, err)
	}
	return acknowledged
}

func contents(t *testing.T, pattern string) map[string]string {
	paths, err := filepath.Glob(pattern)
	dbtest.Must(t, err)
	files := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		dbtest.Must(t, err)
		files[path] = string(content)
	}
	return files
}

func TestACrashAtAnyStepLosesNoRowRepeatsNoneAndTakesBackNoFile(t *testing.T) {
	t.Parallel()
	var s batchtest.Source
	var events []string
	want := map[string][]string{}
	for n := range 8 {
		table, row := []string{"a", "b"}[n%2], fmt.Sprintf("id=%d", n)
		if n >= 6 {
			row += "|more=x"
		}
		events = append(events, s.Commit("insert", table, "*"+row))
		want[table] = append(want[table], fmt.Sprintf("%s _op=insert _seq=%d", strings.ReplaceAll(row, "|", " "), n+1))
	}
	for steps, acknowledged := int64(0), 0; acknowledged < len(events); steps++ {
		dir := t.TempDir()
		acknowledged = exportMortally(t, dir, events, 4, steps)
		seen := contents(t, dir+"/public.*/*.parquet")
		retried := acknowledged + exportMortally(t, dir, events[acknowledged:], 1, steps%7)
		maps.Copy(seen, contents(t, dir+"/public.*/_delta_log/*"))
		exportMortally(t, dir, events[retried:], 3, 1000)

		for path, content := range seen {
			if contents(t, path)[path] != content {
				t.Fatalf("after %d steps, %s was changed or removed", steps, path)
			}
		}
		for table, rows := range want {
			folder := dir + "/public." + table
			wantRows(t, folder, rows...)
			log, files := strings.Join(slices.Collect(maps.Values(contents(t, folder+"/_delta_log/*"))), ""), parquetFiles(t, folder)
			if strings.Count(log, `"add"`) != len(files) || slices.ContainsFunc(files, func(path string) bool { return !strings.Contains(log, filepath.Base(path)) }) {
				t.Fatalf("after %d steps, the files are %q and the Delta log is\n%s", steps, files, log)
			}
		}
		if left := contents(t, dir+"/"+store.Staging+"/*"); len(left) > 0 {
			t.Fatalf("after %d steps, %d staged files are left", steps, len(left))
		}
		var views strings.Builder
		dbtest.Must(t, Views(t.Context(), &views, Options{To: dir}))
		if strings.Count(views.String(), `AS "more"`) != 2 {
			t.Fatalf("after %d steps, the views are out of date:\n%s", steps, &views)
		}
	}
}
