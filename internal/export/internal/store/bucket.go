package store

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"cdc/internal/fault"
)

// A request that takes longer than this, and a second for each slowestRate bytes, has met a connection that is dead.
const (
	requestPatience = 30 * time.Second
	slowestRate     = 128 << 10
)

// bucket is a store in S3, where an object is whole and durable once its upload is answered.
type bucket struct {
	client                minio.Core
	name, prefix, address string
}

func (b *bucket) Root() string           { return "s3://" + path.Join(b.name, b.prefix) }
func (b *bucket) Address() string        { return b.address }
func (b *bucket) key(name string) string { return path.Join(b.prefix, name) }

// S3 has neither locks nor folders. Replace keeps two writers apart.
func (b *bucket) Lock() error       { return nil }
func (b *bucket) Sync(string) error { return nil }
func (b *bucket) Close()            {}

// request runs one call of the client, and gives its error an exit status.
func (b *bucket) request(ctx context.Context, verb, name string, size int64, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, requestPatience+time.Duration(size/slowestRate)*time.Second)
	defer cancel()
	err := call(limited)
	if err == nil || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	answer := minio.ToErrorResponse(err)
	err = fmt.Errorf("cannot %s %s/%s: %w", verb, b.Root(), name, err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch status := answer.StatusCode; {
	case untrusted:
		return fault.New(fault.Usage, "%w", err).Hint("name the file of the server's authority in SSL_CERT_FILE")
	case answer.Code == minio.NoSuchKey:
		return fault.New(fault.Destination, "%w: %w", err, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed:
		return fault.New(fault.Destination, "%w: %w", err, ErrTaken)
	case answer.Code == minio.NoSuchBucket:
		return fault.New(fault.Usage, "%w", err).Hint("make the bucket %s; cdc makes none", b.name)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, answer.Code == "ExpiredToken", answer.Code == "InvalidToken":
		return fault.New(fault.Usage, "%w", err).Hint("check the credentials; they must list the bucket, and get, put and delete objects under %s", b.Root())
	case status == http.StatusMovedPermanently, answer.Code == "AuthorizationHeaderMalformed":
		return fault.New(fault.Usage, "%w", err).Hint("give the bucket's region in AWS_REGION, or as ?region= in --to")
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests, answer.Code == "RequestTimeout":
	case status >= 400 && status < 500, status == http.StatusNotImplemented:
		return fault.New(fault.Destination, "%w", err).Hint("nothing is lost, and the batch stays pending")
	}
	return fault.Transient("%w", err)
}

func (b *bucket) Read(ctx context.Context, name string) (content []byte, version string, err error) {
	err = b.request(ctx, "read", name, 16<<20, func(ctx context.Context) error {
		body, info, _, err := b.client.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer body.Close()
		version = info.ETag
		content, err = io.ReadAll(body)
		return err
	})
	return content, version, err
}

func (b *bucket) List(ctx context.Context, folder string) (names []string, err error) {
	prefix := strings.TrimPrefix(b.key(folder)+"/", "/")
	err = b.request(ctx, "list", folder, 0, func(ctx context.Context) error {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
			if object.Err != nil {
				return object.Err
			}
			if name := strings.TrimPrefix(object.Key, prefix); name != "" {
				names = append(names, strings.TrimSuffix(name, "/"))
			}
		}
		return ctx.Err()
	})
	return names, err
}

func (b *bucket) Create(ctx context.Context, name string, content []byte) (string, error) {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	return b.putIf(ctx, name, content, options)
}

func (b *bucket) Replace(ctx context.Context, name string, content []byte, version string) (string, error) {
	var options minio.PutObjectOptions
	if version != "" {
		options.SetMatchETag(version)
	}
	return b.putIf(ctx, name, content, options)
}

// putIf takes a failed condition for success if the object has this very content: the answer to an earlier try was lost.
func (b *bucket) putIf(ctx context.Context, name string, content []byte, options minio.PutObjectOptions) (string, error) {
	version, err := b.put(ctx, name, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), options)
	if !errors.Is(err, ErrTaken) {
		return version, err
	}
	found, version, readErr := b.Read(ctx, name)
	if readErr != nil || bytes.Equal(found, content) {
		return version, readErr
	}
	return "", err
}

// put uploads in one request, since the library drops the conditions of an upload in parts.
func (b *bucket) put(ctx context.Context, name string, content *io.SectionReader, options minio.PutObjectOptions) (version string, err error) {
	options.DisableMultipart = true
	options.SendContentMd5, options.DisableContentSha256 = true, true // the checksum that every store knows
	err = b.request(ctx, "write", name, content.Size(), func(ctx context.Context) error {
		info, err := b.client.Client.PutObject(ctx, b.name, b.key(name), content, content.Size(), options)
		version = info.ETag
		return err
	})
	return version, err
}

func (b *bucket) Move(ctx context.Context, staged, name string) error {
	staged = Staging + "/" + staged
	// A copy of the staged file would do no harm, but those who are told of each new object would load it twice.
	err := b.request(ctx, "look for", name, 0, func(ctx context.Context) error {
		_, err := b.client.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = b.request(ctx, "write", name, 16<<20, func(ctx context.Context) error {
			_, err := b.client.Client.CopyObject(ctx, minio.CopyDestOptions{Bucket: b.name, Object: b.key(name)}, minio.CopySrcOptions{Bucket: b.name, Object: b.key(staged)})
			return err
		})
	}
	if err != nil {
		return err
	}
	return b.Remove(ctx, staged)
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	return b.request(ctx, "remove", name, 0, func(ctx context.Context) error {
		return b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
	})
}

// Stage gathers the object in a temporary file without a name, which no crash leaves behind.
func (b *bucket) Stage(name string) (Draft, error) {
	file, err := os.CreateTemp("", "cdc-export-")
	if err != nil {
		return nil, fault.New(fault.Destination, "%w", err).Hint("name a directory for temporary files in TMPDIR")
	}
	return &upload{diskDraft{file}, b, Staging + "/" + name}, diskFault(os.Remove(file.Name()))
}

type upload struct {
	diskDraft
	bucket *bucket
	name   string
}

func (u *upload) Finish(ctx context.Context) error {
	info, err := u.file.Stat()
	if err != nil {
		return diskFault(err)
	}
	_, err = u.bucket.put(ctx, u.name, io.NewSectionReader(u.file, 0, info.Size()), minio.PutObjectOptions{})
	return err
}
