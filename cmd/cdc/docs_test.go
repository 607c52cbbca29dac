package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var (
	fencedBlock  = regexp.MustCompile("(?s)```.*?```")
	headingLine  = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^\w\- ]`)
	linkTarget   = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	commandLine  = regexp.MustCompile("\\bcdc (\\w+)([^|&;)`'\\n]*)")
	longFlag     = regexp.MustCompile(` --([a-z-]+)`)
)

// manualPages returns the text of each page by its path.
func manualPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../../README.md", "../../docs/*.md", "../../docs/guides/*.md"} {
		paths, err := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatal("found no", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			dbtest.Must(t, err)
			pages[path] = string(text)
		}
	}
	return pages
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	pages := manualPages(t)
	for path, text := range pages {
		for _, link := range linkTarget.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target, anchor := path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s has the dead link %s", path, link[0])
			}
		}
	}
}

// anchors spells a page's headings as GitHub does.
func anchors(page string) (names []string) {
	for _, heading := range headingLine.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestTheManualAndTheHelpGiveACommandOnlyFlagsThatItHas(t *testing.T) {
	texts := manualPages(t)
	app := newApp()
	texts["cdc --help"] = app.Description
	flags := map[string][]string{}
	for _, command := range app.VisibleCommands() {
		texts["cdc "+command.Name+" --help"] = command.Description
		flags[command.Name] = []string{"help"}
		for _, flag := range command.Flags {
			flags[command.Name] = append(flags[command.Name], flag.Names()...)
		}
	}
	for name, text := range texts {
		for _, line := range commandLine.FindAllStringSubmatch(text, -1) {
			for _, flag := range longFlag.FindAllStringSubmatch(line[2], -1) {
				if known, isCommand := flags[line[1]]; isCommand && !slices.Contains(known, flag[1]) {
					t.Errorf("%s gives %s the flag --%s", name, line[1], flag[1])
				}
			}
		}
	}
}

// A newcomer tries the examples of cdc --help, and then those of other commands, while the application goes on writing.
// An example that took over a capture of an earlier one would make a copy that lacks the first rows, and exit 0.
func TestTheHelpsExamplesMakeWholeCopiesOneAfterAnother(t *testing.T) {
	t.Parallel()
	cdc, shop := cdctest.New(t), dbtest.NewPostgres(t).Database(t) // the examples name their slots
	shop.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO orders VALUES (0)")
	dbtest.Must(t, os.WriteFile(cdc.Home+"/load", []byte("#!/bin/sh\ncat > /dev/null\n"), 0o700))

	app, rows := newApp(), 1
	follow := func(description string) {
		for example := range strings.Lines(description[examplesAt(description):]) {
			if !follower.MatchString(example) {
				continue
			}
			if strings.Contains(example, "s3://") {
				t.Fatalf("there is no bucket for %s", example)
			}
			shop.Exec(t, fmt.Sprintf("INSERT INTO orders VALUES (%d)", rows))
			rows++
			cdc.Shell("set -o pipefail; " + exampleDSN.ReplaceAllLiteralString(runOnce(example), shop.DSN())).Want(0)
		}
	}
	follow(app.Description)

	follow(app.Command("apply").Description)
	if got := cdc.Shell("sqlite3 copy.db 'SELECT count(*) FROM orders'").Want(0).Stdout; got != fmt.Sprintln(rows) {
		t.Errorf("apply's example left %q rows, want %d", got, rows)
	}

	follow(app.Command("export").Description)
	type order struct {
		ID *int32 `parquet:"id"`
	}
	files, err := filepath.Glob(cdc.Home + "/lake/public.orders/*.parquet")
	dbtest.Must(t, err)
	exported := map[int32]bool{}
	for _, file := range files {
		orders, err := parquet.ReadFile[order](file)
		dbtest.Must(t, err)
		for _, order := range orders {
			if order.ID != nil {
				exported[*order.ID] = true
			}
		}
	}
	if len(exported) != rows {
		t.Errorf("export's example left %d rows, want %d", len(exported), rows)
	}
}
