// Package store is where a lake's files are kept: a directory, or a prefix in a bucket of S3.
//
// Names are relative and parted by slashes. A file is never seen in part under its name.
// A failure that may pass is a transient fault, and each call bears being repeated after one.
package store

import (
	"context"
	"errors"
	"io"
	"strings"

	"cdc/internal/fault"
)

// Staging is the folder of files that are not yet part of the lake.
const Staging = "_cdc/staged"

// ErrTaken says that a name holds something other than what the caller expected.
var ErrTaken = errors.New("another writer has been there")

// Store keeps files. Its methods may be called at the same time, for different names.
type Store interface {
	// Root is what a reader puts before a name.
	Root() string
	// Address opens the same store again from anywhere. It holds no secret.
	Address() string

	// Lock prepares for writing, and keeps other writers out until Close where the store can.
	Lock() error
	// Read returns a file with its version, or an error that is fs.ErrNotExist.
	Read(ctx context.Context, name string) (content []byte, version string, err error)
	// List returns the names of the files directly in a folder, without the folder.
	List(ctx context.Context, folder string) ([]string, error)
	// Create durably makes a file. It returns ErrTaken if the name has other content.
	Create(ctx context.Context, name string, content []byte) (version string, err error)
	// Replace durably gives a file new content. A store without a lock returns ErrTaken if it no longer has that version.
	// With an empty version the file may be missing, or hold anything.
	Replace(ctx context.Context, name string, content []byte, version string) (newVersion string, err error)
	// Stage starts a file in Staging.
	Stage(name string) (Draft, error)
	// Move gives a staged file its name in the lake. That it has been moved before is no error.
	Move(ctx context.Context, staged, name string) error
	// Sync makes the names in a folder durable: those of drafts, and those that Move gave.
	Sync(folder string) error
	// Remove deletes a file.
	Remove(ctx context.Context, name string) error
	Close()
}

// Draft is a staged file while it is written.
type Draft interface {
	io.Writer
	// Finish makes its content durable.
	Finish(ctx context.Context) error
	// Close lets go of it, finished or not.
	Close()
}

// IsBucket reports whether an address is one of S3.
func IsBucket(address string) bool { return strings.HasPrefix(strings.ToLower(address), "s3://") }

// Open reads an address. It neither connects nor writes.
func Open(address string) (Store, error) {
	address = strings.TrimSpace(address)
	switch {
	case address == "":
		return nil, fault.New(fault.Usage, "export needs --to").Hint("such as --to ./lake, or --to s3://BUCKET/PREFIX")
	case IsBucket(address):
		return openBucket(address)
	case strings.Contains(address, "://") || strings.HasPrefix(address, "file:") || strings.HasPrefix(strings.ToLower(address), "s3:"):
		return nil, fault.New(fault.Usage, "--to is neither a directory's path nor s3://BUCKET/PREFIX").
			Hint("for another store that speaks S3: --to 's3://BUCKET/PREFIX?endpoint=https://HOST'")
	}
	return openDirectory(address)
}
