package main

// hashOneColumn is the flag that is measured. Four rows in five have a note, of 42 bytes.
const hashOneColumn = "--mask orders.note=hash"

// masks runs each way into a capture with one hashed column and without.
func (b *bench) masks() {
	b.env = append(b.env, "CDC_MASK_KEY=a key for the benchmark")
	s, rows := b.loaded(b.bulkLoad()), b.bulkLoad().rows()
	b.withAndWithoutMask("`listen`, a backlog of "+formatCount(rows)+" rows", func(flags string) trial { return b.drain(s, rows, flags) })
	b.withAndWithoutMask("`listen --snapshot`", func(flags string) trial {
		return func() sample {
			b.removeCaptures()
			s.newSlot("pgoutput")
			return b.toFile(rows, eventMarker, "%s --snapshot --format rows --once --auto-ack %s", s.listen(), flags)
		}
	})
	b.withAndWithoutMask("`poll`, the first copy", func(flags string) trial { return b.firstCopy(s.DSN(), "orders", rows, flags) })
}

func (b *bench) withAndWithoutMask(name string, with func(flags string) trial) {
	results := b.inTurns(with(hashOneColumn), with(""))
	reportAtMost(name, results[0].took, peer{"without the mask", results[1].took}, 1.15)
}
