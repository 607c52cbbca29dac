package journal

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"cdc/internal/fault"
	"cdc/internal/vfs"
	"cdc/internal/vfs/crashfs"
)

// pendingDisk has three commits, all handed out, and one batch acknowledged.
func pendingDisk(t testing.TB) (*crashfs.FS, *promises) {
	disk, told := newDisk(t), newPromises()
	j := openSmall(disk)
	w, err := j.NewWriter()
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(told.commitNext(w), told.commitNext(w), told.commitNext(w), told.deliver(j, "early"), told.acknowledge(j, "early", 5))
	for _, path := range pendingFiles(disk) {
		err = errors.Join(err, vfs.WriteFile(disk, path, readAll(t, disk, path))) // the mirrors are not synced
	}
	if err != nil {
		t.Fatal(err)
	}
	return disk, told
}

func pendingFiles(disk vfs.FS) []string {
	paths := []string{testDir + "/head", testDir + "/state.1", testDir + "/consumers/early/acked", testDir + "/consumers/early/cuts"}
	segments, _ := disk.List(testDir + "/log")
	for _, name := range segments {
		paths = append(paths, testDir+"/log/"+name)
	}
	return paths
}

func readAll(t testing.TB, disk vfs.FS, path string) []byte {
	file, err := disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// A flipped bit either changes nothing that was promised, or is reported with its file.
func TestDamageIsNeverSilent(t *testing.T) {
	whole, told := pendingDisk(t)
	for _, path := range pendingFiles(whole) {
		content, reported := readAll(t, whole, path), 0
		for offset := range content {
			if offset%slotStride > 120 && len(content) == registerSize {
				continue
			}
			disk := whole.Reboot(nil)
			content[offset] ^= 0x10
			if err := vfs.WriteFile(disk, path, content); err != nil {
				t.Fatal(err)
			}
			content[offset] ^= 0x10
			if err := told.check(disk); errors.Is(err, ErrDamaged) && strings.Contains(err.Error(), path) {
				reported++
			} else if err != nil {
				t.Fatalf("%s, byte %d: %v", path, offset, err)
			}
		}
		if mirrored := len(content) == registerSize; mirrored != (reported == 0) {
			t.Errorf("%s: %d flips were reported", path, reported)
		}
	}
}

func TestMissingOrShortFileIsDamage(t *testing.T) {
	whole, told := pendingDisk(t)
	for _, path := range pendingFiles(whole) {
		missing, short := whole.Reboot(nil), whole.Reboot(nil)
		if err := errors.Join(missing.RemoveAll(path), vfs.WriteFile(short, path, readAll(t, whole, path)[:20])); err != nil {
			t.Fatal(err)
		}
		for _, disk := range []*crashfs.FS{missing, short} {
			if err := told.check(disk); fault.StatusOf(err) != fault.Continuity {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	disk, _ := pendingDisk(t)
	head := readAll(t, disk, testDir+"/head")
	head[4] = formatVersion + 1
	copy(head, pack(checksum(head[4:slotSize])))
	if err := vfs.WriteFile(disk, testDir+"/head", head); err != nil {
		t.Fatal(err)
	}
	if _, err := openSmall(disk).NewWriter(); fault.StatusOf(err) != fault.Usage || !strings.Contains(err.Error(), "format version 2") {
		t.Fatal(err)
	}
}

func TestAcknowledgementsGoInOrder(t *testing.T) {
	disk, _ := pendingDisk(t)
	j := openSmall(disk)
	for _, step := range []struct {
		number  uint64
		through bool
		want    error
		at      uint64
	}{{3, false, ErrOutOfOrder, 1}, {7, true, ErrNoCut, 1}, {2, false, nil, 2}, {1, false, nil, 2}, {5, true, nil, 5}} {
		err := j.Acknowledge("early", step.number, step.through)
		if progress, _ := j.Progress("early"); !errors.Is(err, step.want) || progress.Number != step.at {
			t.Fatalf("%+v: %v, at %d", step, err, progress.Number)
		}
	}
}

func TestLateConsumerStartsAtAWholeTransaction(t *testing.T) {
	j := openSmall(newDisk(t))
	j.segmentSize = 1
	told := newPromises()
	w, err := j.NewWriter()
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(told.commitNext(w), told.commitNext(w), told.deliver(j, "early"), told.acknowledge(j, "early", 2)); err != nil {
		t.Fatal(err)
	}
	// The oldest segment kept holds the second half of the first transaction.
	if progress, added, err := j.AddConsumer("late", false); err != nil || !added || progress.End.Event != 2 {
		t.Fatalf("%+v, %v, %v", progress, added, err)
	}
}

func TestLostSegmentIsNotTakenForTrimming(t *testing.T) {
	disk := newDisk(t)
	j, told := openSmall(disk), newPromises()
	w, err := j.NewWriter()
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(told.commitNext(w), told.commitNext(w), told.commitNext(w), disk.RemoveAll(j.segmentPath(0))); err != nil {
		t.Fatal(err)
	}
	if _, _, err := j.AddConsumer("first", false); !errors.Is(err, ErrDamaged) {
		t.Fatal(err)
	}
}

func TestReaderNeverTakesUncommittedFramesFromAPurgedJournal(t *testing.T) {
	disk := newDisk(t)
	j, reader := Open(disk, testDir), Open(disk, testDir).NewReader()
	killed, err := Open(disk, testDir).NewWriter()
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(newPromises().commitNext(killed), killed.Append(Frame{Events: 1, Payload: []byte("never committed")}))
	_, reading := reader.Read(0, nil)
	purging := j.Purge()
	w, opening := j.NewWriter()
	if err := errors.Join(err, reading, purging, opening); err != nil {
		t.Fatal(err)
	}
	next := w.End()
	if err := newPromises().commitNext(w); err != nil {
		t.Fatal(err)
	}
	if frame, err := reader.Read(next.Offset, nil); err != nil || string(frame.Payload) != "event 3" {
		t.Fatalf("%q, %v", frame.Payload, err)
	}
}

// listedDisk calls back before a directory is listed.
type listedDisk struct {
	vfs.FS
	beforeList func()
}

func (d listedDisk) List(dir string) ([]string, error) {
	d.beforeList()
	return d.FS.List(dir)
}

func TestConsumerThatAnotherProcessIsAddingIsNotTakenForDamage(t *testing.T) {
	disk := newDisk(t)
	add := func(fsys vfs.FS) {
		if _, _, err := openSmall(fsys).AddConsumer("twice", false); err != nil {
			t.Fatal(err)
		}
	}
	add(listedDisk{disk, func() { add(disk) }})
}

// FuzzFiles overwrites part of a file and, to get past the checksums, seals it again as each kind of record.
func FuzzFiles(f *testing.F) {
	whole, _ := pendingDisk(f)
	paths := pendingFiles(whole)
	f.Add(uint8(0), uint16(20), []byte{0xFF, 0xFF})
	f.Add(uint8(3), uint16(5), []byte{9})
	f.Add(uint8(4), uint16(51), []byte{0xFF, 0xFF, 0xFF, 0xFF})
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, patch []byte) {
		path, disk := paths[int(file)%len(paths)], whole.Reboot(nil)
		content := readAll(t, disk, path)
		at := int(offset) % len(content)
		copy(content[at:], patch)
		size, start := int(frameHeaderSize), 0
		if len(content) == registerSize {
			size, start = slotSize, at/slotStride*slotStride
		} else if strings.HasSuffix(path, "cuts") {
			size, start = cutSize, at/cutSize*cutSize
		}
		if start+size <= len(content) {
			copy(content[start:], seal(content[start+sealSize:start+size]))
		}
		if err := vfs.WriteFile(disk, path, content); err != nil {
			t.Fatal(err)
		}
		j := openSmall(disk)
		head, _ := j.Head()
		progress, _ := j.Slowest()
		state, _ := j.State(head)
		frame, _ := j.NewReader().Read(progress.End.Offset, nil)
		if len(state) > 1000 || cap(frame.Payload) > 1000 {
			t.Fatalf("a length was trusted: %d and %d bytes", len(state), cap(frame.Payload))
		}
		_, _, _ = j.Verify(progress.End.Offset), j.VerifyCuts("early", progress), j.Acknowledge("early", 3, true)
	})
}
