package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/journal"
)

// log searches a journal of 10 GiB. One round of rows is captured from a server, and then stored again and again.
func (b *bench) log() {
	wanted := int64(b.scaled(10 << 30))
	round := load{transactions: min(100_000, 100+int(wanted>>11)), rowsEach: 10}
	s := b.newSource()
	defer s.server.Close()
	defer b.removeCaptures()
	s.newSlot("pgoutput")
	b.removeCaptures()

	s.write(fmt.Sprintf("CALL fill(%d, %d)", round.transactions, round.rowsEach))
	b.shell("%s --once --retain 30d --auto-ack --format rows > /dev/null", s.listen())
	rounds := max(2, int(wanted/b.journalSize())+1)
	since := b.repeatJournal(rounds).Format(time.RFC3339Nano)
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

// repeatJournal stores the capture's transactions anew, with later times and positions, until it has them
// for that many rounds. It returns when the middle round began.
func (b *bench) repeatJournal(rounds int) (middle time.Time) {
	stored := must(capture.Open(b.path("captures"), "s")).Journal
	writer := must(stored.NewWriter())
	defer func() { check(writer.Close()) }()
	head := writer.Head()
	var frames []*codec.Frame
	var decoder codec.Decoder
	for frame, err := range stored.Scan(0, head.End.Offset) {
		check(err)
		frames = append(frames, must(decoder.Decode(bytes.Clone(frame.Payload))))
	}

	began, position := time.Now(), head.Position
	for round := 1; round < rounds; round++ {
		if round == rounds/2 {
			middle = time.Now()
		}
		for _, frame := range frames {
			payload, end := shifted(frame, uint64(round)*head.Position.LSN)
			position.LSN = end
			check(writer.Append(journal.Frame{Events: uint32(frame.Len()), Position: position, Payload: payload}))
		}
		check(writer.Commit(position, head.Mark, nil))
	}
	log.Printf("filled the journal to %s in %s", formatSize(b.journalSize()), time.Since(began).Round(time.Millisecond))
	return middle
}

// shifted encodes a frame of whole transactions as if they had committed just now, further on in the WAL.
func shifted(frame *codec.Frame, by uint64) (payload []byte, end uint64) {
	var reader codec.Reader
	var builder *codec.Builder
	for change := range reader.Changes(frame, 0, frame.Len(), 0) {
		if builder == nil {
			builder = codec.NewBuilder(*change.Place.Origin)
		}
		if change.Opens {
			tx := change.Place.Transaction
			tx.CommitLSN, tx.PriorEnd, tx.CommittedAt = tx.CommitLSN+by, tx.PriorEnd+by, time.Now().UnixMicro()
			builder.Begin(tx)
		}
		event := change.Event
		event.LSN += by
		builder.Add(&event)
		if change.Closes {
			end = change.Place.EndLSN + by
			builder.End(end)
		}
	}
	payload, _ = builder.Take()
	return payload, end
}

func (b *bench) journalSize() (size int64) {
	for _, path := range must(filepath.Glob(b.path("captures/s/log/*.seg"))) {
		size += must(os.Stat(path)).Size()
	}
	return size
}
