package export

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/export/internal/store"
)

// fakeS3 keeps the bucket "lake" in a directory. It takes the key "good", and hands that out as a container's or an instance's service would.
type fakeS3 struct {
	*httptest.Server
	dir string

	mu       sync.Mutex
	away     bool
	forgets  bool // every other write is done, but answered with an error
	requests int
	delays   bool   // a write of the state is answered with an error, and done just before the first write after this is unset
	delayed  func() // that write
	stalls   []*stall
}

// stall keeps one request waiting, while others are served.
type stall struct {
	matches          func(*http.Request) bool
	reached, resumed chan struct{}
}

// newFakeS3 also points cdc at it, for objects and for credentials.
func newFakeS3(t *testing.T) (*fakeS3, *cdctest.CDC) {
	s := &fakeS3{dir: t.TempDir()}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	cdc := cdctest.New(t)
	cdc.Env = append(cdc.Env, "AWS_ENDPOINT_URL="+s.URL, "AWS_ENDPOINT_URL_STS="+s.URL+"/sts", "AWS_EC2_METADATA_SERVICE_ENDPOINT="+s.URL,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=good", "AWS_SECRET_ACCESS_KEY=hush-hush")
	return s, cdc
}

func (s *fakeS3) set(flag *bool, to bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*flag = to
}

// stallNext makes the next request that matches wait until resumed is closed.
func (s *fakeS3) stallNext(matches func(*http.Request) bool) *stall {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := &stall{matches, make(chan struct{}), make(chan struct{})}
	s.stalls = append(s.stalls, next)
	return next
}

func (s *fakeS3) takeStall(r *http.Request) (taken *stall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stalls) > 0 && s.stalls[0].matches(r) {
		taken, s.stalls = s.stalls[0], s.stalls[1:]
	}
	return taken
}

func (s *fakeS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if stalled := s.takeStall(r); stalled != nil {
		close(stalled.reached)
		select {
		case <-stalled.resumed:
		case <-r.Context().Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	const keys = `{"Code":"Success","AccessKeyId":"good","SecretAccessKey":"hush-hush","Expiration":"2999-01-01T00:00:00Z"}`
	key, inBucket := strings.CutPrefix(r.URL.Path, "/lake/")
	switch {
	case r.URL.Path == "/container" || strings.HasSuffix(r.URL.Path, "/security-credentials/role"):
		fmt.Fprint(w, keys)
	case strings.HasPrefix(r.URL.Path, "/latest/"):
		fmt.Fprint(w, "role")
	case r.URL.Path == "/sts":
		fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult><Credentials>
			<AccessKeyId>good</AccessKeyId><SecretAccessKey>hush-hush</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
	case s.away:
		refuse(w, http.StatusServiceUnavailable, "SlowDown")
	case !strings.Contains(r.Header.Get("Authorization"), "Credential=good/"):
		refuse(w, http.StatusForbidden, "InvalidAccessKeyId")
	case !inBucket:
		refuse(w, http.StatusNotFound, "NoSuchBucket")
	case key == "":
		s.list(w, r.URL.Query().Get("prefix"))
	default:
		s.serveObject(w, r, filepath.Join(s.dir, key))
	}
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
}

func (s *fakeS3) list(w http.ResponseWriter, prefix string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, prefix))
	fmt.Fprint(w, "<ListBucketResult>")
	for _, entry := range entries {
		fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", prefix+entry.Name())
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

func (s *fakeS3) serveObject(w http.ResponseWriter, r *http.Request, path string) {
	etag := func(content []byte) string { return fmt.Sprintf(`"%x"`, md5.Sum(content)) }
	if r.Method == http.MethodPut && !s.delays && s.delayed != nil {
		s.delayed()
		s.delayed = nil
	}
	content, missing := os.ReadFile(path)
	switch wanted := r.Header.Get("If-Match"); {
	case r.Method == http.MethodPut && s.delays && strings.HasSuffix(path, stateFile):
		content, _ := io.ReadAll(r.Body)
		s.delayed = func() { _ = os.WriteFile(path, content, 0o600) }
		refuse(w, http.StatusInternalServerError, "InternalError")
	case r.Method == http.MethodDelete:
		_ = os.Remove(path)
		w.WriteHeader(http.StatusNoContent)
	case r.Method != http.MethodPut && missing != nil:
		refuse(w, http.StatusNotFound, "NoSuchKey")
	case r.Method != http.MethodPut:
		w.Header().Set("ETag", etag(content))
		http.ServeContent(w, r, "", time.Now(), strings.NewReader(string(content)))
	case r.Header.Get("If-None-Match") == "*" && missing == nil, wanted != "" && wanted != etag(content):
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		content, err := io.ReadAll(r.Body)
		if source, _ := url.PathUnescape(r.Header.Get("X-Amz-Copy-Source")); source != "" {
			content, err = os.ReadFile(filepath.Join(s.dir, strings.TrimPrefix(strings.TrimPrefix(source, "/"), "lake/")))
		}
		s.requests++
		if err != nil || os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, content, 0o600) != nil || s.forgets && s.requests%2 == 0 {
			refuse(w, http.StatusInternalServerError, "InternalError")
			return
		}
		w.Header().Set("ETag", etag(content))
		fmt.Fprint(w, "<CopyObjectResult></CopyObjectResult>")
	}
}

func TestABucketThatLosesAnswersOrGoesAwayGetsEachRowOnce(t *testing.T) {
	t.Parallel()
	s3, cdc := newFakeS3(t)
	var s batchtest.Source
	s3.set(&s3.forgets, true)
	cdc.Pipe(inserts(&s, 1, 2), "export", "--to", "s3://lake/shop/", "--delta", "--roll-every", "0").Want(0, "trying again")
	s3.set(&s3.forgets, false)

	export, feed := startFed(t, cdc, "export", "--to", "S3://lake//shop", "--roll-idle", "0", "--retry-for", "100ms")
	feed(inserts(&s, 3, 3))
	export.Line()
	s3.set(&s3.away, true)
	pending := inserts(&s, 4, 4)
	feed(pending)
	if stopped := export.Wait().Want(7, "the batch stays pending"); strings.Contains(stopped.Stdout, "r4") {
		t.Fatal("a batch that is not stored has a receipt")
	}
	s3.set(&s3.away, false)
	cdc.Pipe(pending, "export", "--to", "s3://lake/shop").Want(0)
	wantRows(t, s3.dir+"/shop/public.t", inserted(4)...)
	if log, staged := contents(t, s3.dir+"/shop/public.t/_delta_log/*"), contents(t, s3.dir+"/shop/_cdc/staged/*"); len(log) != 4 || len(staged) != 0 {
		t.Errorf("%d versions of the Delta log, and %d staged files", len(log), len(staged))
	}
	cdctest.WantAll(t, cdc.OK("export", "--to", "s3://lake/shop", "--views").Stdout, "'s3://lake/shop/public.t/*.v1.parquet'")
}

func TestOfTwoWritersToABucketTheEarlierStops(t *testing.T) {
	t.Parallel()
	s3, cdc := newFakeS3(t)
	var s batchtest.Source
	earlier, feed := startFed(t, cdc, "export", "--to", "s3://lake", "--roll-idle", "0")
	feed(inserts(&s, 1, 1))
	earlier.Line()
	second := inserts(&s, 2, 2)
	cdc.Pipe(second, "export", "--to", "s3://lake").Want(0)
	feed(second)
	earlier.Wait().Want(6, "another cdc")
	wantRows(t, s3.dir+"/public.t", inserted(2)...)
}

func TestAWriteThatArrivesAfterItsRunHasEndedDoesNotStopTheNext(t *testing.T) {
	t.Parallel()
	s3, cdc := newFakeS3(t)
	var s batchtest.Source
	ended, feed := startFed(t, cdc, "export", "--to", "s3://lake", "--roll-idle", "0", "--retry-for", "0")
	feed(inserts(&s, 1, 1))
	ended.Line()
	s3.set(&s3.delays, true)
	pending := inserts(&s, 2, 2)
	feed(pending)
	ended.Wait().Want(7)
	s3.set(&s3.delays, false)
	cdc.Pipe(pending+inserts(&s, 3, 3), "export", "--to", "s3://lake").Want(0)
	wantRows(t, s3.dir+"/public.t", inserted(3)...)
}

func TestARunThatIsOvertakenAsItStartsRemovesNoFileOfTheLaterOne(t *testing.T) {
	t.Parallel()
	s3, cdc := newFakeS3(t)
	var s batchtest.Source
	listing := s3.stallNext(func(r *http.Request) bool { return r.URL.Query().Get("prefix") == store.Staging+"/" })
	slow := cdc.StartCommand(cdc.Command("export", "--to", "s3://lake"))
	<-listing.reached

	moving := s3.stallNext(func(r *http.Request) bool { return r.Header.Get("X-Amz-Copy-Source") != "" })
	later, feed := startFed(t, cdc, "export", "--to", "s3://lake", "--roll-idle", "0", "--retry-for", "0")
	batch := inserts(&s, 1, 1)
	feed(batch)
	<-moving.reached // the batch is committed, and its file is still staged

	close(listing.resumed)
	slow.Wait()
	close(moving.resumed)
	later.Wait()
	cdc.Pipe(batch, "export", "--to", "s3://lake").Want(0)
	wantRows(t, s3.dir+"/public.t", inserted(1)...)
}

func TestCredentialsComeFromTheUsualPlacesAndAreNeverShown(t *testing.T) {
	t.Parallel()
	s3, cdc := newFakeS3(t)
	dbtest.Must(t, os.WriteFile(cdc.Home+"/keys", []byte("[work]\r\naws_access_key_id = good\r\naws_secret_access_key = hush-hush\r\n"), 0o600))
	withoutKeys := slices.Concat(cdc.Env, []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="})
	const keys = "AWS_ACCESS_KEY_ID=good AWS_SECRET_ACCESS_KEY=hush-hush"
	for _, c := range []struct{ env, to, refusal string }{
		{env: "AWS_PROFILE=work AWS_SHARED_CREDENTIALS_FILE=keys"},
		{env: "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + s3.URL + "/container"},
		{env: "AWS_WEB_IDENTITY_TOKEN_FILE=keys AWS_ROLE_ARN=role"},
		{env: "AWS_EC2_METADATA_DISABLED=false"},
		{env: keys + " AWS_ENDPOINT_URL=" + s3.URL + "/wrong", to: "?endpoint=" + s3.URL},
		{refusal: "found no credentials"},
		{env: "AWS_PROFILE=mistyped AWS_SHARED_CREDENTIALS_FILE=keys AWS_EC2_METADATA_DISABLED=false", refusal: "found no credentials"},
		{env: keys + " AWS_ACCESS_KEY_ID=bad", refusal: "InvalidAccessKeyId"},
		{env: keys, to: "-missing", refusal: "make the bucket lake-missing"},
		{env: keys, to: ":hush-hush@lake", refusal: "no bucket's name"},
		{env: keys, to: "?secret=hush-hush", refusal: "only endpoint and region"},
		{env: keys, to: "?endpoint=" + strings.Replace(s3.URL, "//", "//good:hush-hush@", 1), refusal: "the endpoint is not"},
	} {
		cdc.Env = slices.Concat(withoutKeys, strings.Fields(c.env))
		result := cdc.Run("export", "--verbose", "--to", "s3://lake"+c.to)
		if c.refusal == "" {
			result.Want(0)
		} else {
			result.Want(2, c.refusal)
		}
		cdctest.WantNone(t, result.Stderr, "hush-hush")
	}
}

func TestSyncRemembersTheEndpointOfItsBucketButNoKey(t *testing.T) {
	t.Parallel()
	s3, cdc := newFakeS3(t)
	db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY)")
	cdc.Shell("cdc sync --once --to s3://lake/shop " + flags).Want(0)
	db.Exec(t, "INSERT INTO t VALUES (1)")
	cdc.Shell("AWS_ENDPOINT_URL=" + s3.URL + "/wrong cdc sync --once -c " + db.Name + "; ! grep -r hush-hush captures " + s3.dir).Want(0)
	wantRows(t, s3.dir+"/shop/public.t", inserted(1)...)
}
