package main

import (
	"syscall"
	"time"
)

const listenMemory = 64 * mib

// floors are the targets of a backlog; 0 is none.
type floors struct {
	speed, streamingSpeed float64 // times wal2json's, with fast catch-up and without it
	printed, stored       float64 // times the time of decoding alone
}

func (b *bench) listenBulk() {
	b.catchUp(b.bulkLoad(), floors{speed: 3, streamingSpeed: 2, printed: 1.6, stored: 1.15})
}
func (b *bench) listenSmall() { b.catchUp(b.smallLoad(), floors{speed: 4, streamingSpeed: 1.4}) }
func (b *bench) listenLarge() { b.catchUp(load{1, b.scaled(2_000_000)}, floors{speed: 1.4}) }

// catchUp drains the same WAL with cdc, with wal2json, and inside the server, which is the limit.
func (b *bench) catchUp(l load, want floors) {
	s, rows := b.loaded(l), l.rows()
	results := b.inTurns(b.drain(s, rows, ""), b.wal2json(s, rows), b.drain(s, rows, "--stream-only"), decodeAlone(s, rows), b.storeOnly(s, rows))
	ours, wal2json, streamed := results[0], peer{"wal2json", results[1].took}, results[2]
	reportFaster(l.String(), ours.took, wal2json, want.speed)
	limit, stored := peer{decodingAlone, results[3].took}, results[4]
	reportAtMost("the same, against the limit", ours.took, limit, want.printed)
	reportAtMost("stored only", stored.took, limit, want.stored)
	reportFaster("with `--stream-only`", streamed.took, wal2json, want.streamingSpeed)
	reportMemory("peak memory, any way", max(ours.peak, streamed.peak, stored.peak), listenMemory)
}

// drain is a new capture that empties a copy of the slot into a file.
func (b *bench) drain(s *source, rows int, flags string) trial {
	return func() sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		return b.toFile(rows, eventMarker, "%s --once --auto-ack --allow large-transactions %s", s.listen(), flags)
	}
}

// storeOnly is a new capture that empties a copy of the slot into its journal.
func (b *bench) storeOnly(s *source, rows int) trial {
	return func() sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		syscall.Sync()
		stored := b.shell("%s --once --capture-only --allow large-transactions", s.listen())
		if got := b.status("s").Capture.Events; got != int64(rows) {
			failf("%d rows are stored, want %d", got, rows)
		}
		return stored
	}
}

func (b *bench) wal2json(s *source, rows int) trial {
	return func() sample {
		s.rewind("wal2json")
		end := must(s.QueryValue("SELECT pg_current_wal_flush_lsn()"))
		return b.toFile(rows, `"action":"I"`, "pg_recvlogical -d %s --slot s --start --no-loop --endpos %s -o format-version=2 -f -", s.DSN(), end)
	}
}

const decodingAlone = "the server decoding alone"

func decodeAlone(s *source, rows int) trial {
	return func() sample {
		start := time.Now()
		messages := s.number(`SELECT count(*) FROM pg_logical_slot_peek_binary_changes('start', NULL, NULL,
			'proto_version', '1', 'publication_names', 'bench')`)
		if messages < rows {
			failf("the server decoded %d messages for %d rows", messages, rows)
		}
		return sample{took: time.Since(start)}
	}
}

func (b *bench) snapshot() {
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	results := b.inTurns(b.copyAll(s, rows), b.psqlCopy(s, rows))
	reportAtMost(formatCount(rows)+" rows", results[0].took, peer{psqlName, results[1].took}, 1)
	reportMemory("peak memory", results[0].peak, listenMemory)
}

// copyAll is a new capture that copies the table into a file.
func (b *bench) copyAll(s *source, rows int) trial {
	return func() sample {
		b.removeCaptures()
		s.newSlot("pgoutput")
		return b.toFile(rows, eventMarker, "%s --snapshot --format rows --once --auto-ack", s.listen())
	}
}

const psqlName = "psql with row_to_json"

func (b *bench) psqlCopy(s *source, rows int) trial {
	return func() sample {
		return b.toFile(rows, `"customer_id":`, "psql -X %s -c 'COPY (SELECT row_to_json(orders) FROM orders) TO STDOUT'", s.DSN())
	}
}
