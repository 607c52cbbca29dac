package mask_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

const (
	key = "0123456789abcdef0123456789abcdef"

	// secret is in every value of a masked column.
	secret = "topsecret"
)

func hashOf(text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// way is an engine, and whether its log is read or it is polled.
type way struct {
	engine dbtest.Engine
	polls  bool
}

func (w way) String() string {
	if w.polls {
		return string(w.engine) + " polled"
	}
	return string(w.engine)
}

// provesRenames reports whether the source can tell where a column has gone.
func (w way) provesRenames() bool { return !w.polls || w.engine == dbtest.PostgreSQL }

// rig is a source and the capture "shop". Each command that it runs is checked for the secret.
type rig struct {
	t *testing.T
	way
	cdc    *cdctest.CDC
	source *dbtest.Database
	name   string
}

func eachWay(t *testing.T, test func(r *rig)) { runWays(t, false, test) }

// twoWays is eachWay in the long run. Otherwise it reads one log and polls one database.
func twoWays(t *testing.T, test func(r *rig)) { runWays(t, true, test) }

func runWays(t *testing.T, onlyTwo bool, test func(r *rig)) {
	t.Parallel()
	for _, engine := range dbtest.Engines() {
		for _, w := range []way{{engine, false}, {engine, true}} {
			if w.polls || engine != dbtest.SQLite {
				t.Run(w.String(), func(t *testing.T) {
					if onlyTwo && w != (way{dbtest.PostgreSQL, false}) && engine != dbtest.SQLite {
						dbtest.OnlyWithAll(t, "it takes many runs on every engine")
					}
					test(newRig(t, w))
				})
			}
		}
	}
}

func newRig(t *testing.T, w way) *rig {
	t.Parallel()
	r := &rig{t: t, way: w, cdc: cdctest.New(t), source: newDatabase(t, w.engine), name: "shop"}
	if w.engine == dbtest.PostgreSQL {
		r.name = r.source.Name // it names the slot too, on a server that tests share
	}
	r.cdc.Env = append(r.cdc.Env, "CDC_MASK_KEY="+key)
	return r
}

// newDatabase serves for copies too, so that an engine needs one server.
func newDatabase(t *testing.T, engine dbtest.Engine) *dbtest.Database {
	if slices.Contains(dbtest.MySQLEngines(), engine) {
		return dbtest.SharedBinlog(t, engine).Database(t)
	}
	return engine.Database(t)
}

// masks spells flags.
func masks(values ...string) (flags []string) {
	for _, value := range values {
		flags = append(flags, "--mask", value)
	}
	return flags
}

// sync runs cdc sync --once. The first run names the copy.
func (r *rig) sync(copied *dbtest.Database, flags ...string) cdctest.Result {
	r.t.Helper()
	args := []string{"sync", "-c", r.name, "--once"}
	if copied != nil {
		args = append(args, "--dsn", r.source.DSN(), "--to", copied.DSN())
		if r.polls {
			args = append(args, "--poll")
		} else if r.engine == dbtest.PostgreSQL {
			args = append(args, "--setup")
		}
	}
	return r.run(append(args, flags...)...)
}

// capture runs listen or poll --once, which begins with a copy. It acknowledges the batches, and keeps them in the journal.
func (r *rig) capture(flags ...string) cdctest.Result {
	r.t.Helper()
	return r.capturePending(append([]string{"--auto-ack", "--retain", "1d"}, flags...)...)
}

func (r *rig) capturePending(flags ...string) cdctest.Result {
	r.t.Helper()
	args := []string{"listen", "--snapshot", "--allow", "all"}
	if r.polls {
		args = []string{"poll", "--all-tables", "--reconcile", "0s"}
	} else if r.engine == dbtest.PostgreSQL {
		args = append(args, "--setup")
	}
	return r.run(slices.Concat(args, []string{"-c", r.name, "--dsn", r.source.DSN(), "--once"}, flags)...)
}

func (r *rig) run(args ...string) cdctest.Result {
	r.t.Helper()
	result := r.cdc.Run(args...)
	cdctest.WantNone(r.t, result.Stdout+result.Stderr, secret, key)
	r.wantNoSecretIn(r.cdc.Home)
	r.wantNoSecretIn(r.cdc.Dir)
	return result
}

// spellings has the secret as it is, in hex, and in base64 at each of its three alignments, which is how JSON stores bytes.
func spellings() [][]byte {
	all := [][]byte{[]byte(secret), []byte(key), hex.AppendEncode(nil, []byte(secret))}
	for skip := range 3 {
		all = append(all, base64.StdEncoding.AppendEncode(nil, []byte(secret[skip:skip+6])))
	}
	return all
}

func (r *rig) wantNoSecretIn(dir string) {
	r.t.Helper()
	dbtest.Must(r.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, spelling := range spellings() {
			if at := bytes.Index(content, spelling); at >= 0 {
				r.t.Fatalf("%s holds %q", path, content[max(at-20, 0):min(at+30, len(content))])
			}
		}
		return err
	}))
}

// hinted returns the flags of the hint that begins so.
func hinted(t *testing.T, result cdctest.Result, beginning string) (flags []string) {
	t.Helper()
	for line := range strings.Lines(result.Stderr) {
		if _, hint, found := strings.Cut(line, beginning); found {
			_, rest, _ := strings.Cut(hint, "--mask ")
			return strings.Fields(strings.ReplaceAll("--mask "+rest, "'", ""))
		}
	}
	t.Fatalf("no hint begins with %q: %s", beginning, result)
	return nil
}

func wantRows(t *testing.T, db *dbtest.Database, query string, want ...[]string) {
	t.Helper()
	if got := db.Rows(t, query); !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %q\nwant %q", query, got, want)
	}
}
