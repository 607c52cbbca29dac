package export

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/schema"
)

func TestEachChangeBecomesRowsOnceHoweverAReplayIsCut(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	var s batchtest.Source
	events := []string{
		s.Copy("upsert", "t", "*id=1|v=a"),
		s.Commit("update", "t", "*id=1|v=~"),
		s.Also("update", "t", "*id=2|v=~", "*id=1"),
		s.Commit("insert", "bag", "v=x"),
		s.Commit("update", "bag", "v=y", "v=x"),
		s.Commit("delete", "t", "*id=2"),
		s.Commit("truncate", "t"),
		s.Commit("insert", "t", "*id=3|v:20=7|_op=mine|V=upper"),
	}
	cdc.Pipe(batchtest.Line("a", events[:3]...), "export", "--to", "lake").Want(0)
	if out := cdc.Pipe(batchtest.Line("b", events[:2]...)+batchtest.Line("c", events[2:]...)+batchtest.Line("d", events...), "export", "--to", "lake").Want(0).Stdout; out != "b\nc\nd\n" {
		t.Errorf("the receipts are %q", out)
	}
	wantRows(t, cdc.Home+"/lake/public.t",
		"id=1 v=a _op=upsert _seq=1", "id=1 _op=update _seq=2 _unchanged=v", "id=1 _op=delete _seq=3", "id=2 _op=insert _seq=4 _unchanged=v",
		"id=2 _op=delete _seq=8", "_op=truncate _seq=9", "id=3 v_2=7 _op_2=mine V_3=upper _op=insert _seq=10")
	wantRows(t, cdc.Home+"/lake/public.bag", "v=x _op=insert _seq=5", "v=x _op=delete _seq=6", "v=y _op=insert _seq=7")
	if files := parquetFiles(t, cdc.Home+"/lake/public.t"); len(files) != 3 {
		t.Errorf("want a file for each run, and one for the new columns: %q", files)
	}
}

func TestAValueThatDoesNotFitStopsAtItsBatchUntilTheHintIsFollowed(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	var s batchtest.Source
	lines := batchtest.Line("a", s.Commit("insert", "t", "*id=1|day:1082=1970-01-02")) + batchtest.Line("b", s.Commit("update", "t", "*id=2|day:1082=0000-00-00", "*id=1"))
	stopped := cdc.Pipe(lines, "export", "--to", "lake").Want(7, "key id=2", `column day, of type date, cannot hold "0000-00-00"`)
	if stopped.Stdout != "a\n" {
		t.Errorf("the receipts are %q", stopped.Stdout)
	}
	wantRows(t, cdc.Home+"/lake/public.t", "id=1 day=1 _op=insert _seq=1")

	cdc.Pipe(lines, "export", "--to", "lake", "--as-text", regexp.MustCompile(`--as-text (\S+)`).FindStringSubmatch(stopped.Stderr)[1]).Want(0)
	cdc.Pipe(batchtest.Line("c", s.Commit("insert", "t", "*id=3|day:1082=never")), "export", "--to", "lake").Want(0)
	wantRows(t, cdc.Home+"/lake/public.t", "id=1 day=1 _op=insert _seq=1", "id=1 _op=delete _seq=2", "id=2 day_2=0000-00-00 _op=insert _seq=3", "id=3 day_2=never _op=insert _seq=4")
}

func TestFilesRollByEachRuleWhileTheInputStaysOpen(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--roll-idle 50ms --roll-every 1h", "--roll-idle 1h --roll-every 50ms", "--roll-idle 1h --roll-every 1h --roll-size 1B"} {
		cdc := cdctest.New(t)
		var s batchtest.Source
		export, feed := startFed(t, cdc, append([]string{"export", "--to", "lake"}, strings.Fields(flags)...)...)
		for id := 1; id <= 3; id++ {
			feed(inserts(&s, id, id))
			if receipt := export.Line(); receipt != fmt.Sprint("r", id) {
				t.Fatalf("%s: the receipt is %q", flags, receipt)
			}
			wantRows(t, cdc.Home+"/lake/public.t", inserted(id)...)
		}
		cdc.Run("export", "--to", "lake").Want(6, "another cdc is writing")
		export.Stop().Want(143)
	}
}

func TestAFullWindowOrBacklogIsNoDeadlock(t *testing.T) {
	t.Parallel()
	const export = " | cdc export --to lake --roll-every 1h --roll-idle 300ms | cdc ack"
	for _, command := range []string{
		"cdc listen %s --once --batch-events 5 --window 2" + export,
		"cdc listen %s --once --max-backlog 100KiB" + export,
		"cdc sync %s --once --max-backlog 100KiB --to lake/ --roll-every 1h --roll-idle 1h",
	} {
		cdc := cdctest.New(t)
		db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
		cdc.Shell(fmt.Sprintf(command, flags)).Want(0)
		for n := range 40 {
			db.Exec(t, fmt.Sprintf("INSERT INTO t SELECT n, repeat('x', 1500) FROM generate_series(%d * 5, %[1]d * 5 + 4) n", n))
		}
		result := cdc.Shell(fmt.Sprintf(command, flags)).Want(0)
		if rows, files := readRows(t, cdc.Home+"/lake/public.t"), parquetFiles(t, cdc.Home+"/lake/public.t"); len(rows) != 200 || len(files) < 2 || strings.Contains(result.Stderr, "warning") {
			t.Errorf("%s: %d rows in %d files\n%s", command, len(rows), len(files), result.Stderr)
		}
	}
}

func TestAWindowIsGuessedFromTwoEqualStallsAndSoonTestedAgain(t *testing.T) {
	now := time.Now()
	var g windowGuess
	stall := func(batches int, resumesAfter time.Duration) bool {
		g.stalled(batches, now)
		now = now.Add(resumesAfter)
		g.batchCame(now)
		return g.isFull(batches, now)
	}
	if stall(3, 0) || stall(2, 0) || stall(2, time.Second) || stall(2, 0) {
		t.Error("a trickle was taken for a window")
	}
	if !stall(2, 0) || g.isFull(1, now) || g.isFull(2, now.Add(guessLasts)) {
		t.Errorf("%+v", g)
	}
}

func TestSyncKeepsALakeAndFindsThatItWasRemoved(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	db, flags := shop(t, "CREATE TABLE t (id int PRIMARY KEY, total numeric(10,2), tags text[], at timestamptz)", "INSERT INTO t VALUES (1, 9.5, '{a,b}')")
	cdc.Shell("cdc sync --once --to copy.db --delta "+flags).Want(2, "--delta is for a lake", "--to lake/")
	cdc.Shell("cdc sync --once --to lake/ --map a=b "+flags).Want(2, "--map has no meaning")
	cdc.Shell("cdc sync --once --to lake/ " + flags).Want(0)
	folder := cdc.Home + "/lake/public.t"
	file, err := os.Open(parquetFiles(t, folder)[0])
	dbtest.Must(t, err)
	defer file.Close()
	cdctest.WantAll(t, parquet.NewReader(file).Schema().String(), "int32 id (INT(32,true))", "int64 total (DECIMAL(10,2))", "group tags (LIST)", "at (TIMESTAMP(isAdjustedToUTC=true,unit=MICROS))")

	db.Exec(t, "ALTER TABLE t ALTER total TYPE int USING total * 10")
	cdc.Shell("mkdir elsewhere; cd elsewhere; cdc sync --once -c " + db.Name).Want(0)
	wantRows(t, folder, "id=1 total=950 tags=a tags=b _op=upsert _seq=1", "_op=copy-begin _seq=2", "id=1 total_2=95 tags=a tags=b _op=upsert _seq=3", "_op=copy-end _seq=4")
	cdc.Run("verify", "-c", db.Name).Want(2, "is a lake")

	dbtest.Must(t, os.RemoveAll(cdc.Home+"/lake"))
	lost := cdc.Run("sync", "--once", "-c", db.Name).Want(4, "lacks changes")
	cdc.Shell(regexp.MustCompile("cdc reset .*").FindString(lost.Stderr) + "; cdc sync --once -c " + db.Name).Want(0)
	wantRows(t, folder, "id=1 total=95 tags=a tags=b _op=upsert _seq=1")
}

func TestWhatWouldSpoilALakeIsRefused(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	var s batchtest.Source
	early, first := inserts(&s, 0, 0), inserts(&s, 1, 1)
	cdc.Run("export", "--to", "lake", "--views").Want(2, "nothing has been exported")
	if out := cdc.Pipe(first+"{]\n", "export", "--to", "lake").Want(5, "line 2").Stdout; out != "r1\n" {
		t.Errorf("the receipts are %q", out)
	}
	cdc.Pipe(early, "export", "--to", "lake").Want(7, "older than the first")
	cdc.Pipe(strings.ReplaceAll(inserts(&s, 2, 2), `"Database":"shop"`, `"Database":"other"`), "export", "--to", "lake").Want(7, "another database")
	cdc.Run("export", "--to", "lake", "--delta").Want(2, "begun without --delta")
	cdc.Run("export", "--to", "lake", "--views", "--delta").Want(2, "no meaning")
	cdc.Run("export", "--to", "lake", "--as-text", "t").Want(2, "TABLE.COLUMN")
	cdc.Run("export").Want(2, "needs --to")
	cdc.Run("export", "--to", "file:copy.db").Want(2, "neither a directory")
	cdc.Run("export", "--to", "lake/_cdc/lock").Want(2, "not a directory")
	for content, status := range map[string]int{`{"Version":2}`: 2, `{"Version":1,"Tables":[null]}`: 4, "": 4} {
		dbtest.Must(t, os.WriteFile(cdc.Home+"/lake/"+stateFile, []byte(content), 0o600))
		cdc.Pipe(first, "export", "--to", "lake").Want(status)
	}
	dbtest.Must(t, os.RemoveAll(cdc.Home+"/lake/_cdc"))
	cdc.Pipe(first, "export", "--to", "lake").Want(2, "is there already")
	wantRows(t, cdc.Home+"/lake/public.t", inserted(1)...)
}

// schemaEvent describes the table t, whose only column is id. The Description also gets the members in more.
func schemaEvent(s *batchtest.Source, more string) string {
	const description = `"Description":{"Identity":"7","Columns":[{"Name":"id","TypeId":20,"Base":{"TypeId":20}}],"Key":["id"],`
	return strings.Replace(s.Copy("schema", "t"), `"Snapshot":true`, description+more+"}", 1)
}

// freshCopy is a batch in which a mirror copies t, with one row.
func freshCopy(s *batchtest.Source, row string) string {
	return batchtest.Line("r", schemaEvent(s, `"CopyFollows":true`), s.Copy("copy-begin", "t"), s.Copy("upsert", "t", row), s.Copy("copy-end", "t"))
}

func TestACopyFromAnotherServerReplacesOnlyTheRowsOfItsOwnCapture(t *testing.T) {
	t.Parallel()
	cdc := cdctest.New(t)
	first, second := &batchtest.Source{Capture: "first"}, &batchtest.Source{Capture: "second"}
	elsewhere := strings.NewReplacer(`"SourceId":"1"`, `"SourceId":"2"`).Replace
	cdc.Pipe(freshCopy(first, "*id=1"), "export", "--to", "lake").Want(0)

	foreign := elsewhere(freshCopy(second, "*id=2"))
	for range 2 { // a refusal does not make the capture known
		cdc.Pipe(foreign, "export", "--to", "lake").Want(7, "another database")
	}
	cdc.Pipe(elsewhere(batchtest.Line("r", second.Copy("truncate", "t"))), "export", "--to", "lake").Want(7, "another database") // as without --mirror
	wantRows(t, cdc.Home+"/lake/public.t", "id=1 _op=upsert _seq=1")

	cdc.Pipe(freshCopy(&batchtest.Source{Capture: "remade"}, "*id=3"), "export", "--to", "lake").Want(0)
	cdc.Pipe(elsewhere(freshCopy(first, "*id=4")), "export", "--to", "lake").Want(0) // as after an upgrade
}

func TestATableThatIsNoLongerFollowedIsWarnedOf(t *testing.T) {
	t.Parallel()
	var s batchtest.Source
	batches := freshCopy(&s, "*id=1") + batchtest.Line("r", schemaEvent(&s, `"Gone":true`))
	cdctest.New(t).Pipe(batches, "export", "--to", "lake").Want(0, "warning: public.t is gone from the source or is no longer captured")
}

func TestEveryTableHasAHarmlessFolderOfItsOwn(t *testing.T) {
	long := strings.Repeat("/", 100)
	seen := map[string]bool{}
	for _, name := range [][2]string{{"a.b", "c"}, {"a", "b.c"}, {"", "_cdc"}, {"", ".."}, {"..", "../x"}, {"", "a=b*'"}, {"", "~2E"}, {"", "."}, {"größe", "表"}, {long, "a"}, {long, "b"}} {
		folder := folderName(schema.Name{Schema: name[0], Name: name[1]})
		if seen[folder] || !filepath.IsLocal(folder) || len(folder) > 255 || !regexp.MustCompile(`^[\pL~][\pL\d~._-]*$`).MatchString(folder) {
			t.Errorf("%q has the folder %q", name, folder)
		}
		seen[folder] = true
	}
}
