package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"cdc/internal/cdctest/lake"
	"cdc/internal/cdctest/migration"
	"cdc/internal/dbtest"
)

func (l *exportedLake) views() (string, error) {
	return l.cdc(0, "export", "--views", "--to", l.dir())
}

// readUnderWrites plays an analyst, who must meet no broken file, and never see a table shrink because it is being copied again.
func (l *exportedLake) readUnderWrites(ctx context.Context, _ *rand.Rand) error {
	if !await(ctx, func() bool { return l.progress() != "" }) {
		return nil
	}
	if err := l.checkFilesStay(); err != nil {
		return err
	}
	views, err := l.views()
	if err != nil || !strings.Contains(views, `VIEW "items"`) {
		return err
	}
	count, err := lake.Query(views + "SELECT count(*) FROM items")
	if err != nil && strings.Contains(err.Error(), "run cdc export --views again") {
		return nil
	} else if err != nil {
		return err
	}
	rows, _ := strconv.Atoi(count[0][0])
	return l.itemRows.note(rows)
}

// checkFilesStay wants each file that it has ever seen to be there still, with the same bytes.
func (l *exportedLake) checkFilesStay() error {
	paths, err := filepath.Glob(filepath.Join(l.dir(), "*", "*.parquet"))
	if err != nil {
		return err
	}
	now := map[string][sha256.Size]byte{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		now[path] = sha256.Sum256(content)
	}
	for path, sum := range l.seen {
		if now[path] != sum {
			return fmt.Errorf("%s has changed or gone since a reader saw it", path)
		}
	}
	l.seen = now
	return nil
}

const countDeltaRows = `
import glob, sys, deltalake
tables = [deltalake.DeltaTable(folder) for folder in glob.glob(sys.argv[1] + "/[!_]*/")]
counts = [deltalake.QueryBuilder().register("t", t).execute("SELECT count(_event_id) FROM t WHERE _seq > 0").read_all() for t in tables]
print(sum(count.column(0).to_pylist()[0] for count in counts), end="")
`

// checkRows finds what a view would hide: a row that is stored twice, or a file that is missing.
func (l *exportedLake) checkRows() error {
	counts, err := lake.Query(fmt.Sprintf(
		"SELECT count(*), count(DISTINCT (_event_id, _op)), count(DISTINCT _seq), max(_seq) FROM read_parquet('%s/*/*.parquet', union_by_name = true)", l.dir()))
	if err != nil {
		return err
	}
	rows, events, numbers, last := counts[0][0], counts[0][1], counts[0][2], counts[0][3]
	if events != rows {
		return fmt.Errorf("a row is stored twice: of %s rows, %s differ in their event", rows, events)
	}
	if numbers != rows || last != rows {
		return fmt.Errorf("%s rows have %s values of _seq, up to %s", rows, numbers, last)
	}
	if !l.delta {
		return nil
	}
	logged, err := lake.Python(countDeltaRows, l.dir())
	if err == nil && logged != rows {
		err = fmt.Errorf("the Delta tables have %s rows, and the files %s", logged, rows)
	}
	return err
}

func (l *exportedLake) compareViews() error {
	shown, err := dbtest.OpenSQLite(filepath.Join(l.trial.dir, "views.sqlite"))
	if err != nil {
		return err
	}
	defer shown.Close()
	views, err := l.views()
	if err == nil {
		err = lake.Load(views, shown)
	}
	if err != nil {
		return err
	}
	return migration.CompareAll(l.trial.source.db.Load(), shown, "")
}
