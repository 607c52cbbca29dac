package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

// Each directory of testdata/captures holds what one released format stored, and what it printed. They never change.
func restore(t *testing.T, format string) *cdctest.CDC {
	cdc := cdctest.New(t)
	dbtest.Must(t, os.CopyFS(cdc.Home, os.DirFS(filepath.Join("testdata/captures", format))))
	return cdc
}

func TestStoredCapturesReplayByteForByte(t *testing.T) {
	outputs, err := filepath.Glob("testdata/captures/*/*.ndjson")
	if err != nil || len(outputs) < 4 {
		t.Fatal(outputs, err)
	}
	for _, path := range outputs {
		cdc := restore(t, filepath.Base(filepath.Dir(path)))
		parts := strings.Split(filepath.Base(path), ".") // CAPTURE.FORMAT.ndjson
		want, err := os.ReadFile(path)
		dbtest.Must(t, err)
		if got := cdc.OK("read", "-c", parts[0], "--once", "--format", parts[1]).Stdout; got != string(want) {
			t.Errorf("%s now reads:\n%s", path, got)
		}
		if parts[1] == "batch" {
			cdc.Pipe(string(want), "ack", "--dsn", "postgres://nobody@"+closedAddress(t)+"/shop").Want(0)
			if left := cdc.OK("read", "-c", parts[0], "--once").Stdout; left != "" {
				t.Errorf("%s: its receipts left %s", path, left)
			}
		}
	}
}

func TestStoredPollGoesOnWhereItStopped(t *testing.T) {
	cdc := restore(t, "v1")
	cdc.Shell(`sqlite3 shop.sqlite < shop.sql
		sed -i "s|/srv/|$(pwd -P)/|" captures/products/capture.json
		cdc read -c products --once --auto-ack
		sqlite3 shop.sqlite "INSERT INTO products VALUES (9, 'new', NULL, 9); DELETE FROM products WHERE id = 1"`).Want(0)
	result := cdc.OK("poll", "-c", "products", "--once")
	var got []string
	for _, event := range result.Events() {
		got = append(got, event.Operation+" "+string(event.Position.PK))
	}
	if !slices.Equal(got, []string{"upsert [9]", "delete [1]"}) || result.Stderr != "" {
		t.Fatal(result)
	}
}

func TestNewerFormatIsRefusedAndLeftUntouched(t *testing.T) {
	cdc := restore(t, "v1")
	const contents = "cd captures && find . -type f | sort | xargs cksum"
	before := cdc.Shell(`sed -i 's/"Version": 1/"Version": 99/' captures/*/capture.json; ` + contents).Want(0).Stdout
	for _, command := range []string{"listen -c orders --once", "poll -c products --once", "read -c orders --once", "status -c orders", "reset -c orders --delete --yes", "ack < orders.batch.ndjson"} {
		cdc.Shell("cdc "+command).Want(2, "format version 99", "upgrade cdc")
	}
	if after := cdc.Shell(contents).Want(0).Stdout; after != before {
		t.Fatalf("the files were\n%s\nand are\n%s", before, after)
	}
}
