package main

import (
	"fmt"
	"strings"
)

// tenfold wants time to grow in step with the rows, and memory not at all.
func (b *bench) tenfold() {
	once := b.bulkLoad()
	ten := load{10 * once.transactions, once.rowsEach}
	grows := func(name string, memory int64, measure func(*source, int) sample) {
		small, large := measure(b.loaded(once), once.rows()), measure(b.loaded(ten), ten.rows())
		reportAtMost(name+", "+formatCount(ten.rows())+" rows", large.took, peer{"a tenth of them", small.took}, 11)
		figure{
			name: "peak memory", ours: formatSize(large.peak), beside: "a tenth of them, " + formatSize(small.peak),
			ratio: fmt.Sprintf("%.2f×", float64(large.peak)/float64(small.peak)), target: formatSize(memory), met: large.peak <= memory,
		}.print()
	}
	grows("`listen`", listenMemory, func(s *source, rows int) sample { return b.repeat(b.drain(s, rows, "")) })
	grows("`listen --stream-only`", listenMemory, func(s *source, rows int) sample { return b.repeat(b.drain(s, rows, "--stream-only")) })
	grows("`poll`", pollMemory, func(s *source, rows int) sample { return b.repeat(b.firstCopy(s.DSN(), "orders", rows, "")) })
	grows("`poll`, one cursor value", 200*mib, b.pollTied)
	grows("`poll --reconcile`, copy and comparison", reconcileMemory, func(s *source, rows int) sample {
		copied, compared := b.reconcile(s.DSN(), rows)
		return copied.then(compared)
	})
}

func (b *bench) manyColumns() {
	const columns = 1600 - 1 // beside the id
	var definitions []string
	for n := range columns {
		definitions = append(definitions, fmt.Sprintf("c%d int DEFAULT 1999999999", n))
	}
	b.eachRoute(strings.Join(definitions, ", "), columns, "1999999999")
}

// eachRoute carries one row out of a table with an id and these columns, by every way there is.
// Its output must hold marker want times.
func (b *bench) eachRoute(columns string, want int, marker string) {
	s := b.newServer()
	defer s.server.Close()
	check(s.Run("CREATE TABLE t (id int PRIMARY KEY, "+columns+")", "CREATE PUBLICATION bench FOR TABLE t"))
	s.markStart()
	s.write("INSERT INTO t VALUES (1)")
	listen := s.listen() + " --once --allow large-transactions"
	for _, route := range [][2]string{
		{"listen", listen},
		{"listen --format rows", listen + " --format rows"},
		{"listen --snapshot", listen + " --snapshot"},
		{"poll", "cdc poll --once --table t --cursor id --dsn " + s.DSN()},
		{"listen \\| apply \\| ack", listen + " | cdc apply --to file:t.sqlite --create | cdc ack; sqlite3 t.sqlite 'SELECT * FROM t; DROP TABLE t'"},
	} {
		b.removeCaptures()
		s.rewind("pgoutput")
		reportCost("`"+route[0]+"`", b.toFile(want, marker, "%s", route[1]))
	}
}

func (b *bench) manyTables() {
	tables := b.scaled(5000)
	s := b.withTables(tables)
	defer s.server.Close()
	s.markStart()
	s.write(fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('INSERT INTO table_%%s VALUES (1, 1, now())', n); COMMIT; END LOOP; END $$`, tables))
	reportCost("`listen`, a row in each", b.repeat(b.drain(s, tables, "")))
	reportCost("`listen --once`, idle", b.toFile(0, eventMarker, "%s --once", s.listen()))
	reportCost("`listen --snapshot`", b.repeat(b.drain(s, tables, "--snapshot")))
}

func (b *bench) hugeBacklog() {
	s := b.newSource()
	defer s.server.Close()
	b.openPending(s, b.scaled(10*1024))
}

func reportCost(name string, s sample) {
	figure{name: name, ours: formatTime(s.took) + ", " + formatSize(s.peak)}.print()
}
