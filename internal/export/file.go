package export

import (
	"context"
	"crypto/rand"
	"fmt"

	"cdc/internal/export/internal/datafile"
	"cdc/internal/export/internal/store"
)

// file is one that the next commit adds. Until it has a row group's worth, it is only rows in memory.
type file struct {
	part     part
	firstSeq int64 // zero while it has no row
	rows     datafile.Rows
	written  int   // rows
	size     int64 // bytes written

	staged string
	draft  store.Draft // nil before the first group, and once it is finished
	writer *datafile.Writer
	phase  filePhase
}

type filePhase int

const (
	filling filePhase = iota
	encoded
	finished
)

func (l *Lake) startFile(t *table) *file {
	f := &file{part: t.Current.last(), staged: rand.Text()}
	l.files = append(l.files, f)
	return f
}

func (l *Lake) fileOf(t *table) *file {
	if t.file == nil {
		t.file = l.startFile(t)
	}
	return t.file
}

// name sorts a folder's files by their first row. A part's empty file has the number zero.
func (f *file) name() string {
	if f.written == 0 {
		return fmt.Sprintf("%016d%s", 0, f.part.suffix())
	}
	return fmt.Sprintf("%016d%s", f.firstSeq, f.part.suffix())
}

func (p part) suffix() string { return fmt.Sprintf(".v%d.parquet", p.Number) }

// Write takes the writer's output.
func (f *file) Write(content []byte) (int, error) {
	f.size += int64(len(content))
	return f.draft.Write(content)
}

// writeGroup moves the rows that wait from memory to the draft.
func (f *file) writeGroup(to store.Store) error {
	if f.writer == nil {
		draft, err := to.Stage(f.staged)
		if err != nil {
			return err
		}
		f.draft, f.writer = draft, datafile.NewWriter(f, f.part.fields())
	}
	if err := f.writer.WriteGroup(&f.rows); err != nil {
		return err
	}
	f.written += f.rows.Len()
	f.rows.DropFrom(datafile.Mark{})
	return nil
}

func (f *file) encode(to store.Store) error {
	if f.phase != filling {
		return nil
	}
	if err := f.writeGroup(to); err != nil {
		return err
	}
	if err := f.writer.Close(); err != nil {
		return err
	}
	f.writer, f.rows, f.phase = nil, datafile.Rows{}, encoded
	return nil
}

func (f *file) finish(ctx context.Context) error {
	if f.phase != encoded {
		return nil
	}
	if err := f.draft.Finish(ctx); err != nil {
		return err
	}
	f.phase = finished
	f.close()
	return nil
}

func (f *file) close() {
	if f.draft != nil {
		f.draft.Close()
		f.draft = nil
	}
}
