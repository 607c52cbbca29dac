package main

import "time"

const listenMemory = 64 * mib

func (b *bench) listenBulk()  { b.catchUp(b.bulkLoad(), 3, 2) }
func (b *bench) listenSmall() { b.catchUp(b.smallLoad(), 4, 1.4) }
func (b *bench) listenLarge() { b.catchUp(load{1, b.scaled(2_000_000)}, 1.4, 0) }

// catchUp drains the same WAL with cdc, with wal2json, and inside the server, which is the limit.
// The factors are the targets against wal2json, with fast catch-up and without it; 0 is none.
func (b *bench) catchUp(l load, factor, streamingFactor float64) {
	s, rows := b.loaded(l), l.rows()
	results := b.inTurns(b.drain(s, rows, ""), b.wal2json(s, rows), b.drain(s, rows, "--stream-only"), decodeAlone(s, rows))
	ours, wal2json, streamed := results[0], peer{"wal2json", results[1].took}, results[2]
	reportFaster(l.String(), ours.took, wal2json, factor)
	reportAtMost("the same, against the limit", ours.took, peer{decodingAlone, results[3].took}, 1.25)
	reportFaster("with `--stream-only`", streamed.took, wal2json, streamingFactor)
	reportMemory("peak memory, either way", max(ours.peak, streamed.peak), listenMemory)
}

// drain is a new capture that empties a copy of the slot into a file.
func (b *bench) drain(s *source, rows int, flags string) trial {
	return func() sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		return b.toFile(rows, eventMarker, "%s --once --auto-ack --allow large-transactions %s", s.listen(), flags)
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
