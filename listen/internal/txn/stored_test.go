package txn

import (
	"os"
	"testing"

	"cdc/internal/pg"
	"cdc/internal/vfs"
	"cdc/journal"
)

// The stored capture's server is long gone, so what a listener would resume from is read directly.
func TestStoredStateOfTheFirstFormatIsRead(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../../cmd/cdc/testdata/captures/v1/captures/orders")); err != nil {
		t.Fatal(err)
	}
	stored := journal.Open(vfs.Disk, dir)
	head, err := stored.Head()
	if err != nil {
		t.Fatal(err)
	}
	anchor, err := pg.NewAnchor("orders", "orders", head.Position.LSN, head.Mark)
	if mark := anchor.Mark; err != nil || mark.Timeline != 1 || mark.Last.CommitLSN >= mark.LastEnd || mark.LastEnd > anchor.Position {
		t.Fatalf("%+v: %v", anchor, err)
	}
	content, err := stored.State(head)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := DecodeState(content)
	if err != nil || len(decoded.Tables) != 1 {
		t.Fatalf("%+v: %v", decoded, err)
	}
	for _, known := range decoded.Tables {
		if shape := known.Shape; shape.String() != "public.orders" || len(shape.Columns) != 7 || shape.Columns[0] != (Column{Name: "id", TypeID: 20, Modifier: -1}) || shape.Key[0] != "id" {
			t.Fatalf("%+v", shape)
		}
	}
}
