package pgoutput

import (
	"errors"
	"slices"
	"testing"
)

const (
	xid7, xid8, xid9 = "\x00\x00\x00\x07", "\x00\x00\x00\x08", "\x00\x00\x00\x09"
	commitFields     = "\x00" + "commit.." + "end....." + "time...."
)

// Transaction 7 has the subtransaction 8, which is rolled back; 9 comes in between.
var twoInParts = []string{
	"S" + xid7 + "\x01", "O", "I" + xid7 + "a", "I" + xid8 + "b", "E",
	"S" + xid9 + "\x01", "I" + xid9 + "c", "E", "A" + xid7 + xid8,
	"S" + xid7 + "\x00", "I" + xid7 + "d", "E", "A" + xid9 + xid9, "c" + xid7 + commitFields,
}

// throughSpool returns what a reader would decode of framed messages.
func throughSpool(dir string, stream []byte, aborted bool) (out []string, err error) {
	spool := NewSpool(dir, func([]uint32) (bool, error) { return aborted, nil })
	defer spool.Close()
	for in := (message{rest: stream}); err == nil && (len(in.rest) > 0 || spool.replaying != nil); {
		var data []byte
		if spool.replaying != nil {
			data, _, err = spool.next()
		} else if data = in.take(uint32(in.uint16())); spool.holds(data) {
			err = spool.take(data, 1)
			continue
		}
		out = append(out, string(data))
	}
	return out, err
}

func TestASpoolGivesBackWhatWasCommitted(t *testing.T) {
	got, err := throughSpool(t.TempDir(), framed(twoInParts...), false)
	if want := []string{"Bcommit..time...." + xid7, "Ia", "Id", "C" + commitFields}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestASpoolGivesBackNothingIfARollbackWentUnannounced(t *testing.T) {
	unannounced := slices.DeleteFunc(slices.Clone(twoInParts), func(text string) bool { return text == "A"+xid7+xid8 })
	if got, err := throughSpool(t.TempDir(), framed(unannounced...), true); got != nil || !errors.Is(err, ErrNotSpooled) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzSpool(f *testing.F) {
	f.Add(framed(twoInParts...))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, stream []byte) {
		if _, err := throughSpool(dir, stream, false); err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrNotSpooled) {
			t.Error(err)
		}
	})
}
