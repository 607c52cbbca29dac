package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

// log searches a journal of 10 GiB. The same rows are written in rounds, so that the server needs little room.
func (b *bench) log() {
	wanted := int64(b.scaled(10 << 30))
	round := load{transactions: min(100_000, 100+int(wanted>>11)), rowsEach: 10}
	s := b.newSource()
	defer s.server.Close()
	defer b.removeCaptures()
	check(s.Run("DROP INDEX orders_updated_at_id_idx", "ALTER PUBLICATION bench SET (publish = 'insert')"))
	s.newSlot("pgoutput")
	b.removeCaptures()

	var rounds int
	var since string
	for ; b.journalSize() < wanted || rounds < 2; rounds++ {
		if b.journalSize() <= wanted/2 || rounds == 1 {
			since = time.Now().Format(time.RFC3339Nano)
		}
		log.Printf("the journal has %s of %s", formatSize(b.journalSize()), formatSize(wanted))
		check(s.Run("TRUNCATE orders", "SET synchronous_commit = off", fmt.Sprintf("CALL fill(%d, %d)", round.transactions, round.rowsEach), "RESET synchronous_commit", "CHECKPOINT"))
		b.shell("%s --once --retain 30d --auto-ack --format rows > /dev/null", s.listen())
	}
	kept := " with " + formatSize(b.journalSize()) + " kept"

	firstLine := typical(func() time.Duration {
		start := time.Now()
		printing := b.follow(b.binary, "log", "-c", "s", "--since", since)
		defer printing.stop()
		printing.line()
		return time.Since(start)
	})
	reportWithin("`--since`, to the first line,"+kept, firstLine, peer{"`cdc --version`", b.typicalRun(1, "version", "--version")}, 100*time.Millisecond)

	id := round.rows() - 7
	took := b.inTurns(
		func() sample { return b.toFile(rounds, eventMarker, "cdc log -c s --table orders --id %d", id) },
		func() sample { return b.shell("grep -c %d captures/s/log/*.seg > counts", id) })
	reportFaster("`--id`"+kept, took[0].took, peer{"`grep -c` on the segments", took[1].took}, 0.5)
	reportMemory("peak memory", took[0].peak, 64*mib)
}

func (b *bench) journalSize() (size int64) {
	for _, path := range must(filepath.Glob(b.path("captures/s/log/*.seg"))) {
		size += must(os.Stat(path)).Size()
	}
	return size
}
