package main

// asWal2json has cdc and the plugin write the same lines to a file, on each load.
func (b *bench) asWal2json() {
	bulk, huge := b.bulkLoad(), load{1, b.scaled(2_000_000)}
	b.standIn(bulk, "2", 3)
	b.standIn(bulk, "1", 3)
	b.standIn(b.smallLoad(), "2", 0)
	b.standIn(huge, "2", 0)

	// The plugin builds such a line in the server's memory, and fails at 1 GB.
	oneLine := b.inTurns(b.drainAsWal2json(b.loaded(huge), huge.rows(), "1"))[0]
	reportMemory(huge.String()+" as one line of version 1", oneLine.peak, listenMemory)
}

// standIn measures one load in one version of the format. The factor is the target; 0 is none.
func (b *bench) standIn(l load, version string, factor float64) {
	s := b.loaded(l)
	results := b.inTurns(b.drainAsWal2json(s, l.rows(), version), b.plugin(s, l.rows(), version))
	reportFaster(l.String()+", version "+version, results[0].took, peer{"wal2json", results[1].took}, factor)
	reportMemory("peak memory", results[0].peak, listenMemory)
}

// insertMarkers occur once an insert in each version.
var insertMarkers = map[string]string{"1": `"kind":"insert"`, "2": `"action":"I"`}

func (b *bench) drainAsWal2json(s *source, rows int, version string) trial {
	return func() sample {
		b.removeCaptures()
		s.rewind("pgoutput")
		return b.toFile(rows, insertMarkers[version], "%s --once --auto-ack --allow large-transactions --format wal2json -o format-version=%s", s.listen(), version)
	}
}

// plugin is wal2json itself, emptying a copy of the slot into a file.
func (b *bench) plugin(s *source, rows int, version string) trial {
	return func() sample {
		s.rewind("wal2json")
		end := must(s.QueryValue("SELECT pg_current_wal_flush_lsn()"))
		return b.toFile(rows, insertMarkers[version], "pg_recvlogical -d %s --slot s --start --no-loop --endpos %s -o format-version=%s -f -", s.DSN(), end, version)
	}
}
