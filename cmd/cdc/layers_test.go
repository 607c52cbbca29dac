package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"cdc/internal/dbtest"
)

// A layer's packages, and those in folders below them, may import one another and the layers that it stands on.
type layer struct{ name, packages, on string }

// Events flow one way: sources know nothing of output, delivery nothing of SQL, and destinations nothing of captures.
// A layer stands only on those above it here, and through them on theirs.
var layers = []layer{
	{"pure", "internal/schema internal/buffer internal/jsontext poll/internal/window", ""},
	{"basics", "internal/fault internal/console internal/lines", "pure"},
	{"disk", "journal internal/vfs poll/internal/ledger", "basics"},
	{"events", "codec", "pure"},
	{"formats", "internal/format internal/debezium", "events basics"},
	{"batches", "internal/destination internal/batchline", "events basics"},
	{"masks", "internal/mask", "events basics"},
	{"sql", "internal/sqldb internal/scan internal/catalog", "masks"},
	{"logs", "internal/pg internal/pgoutput internal/binlog", "sql"},
	{"captures", "internal/capture", "disk masks"},
	{"delivery", "internal/deliver internal/run", "captures formats batches"},
	{"apply", "internal/apply", "batches sql"},
	{"publish", "internal/publish", "batches delivery sql"}, // --format debezium reads its batches again from the journal
	{"export", "internal/export", "batches disk"},
	{"transactions", "listen/internal/txn", "captures sql"},
	{"servers", "internal/setup internal/upstream internal/feedback internal/inspect internal/peek internal/watch", "captures logs formats"},
	{"listen", "listen", "transactions servers"},
	{"poll", "poll", "captures sql"},
	{"ack", "ack", "servers batches"},
	{"status", "status", "servers"},
	{"sync", "internal/mirror", "delivery apply export"},
	{"verify", "internal/verify", "captures apply"},
	{"history", "internal/history", "captures formats sql"},
	{"commands", "cmd/cdc", "listen poll ack status sync verify publish history"},
	// These share no code with the product, whose output they check, but for the types of a schema event.
	{"harness", "internal/dbtest internal/cdctest internal/batchline/batchtest packaging", "pure"},
	{"crashes", "internal/vfs/crashfs", "disk"},
	{"scripts", "scripts", "harness sql"},
	{"benchmarks", "scripts/bench", "scripts captures"}, // log searches a journal that is filled without a server
}

// layerOf returns the layer that names the nearest folder at or above a package.
func layerOf(path string) (name string) {
	nearest := ""
	for _, l := range layers {
		for folder := range strings.FieldsSeq(l.packages) {
			if strings.HasPrefix(path+"/", "cdc/"+folder+"/") && len(folder) > len(nearest) {
				name, nearest = l.name, folder
			}
		}
	}
	return name
}

func TestPackagesKeepToTheirLayers(t *testing.T) {
	reachable := map[string][]string{}
	for _, l := range layers {
		for lower := range strings.FieldsSeq(l.on) {
			if reachable[lower] == nil {
				t.Fatalf("the layer %s stands on %s, which does not come before it", l.name, lower)
			}
			reachable[l.name] = append(reachable[l.name], reachable[lower]...)
		}
		reachable[l.name] = append(reachable[l.name], l.name)
	}

	listed, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "cdc/...").Output()
	dbtest.Must(t, err)
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		own := layerOf(paths[0])
		if own == "" {
			t.Errorf("%s is in no layer; give it one here", paths[0])
			continue
		}
		for _, imported := range paths[1:] {
			if other := layerOf(imported); other != "" && !slices.Contains(reachable[own], other) {
				t.Errorf("%s imports %s, but the layer %s does not stand on %s", paths[0], imported, own, other)
			}
		}
	}
}
