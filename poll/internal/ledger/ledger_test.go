package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"cdc/internal/dbtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheLedgerShrinksAndKeepsItsEntries(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	l, kept := must(Create(path)), Entry{Fingerprint: 7, Slot: 1, Span: 2}
	l.Book(0).Put([]byte("kept"), kept)
	l.Book(0).AddChunk(1, Chunk{Fingerprints: make([]uint64, shrinkFrom/4)})
	dbtest.Must(t, l.Store(Stamp{9, 1}))
	l.Book(0).RemoveChunks()
	dbtest.Must(t, l.Store(Stamp{9, 2}))
	dbtest.Must(t, l.Shrink())
	l.Close()

	l = must(Open(path, Stamp{9, 2}, nil))
	defer l.Close()
	found, _, err := l.Book(0).Get([]byte("kept"))
	if size := must(os.Stat(path)).Size(); err != nil || found != kept || size >= shrinkFrom {
		t.Fatalf("%v, %v, in %d bytes", found, err, size)
	}
}

func TestALedgerThatCannotGrowIsNotTakenForDamaged(t *testing.T) {
	l := must(Create(filepath.Join(t.TempDir(), "ledger")))
	defer l.Close()
	l.Book(0).AddChunk(1, Chunk{Fingerprints: make([]uint64, 1<<17)})

	var usual syscall.Rlimit
	dbtest.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	dbtest.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 19, Max: usual.Max}))
	err := l.Store(Stamp{9, 1})
	dbtest.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	if err == nil || errors.Is(err, ErrLost) {
		t.Fatalf("got %v, want a failure of the disk", err)
	}
}

func TestBooksStayApartThroughACrash(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "ledger"), []byte("k")
	l := must(Create(path))
	for _, number := range []uint64{2, 0, 1} {
		l.Book(number).Put(key, Entry{Fingerprint: 10 + number})
		l.Book(number).SetRecord(fmt.Append(nil, "book ", number))
	}
	dbtest.Must(t, l.Store(Stamp{9, 1}))
	l.Book(0).Put(key, Entry{Fingerprint: 20})
	l.Book(1).Put(key, Entry{Fingerprint: 21})
	l.Book(1).Drop()
	inJournal := bytes.Clone(l.Changes())
	l.Close()

	if _, err := Open(path, Stamp{9, 3}, inJournal); !errors.Is(err, ErrLost) {
		t.Fatalf("a ledger that is two commits behind gives %v", err)
	}
	l = must(Open(path, Stamp{9, 2}, inJournal))
	defer l.Close()
	got := fmt.Sprintf("%s", must(l.Records()))
	for number := range uint64(3) {
		found, _, err := l.Book(number).Get(key)
		dbtest.Must(t, err)
		got += fmt.Sprint(" ", found.Fingerprint)
	}
	if got != "[book 0 book 2] 20 0 12" {
		t.Fatal(got)
	}
}

func FuzzLedgerRecords(f *testing.F) {
	f.Add([]byte("key"), Entry{1, 2, SpanAhead, true}.append(nil))
	f.Add([]byte{}, Chunk{[][]byte{[]byte("9"), {}}, []uint64{1, 2}}.append(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		sealed := seal(slices.Clone(value), 0, key)
		if e, ok := decodeEntry(key, sealed); ok {
			if again, ok := decodeEntry(key, seal(e.append(nil), 0, key)); !ok || again != e {
				t.Fatalf("%v reads back as %v", e, again)
			}
		}
		if c, ok := decodeChunk(key, sealed); ok {
			again, ok := decodeChunk(key, seal(c.append(nil), 0, key))
			if !ok || !slices.EqualFunc(again.Through, c.Through, bytes.Equal) || !slices.Equal(again.Fingerprints, c.Fingerprints) {
				t.Fatalf("%v reads back as %v", c, again)
			}
		}
		sealed[0] ^= 1
		if _, intact := unseal(key, sealed); intact {
			t.Fatal("a flipped bit passes")
		}
	})
}
