package crashfs

import (
	"bytes"
	"slices"
)

type file struct {
	fs   *FS
	node *node
}

func (f *file) change(w write) {
	f.node.data = w.apply(f.node.data)
	f.node.unsynced = append(f.node.unsynced, w)
}

func (f *file) ReadAt(into []byte, offset int64) (read int, err error) {
	err = f.fs.do(false, func() error {
		read, err = bytes.NewReader(f.node.data).ReadAt(into, offset)
		return err
	})
	return read, err
}

func (f *file) WriteAt(data []byte, offset int64) (written int, err error) {
	err = f.fs.do(true, func() error {
		f.change(write{offset, append([]byte{}, data...)})
		written = len(data)
		return nil
	})
	return written, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.do(true, func() error {
		f.change(write{offset: size})
		return nil
	})
}

func (f *file) Size() (size int64, err error) {
	err = f.fs.do(false, func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

func (f *file) Sync() error {
	return f.fs.do(true, func() error {
		f.node.syncedData, f.node.unsynced = slices.Clone(f.node.data), nil
		return nil
	})
}

func (f *file) Close() error { return nil }
