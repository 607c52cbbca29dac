package dbtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Bucket is the one that an S3 server has.
const Bucket = "lake"

const s3Key, s3Secret = "writer", "writer-secret"

// S3 is a throwaway SeaweedFS, which scripts/test --install fetches.
type S3 struct {
	server
	arguments []string
	sockets   []string // that it makes in /tmp, whatever it is told
	client    *minio.Client
}

// StartS3 creates and starts a server that knows one key.
func StartS3() (_ *S3, err error) {
	weed, err := Installed("seaweedfs/bin/weed")
	if err != nil {
		return nil, err
	}
	s := &S3{}
	if err := s.prepare(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	identities := fmt.Appendf(nil, `{"identities": [{"name": "writer", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, s3Key, s3Secret)
	if err := s.writeFile(filepath.Join(s.Dir, "s3.json"), identities); err != nil {
		return nil, err
	}
	s.arguments = []string{
		weed, "server", "-dir=" + s.Dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0", "-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.ip.bind=127.0.0.1", fmt.Sprint("-s3.port=", s.Port), "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		s.arguments = append(s.arguments, fmt.Sprintf("-%s=%d", flag, port))
		if service, isRPC := strings.CutSuffix(flag, ".port.grpc"); isRPC {
			s.sockets = append(s.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", service, port))
		}
	}
	if s.client, err = minio.New(s.Addr(), &minio.Options{Creds: credentials.NewStaticV4(s3Key, s3Secret, ""), Region: "us-east-1", MaxRetries: 1}); err != nil {
		return nil, err
	}
	return s, s.Start()
}

// Start starts a stopped server, and waits until the bucket takes an object.
func (s *S3) Start() error {
	return s.launch(s.command(s.arguments[0], s.arguments[1:]...), func(ctx context.Context) error {
		made := s.client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{})
		if _, err := s.client.FPutObject(ctx, Bucket, "ready", filepath.Join(s.Dir, "s3.json"), minio.PutObjectOptions{}); err != nil {
			return errors.Join(made, err)
		}
		return nil
	})
}

// Close ends the server and removes its files.
func (s *S3) Close() {
	s.remove(syscall.SIGKILL)
	for _, socket := range s.sockets {
		_ = os.Remove(socket)
	}
}

// Environ leads a client to the server at addr, which is its own or a proxy's, and to no other.
func (s *S3) Environ(addr string) []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + addr, "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + s3Key, "AWS_SECRET_ACCESS_KEY=" + s3Secret,
	}
}

// Read returns an object of the bucket.
func (s *S3) Read(key string) ([]byte, error) {
	object, err := s.client.GetObject(context.Background(), Bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}

// Download makes dir a copy of the bucket.
func (s *S3) Download(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	ctx := context.Background()
	for object := range s.client.ListObjectsIter(ctx, Bucket, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			return object.Err
		}
		if err := s.client.FGetObject(ctx, Bucket, object.Key, filepath.Join(dir, object.Key), minio.GetObjectOptions{}); err != nil {
			return err
		}
	}
	return nil
}
