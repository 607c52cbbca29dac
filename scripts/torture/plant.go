package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/goccy/go-json"

	"cdc/internal/cdctest"
)

// bug is an edit to the product's source. It goes in through go build -overlay, so the product has no hook for it.
type bug struct{ pkg, file, right, wrong string }

var bugs = map[string]bug{
	// After a restart, pending batches are cut afresh.
	"forgotten-batch": {"cdc/journal", "consumer.go", "c.last, err = cuts.last(progress.Number)", "c.last = progress.Number"},
}

func buildWithBug(dir, name string) (string, error) {
	planted, ok := bugs[name]
	if !ok {
		return "", fmt.Errorf("no bug is named %q; -help lists them", name)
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
