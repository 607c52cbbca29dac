package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/goccy/go-json"

	"cdc/internal/cdctest"
)

// bug is an edit to the product's source. It goes in through go build -overlay, so the product has no hook for it.
type bug struct {
	pkg, file, right, wrong string
	// The bug counts as caught when a trial of the scenario fails with the symptom.
	scenario, symptom string
}

var bugs = map[string]*bug{
	// After a restart, pending batches are cut afresh.
	"forgotten-batch": {
		pkg: "cdc/journal", file: "consumer.go", right: "c.last, err = cuts.last(progress.Number)", wrong: "c.last = progress.Number",
		scenario: "poll-sqlite", symptom: "came back altered",
	},
	// A stream resumes a little past the journal's position.
	"skipped-commit": {
		pkg: "cdc/listen", file: "stream.go", right: "r.recorder.LSN(), r.settings.Publication", wrong: "r.recorder.LSN()+1000, r.settings.Publication",
		scenario: "listen", symptom: "a change was lost",
	},
	// A range settles without its second read.
	"missed-late-row": {
		pkg: "cdc/poll", file: "settle.go", right: "err := p.reread(ctx, 0)", wrong: "err := error(nil)",
		scenario: "poll-postgresql", symptom: "only in the source",
	},
}

func (planted *bug) caughtBy(err error) bool {
	return planted != nil && err != nil && strings.Contains(err.Error(), planted.symptom)
}

// build compiles cdc into dir, with the bug unless it is nil.
func build(dir string, planted *bug) (string, error) {
	if planted == nil {
		return cdctest.Build(dir)
	}
	packageDir, err := exec.Command("go", "list", "-f", "{{.Dir}}", planted.pkg).Output()
	if err != nil {
		return "", fmt.Errorf("finding %s: %w", planted.pkg, err)
	}
	original := filepath.Join(string(bytes.TrimSpace(packageDir)), planted.file)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if bytes.Count(source, []byte(planted.right)) != 1 {
		return "", fmt.Errorf("%s no longer holds %q once; update scripts/torture/plant.go", original, planted.right)
	}
	edited, overlayFile := filepath.Join(dir, planted.file), filepath.Join(dir, "overlay.json")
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
