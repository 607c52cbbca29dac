package poll

import (
	"os"
	"path/filepath"
	"testing"

	"cdc/internal/dbtest"
)

func TestTheLedgerShrinksAndKeepsItsEntries(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	l, kept := must(createLedger(path)), entry{fingerprint: 7, slot: 1, span: 2}
	l.put([]byte("kept"), kept)
	l.addChunk(1, chunk{fingerprints: make([]uint64, shrinkFrom/4)})
	dbtest.Must(t, l.store(stamp{9, 1}))
	l.removeChunks()
	dbtest.Must(t, l.store(stamp{9, 2}))
	dbtest.Must(t, l.shrink())
	l.close()

	l = must(openLedger(path, stamp{9, 2}, nil))
	defer l.close()
	found, _, err := l.get([]byte("kept"))
	if size := must(os.Stat(path)).Size(); err != nil || found != kept || size >= shrinkFrom {
		t.Fatalf("%v, %v, in %d bytes", found, err, size)
	}
}
