package journal

import (
	"errors"
	"fmt"
	"os"
)

// stateRef names the source's state from the head. Two files take turns, so a new state
// never overwrites the one that the durable head names.
type stateRef struct {
	Generation uint64
	Length     int64
	Sum        uint32
}

func (j *Journal) statePath(generation uint64) string {
	return j.path(fmt.Sprintf("state.%d", generation%2))
}

// State returns the source's state as of a head, or nil if it has stored none. Only the writer's process may call it.
func (j *Journal) State(head Head) (state []byte, err error) {
	ref := head.state
	if ref.Length == 0 {
		return nil, nil
	}
	path := j.statePath(ref.Generation)
	file, err := j.openExisting(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	state = make([]byte, max(0, min(size, ref.Length)))
	if _, err := file.ReadAt(state, 0); err != nil && len(state) > 0 {
		return nil, err
	}
	if int64(len(state)) != ref.Length || checksum(state) != ref.Sum {
		return nil, damaged(path, 0, "the source's state fails its checksum")
	}
	return state, nil
}

func (w *Writer) writeState(state []byte) (stateRef, error) {
	ref := stateRef{w.head.state.Generation + 1, int64(len(state)), checksum(state)}
	// Writing over the old bytes, without truncating, spares the filesystem a commit of its own.
	file, err := w.journal.fs.OpenFile(w.journal.statePath(ref.Generation), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return ref, err
	}
	if _, err = file.WriteAt(state, 0); err == nil {
		err = file.Sync()
	}
	return ref, errors.Join(err, file.Close())
}
