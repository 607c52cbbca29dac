package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"syscall"

	"github.com/parquet-go/parquet-go"
)

// export writes the bulk load into a directory: from its one table, and spread over many.
func (b *bench) export() {
	l, tables := b.bulkLoad(), 1000
	b.exportBesidePrinting(formatCount(l.rows())+" rows of one table", b.loaded(l), l.rows())
	b.exportBesidePrinting("the same in "+formatCount(tables)+" tables", b.spreadOver(tables, l), l.rows())
}

func (b *bench) exportBesidePrinting(name string, s *source, rows int) {
	var files int
	var size int64
	intoLake := func() sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		defer os.RemoveAll(b.path("lake"))
		syscall.Sync()
		measured := b.shell("%s --once | cdc export --to lake | cdc ack", s.listen())
		var stored int
		if stored, files, size = measureLake(b.path("lake")); stored != rows {
			failf("the lake has %d rows, want %d", stored, rows)
		}
		return measured
	}
	results := b.inTurns(intoLake, b.drain(s, rows, "--format batch"))
	reportAtMost(name, results[0].took, peer{"printing it as `batch`", results[1].took}, 1.5)
	reportMemory("peak memory of the pipe", results[0].peak, 256*mib)
	figure{name: "stored", ours: fmt.Sprintf("%s in %s files", formatSize(size), formatCount(files))}.print()
}

func measureLake(dir string) (rows, files int, size int64) {
	paths := must(filepath.Glob(filepath.Join(dir, "*", "*.parquet")))
	for _, path := range paths {
		file := must(os.Open(path))
		footer := must(parquet.OpenFile(file, must(file.Stat()).Size()))
		rows, size = rows+int(footer.NumRows()), size+footer.Size()
		check(file.Close())
	}
	return rows, len(paths), size
}

// spreadOver returns a source with the load's rows in tables like orders. Each transaction
// writes to the next few of them, so that all are being filled from the start to the end.
func (b *bench) spreadOver(tables int, l load) *source {
	const rowsAtOnce = 50
	log.Printf("loading %v into %d tables", l, tables)
	s := b.newSource()
	check(s.Run("DROP PUBLICATION bench", fmt.Sprintf("CALL fill(%d, %d)", l.transactions, l.rowsEach)))
	s.write(fmt.Sprintf(`DO $$ BEGIN FOR n IN 0..%d LOOP
		EXECUTE format('CREATE TABLE orders_%%s (LIKE orders, PRIMARY KEY (id))', n); COMMIT; END LOOP; END $$`, tables-1))
	check(s.Run("CREATE PUBLICATION bench FOR ALL TABLES"))
	s.markStart()
	s.write(fmt.Sprintf(`DO $$ BEGIN FOR n IN 0..%[1]d / %[2]d - 1 LOOP
		EXECUTE format('INSERT INTO orders_%%s SELECT * FROM orders WHERE id > $1 AND id <= $1 + %[2]d', n %% %[3]d) USING n * %[2]d;
		IF (n + 1) * %[2]d %% %[4]d = 0 THEN COMMIT; END IF; END LOOP; END $$`, l.rows(), rowsAtOnce, tables, l.rowsEach))
	return s
}
