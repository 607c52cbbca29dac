package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/goccy/go-json"

	"cdc/internal/cdctest"
)

// bug is an edit to the product's source. It goes in through go build -overlay, so the product has no hook for it.
type bug struct {
	// folder is searched, with those below it, for the one place that has the right text.
	folder, right, wrong string
	// The bug counts as caught when a trial of the scenario fails with the symptom.
	scenario, symptom string
}

var bugs = map[string]*bug{
	// After a restart, pending batches are cut afresh.
	"forgotten-batch": {
		folder: "journal", right: "c.last, err = cuts.last(progress.Number)", wrong: "c.last = progress.Number",
		scenario: "poll-sqlite", symptom: "came back altered",
	},
	// A stream resumes a little past the journal's position.
	"skipped-commit": {
		folder: "listen", right: "r.writer.Position(), settings.Publication", wrong: "r.writer.Position()+1000, settings.Publication",
		scenario: "listen", symptom: "a change was lost",
	},
	// The spool gives back what a rollback to a savepoint has undone.
	"kept-savepoint": {
		folder: "internal/pgoutput", right: "t.file.undo(start)", wrong: "_ = start",
		scenario: "listen", symptom: "was rolled back",
	},
	// A table that a migration has rewritten is not copied again.
	"missed-rewrite": {
		folder: "internal/catalog", right: `return "it was rewritten"`, wrong: `return ""`,
		scenario: "sync-postgresql", symptom: "only in the source",
	},
	// A range settles without its second read.
	"missed-late-row": {
		folder: "poll", right: "done, err := s.reread(ctx, 0, true, deadline)", wrong: "done, err := true, error(nil)",
		scenario: "poll-postgresql", symptom: "only in the source",
	},
}

func (planted *bug) caughtBy(err error) bool {
	return planted != nil && err != nil && strings.Contains(err.Error(), planted.symptom)
}

// find returns the file in which the bug goes.
func (planted *bug) find() (path string, source []byte, err error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", nil, fmt.Errorf("finding the module: %w", err)
	}
	places := 0
	err = filepath.WalkDir(filepath.Join(string(bytes.TrimSpace(root)), planted.folder), func(file string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		content, err := os.ReadFile(file)
		if n := bytes.Count(content, []byte(planted.right)); n > 0 {
			path, source, places = file, content, places+n
		}
		return err
	})
	if err == nil && places != 1 {
		err = fmt.Errorf("%s holds %q %d times, not once; update scripts/torture/plant.go", planted.folder, planted.right, places)
	}
	return path, source, err
}

// build compiles cdc into dir, with the bug unless it is nil.
func build(dir string, planted *bug) (string, error) {
	if planted == nil {
		return cdctest.Build(dir)
	}
	original, source, err := planted.find()
	if err != nil {
		return "", err
	}
	edited, overlayFile := filepath.Join(dir, filepath.Base(original)), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {original: edited}})
	if err != nil {
		return "", err
	}
	err = errors.Join(
		os.WriteFile(edited, bytes.Replace(source, []byte(planted.right), []byte(planted.wrong), 1), 0o600),
		os.WriteFile(overlayFile, overlay, 0o600))
	if err != nil {
		return "", err
	}
	return cdctest.Build(dir, "-overlay", overlayFile)
}
