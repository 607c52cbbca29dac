package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var (
	shellBlock   = regexp.MustCompile("(?s)```sh\n(.*?)```")
	continuation = regexp.MustCompile(`(?:(\|)|\\)\n\s*`)
	follower     = regexp.MustCompile(`\bcdc (listen|poll|read|sync)\b`)
	sqliteCopy   = regexp.MustCompile(`--to file:(\S+)`)
	namedSlot    = regexp.MustCompile(`--slot (\w+)`)
	exampleDSN   = regexp.MustCompile(`(postgres|mysql)://\w+@\w+/shop`)
)

// examples returns a page's command lines that start with cdc, in order, each as a run that ends.
func examples(t *testing.T, page string) (commands []string) {
	text, err := os.ReadFile(filepath.Join("../..", page))
	dbtest.Must(t, err)
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		for line := range strings.Lines(continuation.ReplaceAllString(block[1], "$1 ")) {
			command, _, _ := strings.Cut(strings.TrimPrefix(line, "$ "), " # ")
			if !strings.HasPrefix(command, "cdc ") {
				continue
			}
			commands = append(commands, runOnce(command))
		}
	}
	return commands
}

// runOnce makes an example end where it would follow its source.
func runOnce(command string) string {
	if !strings.Contains(command, "--once") {
		command = follower.ReplaceAllString(command, "$0 --once")
	}
	return strings.TrimSpace(command)
}

// A newcomer types the examples one after another, while the application goes on writing.
// Whatever an example makes a copy in, or hands to ./load, must then hold every row.
func TestTheReadmesExamplesAreRightOneAfterAnother(t *testing.T) {
	t.Parallel()
	cdc, shop := cdctest.New(t), dbtest.NewPostgres(t).Database(t) // the examples name their slots
	commands := examples(t, "README.md")
	if len(commands) < 4 {
		t.Fatalf("found only the examples %q", commands)
	}
	app, err := dbtest.OpenSQLite(filepath.Join(cdc.Home, "app.db"))
	dbtest.Must(t, err)
	defer app.Close()
	app.Exec(t, "CREATE TABLE products (id INTEGER PRIMARY KEY, updated_at INTEGER NOT NULL)", "INSERT INTO products VALUES (1, 1)")
	shop.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, status text)", "INSERT INTO orders VALUES (0, 'old')",
		"CREATE PUBLICATION orders FOR TABLE orders")
	for _, slot := range namedSlot.FindAllStringSubmatch(strings.Join(commands, "\n"), -1) {
		shop.Exec(t, fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput') "+
			"WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%[1]s')", slot[1]))
	}
	dbtest.Must(t, os.WriteFile(cdc.Home+"/load", []byte("#!/bin/sh\ncat >> \"loaded-$CDC_CAPTURE\"\n"), 0o700))

	for i, command := range commands {
		shop.Exec(t, fmt.Sprintf("INSERT INTO orders VALUES (%d, 'new')", i+1))
		cdc.Shell(exampleDSN.ReplaceAllLiteralString(command, shop.DSN())).Want(0)
		if file := sqliteCopy.FindStringSubmatch(command); file != nil {
			got := cdc.Shell("sqlite3 " + file[1] + " 'SELECT count(*) FROM orders'").Want(0).Stdout
			if want := shop.Value(t, "SELECT count(*) FROM orders") + "\n"; got != want {
				t.Errorf("%s\nleft a copy with %q rows, want %q", command, got, want)
			}
		}
	}

	loads, err := filepath.Glob(cdc.Home + "/loaded-*")
	dbtest.Must(t, err)
	if len(loads) == 0 {
		t.Error("./load got nothing")
	}
	for _, path := range loads {
		loaded := cdctest.Summaries(cdc.Shell("cat " + path).Want(0).Events())
		if !slices.Contains(loaded, "upsert orders id=0 status=old") && !slices.Contains(loaded, "upsert products id=1 updated_at=1") {
			t.Errorf("%s lacks the rows that were there first: %q", filepath.Base(path), loaded)
		}
	}
}
