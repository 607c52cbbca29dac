package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
)

func TestJoinedErrorsReadAsOneLine(t *testing.T) {
	disk := errors.Join(errors.New("write: full"), errors.Join(errors.New("sync: full"), errors.New("close: full")))
	for want, err := range map[string]error{
		"write: full; sync: full; close: full":                disk,
		"line 1: write: full; sync: full; close: full":        fmt.Errorf("line 1: %w", disk),
		"damaged: write: full; sync: full; close: full, at 7": New(Continuity, "%w: %w, at 7", errors.New("damaged"), disk),
		"no table a\nb; write: full; sync: full; close: full": Join(errors.New("no table a\nb"), disk),
	} {
		if got := Message(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClosedFileIsWrongSetUp(t *testing.T) {
	denied := &fs.PathError{Op: "mkdir", Path: "/var/lib/cdc", Err: syscall.EACCES}
	if err := fmt.Errorf("line 1: %w", denied); StatusOf(err) != Usage || len(HintsOf(err)) != 1 {
		t.Error(StatusOf(err), HintsOf(err))
	}
	if err := New(Destination, "%w", denied); StatusOf(err) != Destination || HintsOf(err) != nil {
		t.Error(StatusOf(err), HintsOf(err))
	}
	if err := (&fs.PathError{Op: "write", Path: "head", Err: syscall.ENOSPC}); StatusOf(err) != Failed {
		t.Error(StatusOf(err))
	}
}
