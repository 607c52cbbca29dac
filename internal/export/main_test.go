package export

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func parquetFiles(t *testing.T, folder string) []string {
	files, err := filepath.Glob(filepath.Join(folder, "*.parquet"))
	dbtest.Must(t, err)
	return files
}

// readRows gives each row of a folder's files, in their order, as its values that are not null: "id=1 v=a _op=insert _seq=1".
func readRows(t *testing.T, folder string) (lines []string) {
	t.Helper()
	for _, path := range parquetFiles(t, folder) {
		file, err := os.Open(path)
		dbtest.Must(t, err)
		reader := parquet.NewReader(file)
		names := reader.Schema().Columns()
		for rows := make([]parquet.Row, 1); ; {
			n, err := reader.ReadRows(rows)
			if n == 0 && errors.Is(err, io.EOF) {
				break
			} else if n == 0 {
				t.Fatal(path, err)
			}
			var values []string
			for _, value := range rows[0] {
				if name := names[value.Column()][0]; !value.IsNull() && name != "_event_id" && name != "_commit_time" {
					values = append(values, name+"="+value.String())
				}
			}
			lines = append(lines, strings.Join(values, " "))
		}
		dbtest.Must(t, errors.Join(reader.Close(), file.Close()))
	}
	return lines
}

func wantRows(t *testing.T, folder string, want ...string) {
	t.Helper()
	if got := readRows(t, folder); !slices.Equal(got, want) {
		t.Fatalf("%s holds\n\t%s\nwant\n\t%s", folder, strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// inserts gives a batch for each id, whose receipt is r and the id.
func inserts(source *batchtest.Source, first, last int) (lines string) {
	for id := first; id <= last; id++ {
		lines += batchtest.Line(fmt.Sprint("r", id), source.Commit("insert", "t", fmt.Sprintf("*id=%d", id)))
	}
	return lines
}

// inserted is what readRows gives for those batches.
func inserted(last int) (rows []string) {
	for id := 1; id <= last; id++ {
		rows = append(rows, fmt.Sprintf("id=%d _op=insert _seq=%[1]d", id))
	}
	return rows
}

// startFed runs cdc with a standard input that the test writes to.
func startFed(t *testing.T, cdc *cdctest.CDC, args ...string) (process *cdctest.Process, feed func(lines string)) {
	reader, writer, err := os.Pipe()
	dbtest.Must(t, err)
	defer reader.Close()
	t.Cleanup(func() { _ = writer.Close() })
	cmd := cdc.Command(args...)
	cmd.Stdin = reader
	return cdc.StartCommand(cmd), func(lines string) {
		_, err := writer.WriteString(lines)
		dbtest.Must(t, err)
	}
}

// shop is a PostgreSQL database, and the start of a command that captures it.
func shop(t *testing.T, statements ...string) (db *dbtest.Database, flags string) {
	db = dbtest.PostgreSQL.Database(t)
	db.Exec(t, statements...)
	return db, fmt.Sprintf("-c %s --dsn %s --setup", db.Name, db.DSN())
}
