package run

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/deliver"
	"cdc/internal/vfs"
)

// smallDisk has room for so many bytes of segments.
type smallDisk struct {
	vfs.FS
	room int64
}

type smallFile struct {
	vfs.File
	dir  string
	room int64
}

func (d smallDisk) OpenFile(path string, flag int) (vfs.File, error) {
	file, err := d.FS.OpenFile(path, flag)
	if err != nil || filepath.Ext(path) != ".seg" {
		return file, err
	}
	return smallFile{file, filepath.Dir(path), d.room}, nil
}

func (f smallFile) WriteAt(data []byte, offset int64) (int, error) {
	used := int64(len(data))
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			used += info.Size()
		}
	}
	if used > f.room {
		return 0, syscall.ENOSPC
	}
	return f.File.WriteAt(data, offset)
}

// backlog is a source that is behind, and so commits only when it must.
type backlog struct{ rows, width int }

func (b backlog) Attempt(_ context.Context, recorder *capture.Recorder) error {
	if err := recorder.Bind(capture.Binding{}, recorder.Settings()); err != nil {
		return err
	}
	recorder.Ready(capture.Polling)
	table := &codec.Table{Name: "t", Columns: []codec.Column{{Name: "v"}}}
	for row := recorder.LSN() + 1; row <= uint64(b.rows); row++ {
		text := strconv.FormatUint(row, 10) + strings.Repeat(" ", b.width)
		if err := recorder.AddRow(&codec.Event{Table: table, Operation: codec.Upsert, After: []codec.Value{{State: codec.Present, Text: []byte(text)}}}); err != nil {
			return err
		}
		recorder.Advance(row)
		if full, err := recorder.Full(); full || err != nil {
			return cmp.Or(err, recorder.Commit(nil, nil), capture.ErrBacklogFull)
		}
	}
	return recorder.Commit(nil, nil)
}

func TestAFullDiskIsFreedOfWhatIsAcknowledged(t *testing.T) {
	defer func(disk vfs.FS) { vfs.Disk = disk }(vfs.Disk)
	vfs.Disk = smallDisk{vfs.Disk, 3 << 20}
	dir := t.TempDir()
	output := filepath.Join(dir, "output")
	t.Setenv("OUTPUT", output)
	options := Options{
		Request:  capture.Request{Dir: dir, Name: "c", Command: capture.Poll, Settings: capture.Settings{MaxBacklog: 1 << 30}, Given: func(string) bool { return false }},
		Delivery: deliver.Options{Consumer: "default", Format: codec.Rows, Once: true, Exec: `tr -d ' ' >> "$OUTPUT"`, BatchEvents: 1000, BatchBytes: 1 << 20},
	}
	if err := Capture(t.Context(), options, backlog{rows: 100, width: 100 << 10}); err != nil {
		t.Fatal(err)
	}
	printed, _ := os.ReadFile(output)
	lines := strings.Split(strings.TrimSpace(string(printed)), "\n")
	for i, line := range lines {
		if !strings.Contains(line, `{"v":"`+strconv.Itoa(i+1)+`"}`) || len(lines) != 100 {
			t.Fatalf("line %d of %d is %s", i+1, len(lines), line)
		}
	}

	if err := Capture(t.Context(), options, backlog{rows: 101, width: 4 << 20}); !isDiskFull(err) {
		t.Fatal("a row that is larger than the disk:", err)
	}
}

func TestRetainedChangesGiveWayOnAFullDisk(t *testing.T) {
	defer func(disk vfs.FS) { vfs.Disk = disk }(vfs.Disk)
	vfs.Disk = smallDisk{vfs.Disk, 22 << 20}
	dir := t.TempDir()
	options := Options{
		Request: capture.Request{
			Dir: dir, Name: "c", Command: capture.Poll, Settings: capture.Settings{MaxBacklog: 2 << 20, RetainSize: 1 << 30}, Given: func(string) bool { return false },
		},
		Delivery: deliver.Options{Consumer: "default", Format: codec.Rows, Once: true, Exec: "cat > /dev/null", BatchEvents: 1000, BatchBytes: 4 << 20},
	}
	if err := Capture(t.Context(), options, backlog{rows: 270, width: 100 << 10}); err != nil {
		t.Fatal(err)
	}
	// Half of what was retained has made room, and the other half is still there.
	segments, _ := os.ReadDir(filepath.Join(dir, "c", "log"))
	if len(segments) < 4 || strings.Trim(segments[0].Name(), "0") == ".seg" {
		t.Fatal(segments)
	}
}
