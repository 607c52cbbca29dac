package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"cdc/internal/fault"
	"cdc/internal/vfs"
)

// directory is a store on a local disk. Unlike a capture's, its files are for other users too, as far as the umask allows.
type directory struct {
	root string
	lock io.Closer
}

func openDirectory(path string) (Store, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		return nil, fault.New(fault.Usage, "%s is not a directory", root).Hint("give --to a directory, which need not exist")
	}
	return &directory{root: root}, nil
}

func (d *directory) Root() string    { return d.root }
func (d *directory) Address() string { return d.root }

func (d *directory) path(name string) string { return filepath.Join(d.root, name) }

func (d *directory) Lock() error {
	if err := makeFolder(d.path(Staging)); err != nil {
		return fault.New(fault.Usage, "cannot write to %s: %w", d.root, err).Hint("give --to a directory that this user may write to")
	}
	lock, err := vfs.Disk.Lock(d.path("_cdc/lock"), false)
	if errors.Is(err, vfs.ErrLocked) {
		return fault.New(fault.Busy, "another cdc is writing to %s", d.root).Hint("give each capture a --to of its own")
	}
	if err == nil {
		d.lock = lock
	}
	return diskFault(err)
}

func (d *directory) Close() {
	if d.lock != nil {
		_ = d.lock.Close()
	}
}

// makeFolder makes a folder and its missing parents, durably.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	err := os.Mkdir(path, 0o777)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = makeFolder(parent); err == nil {
			err = os.Mkdir(path, 0o777)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return vfs.Disk.SyncDir(parent)
}

func (d *directory) Read(_ context.Context, name string) ([]byte, string, error) {
	content, err := os.ReadFile(d.path(name))
	return content, "on disk", diskFault(err)
}

func (d *directory) List(_ context.Context, folder string) ([]string, error) {
	names, err := vfs.Disk.List(d.path(folder))
	return names, diskFault(err)
}

// Create makes a link, which unlike a rename fails if the name is taken.
func (d *directory) Create(ctx context.Context, name string, content []byte) (string, error) {
	path := d.path(name)
	return "on disk", d.place(ctx, path, content, func(staged string) error {
		if err := os.Link(staged, path); !errors.Is(err, fs.ErrExist) {
			return err
		}
		found, err := os.ReadFile(path)
		if err == nil && !bytes.Equal(found, content) {
			return ErrTaken
		}
		return err
	})
}

func (d *directory) Replace(ctx context.Context, name string, content []byte, _ string) (string, error) {
	path := d.path(name)
	return "on disk", d.place(ctx, path, content, func(staged string) error { return os.Rename(staged, path) })
}

// place writes content under a name of its own, and has it put at path.
func (d *directory) place(ctx context.Context, path string, content []byte, put func(staged string) error) error {
	name := rand.Text()
	draft, err := d.Stage(name)
	if err != nil {
		return err
	}
	staged := d.path(Staging + "/" + name)
	defer func() { _ = os.Remove(staged) }()
	defer draft.Close()
	if _, err := draft.Write(content); err != nil {
		return err
	}
	if err := draft.Finish(ctx); err != nil {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return diskFault(err)
	}
	if err := put(staged); err != nil {
		return diskFault(err)
	}
	return diskFault(vfs.Disk.SyncDir(filepath.Dir(path)))
}

func (d *directory) Stage(name string) (Draft, error) {
	file, err := os.OpenFile(d.path(Staging+"/"+name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return diskDraft{file}, diskFault(err)
}

func (d *directory) Move(_ context.Context, staged, name string) error {
	path := d.path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return diskFault(err)
	}
	err := os.Rename(d.path(Staging+"/"+staged), path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(path)
	}
	return diskFault(err)
}

func (d *directory) Sync(folder string) error { return diskFault(vfs.Disk.SyncDir(d.path(folder))) }

func (d *directory) Remove(_ context.Context, name string) error {
	return diskFault(os.RemoveAll(d.path(name)))
}

type diskDraft struct{ file *os.File }

func (d diskDraft) Write(content []byte) (int, error) {
	n, err := d.file.Write(content)
	return n, diskFault(err)
}

func (d diskDraft) Finish(context.Context) error { return diskFault(d.file.Sync()) }
func (d diskDraft) Close()                       { _ = d.file.Close() }

func diskFault(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Usage, "%w", err).Hint("run cdc as the user who owns that directory, or give --to another")
	}
	return fault.New(fault.Destination, "%w", err).Hint("nothing is lost, and the batch stays pending")
}
