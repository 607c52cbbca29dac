package capture

import (
	"errors"
	"path/filepath"
	"sync"
	"testing"

	"cdc/internal/vfs"
	"cdc/journal"
)

// watchedDisk calls back before a segment is opened.
type watchedDisk struct {
	vfs.FS
	beforeSegment func()
}

func (d watchedDisk) OpenFile(path string, flag int) (vfs.File, error) {
	if filepath.Ext(path) == ".seg" {
		d.beforeSegment()
	}
	return d.FS.OpenFile(path, flag)
}

func TestResetDoesNotTakeTrimmingForDamage(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(journal.Create(vfs.Disk, dir))
	j := journal.Open(vfs.Disk, dir)
	_, _, err := j.AddConsumer("a", false)
	must(err)
	writer, err := j.NewWriter()
	must(err)
	wholeSegment := journal.Frame{Events: 1, Payload: make([]byte, 4<<20)}
	must(writer.Append(wholeSegment), writer.Append(wholeSegment))
	handed := writer.End()
	must(writer.Append(wholeSegment), writer.Commit(journal.Position{}, nil, nil), writer.Close())
	consumer, err := j.OpenConsumer("a")
	must(err)
	_, err = consumer.Cut(journal.Point{}, handed, journal.Position{}, 0)
	must(err, consumer.Close())

	acknowledge := sync.OnceFunc(func() { must(j.Acknowledge("a", 1, false)) })
	r := reset{capture: &Capture{Journal: journal.Open(watchedDisk{vfs.Disk, acknowledge}, dir)}}
	must(r.findDamage("a"))
}
