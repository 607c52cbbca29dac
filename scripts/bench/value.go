package main

import (
	"fmt"

	"cdc/internal/dbtest"
)

// The large value is so many pieces, which are counted in the output.
const (
	pieceMarker = "piece"
	pieceBytes  = 1000
)

// bigValue wants one value to take no more than three times its size in any process that reads a source.
func (b *bench) bigValue() {
	pieces := b.scaled(100_000_000 / pieceBytes)
	limit := max(3*int64(pieces)*pieceBytes, listenMemory)
	measure := func(name, line string) {
		printed := b.toFile(pieces, pieceMarker, "%s", line)
		figure{name: name, ours: formatTime(printed.took) + ", " + formatSize(printed.peak), target: formatSize(limit), met: printed.peak <= limit}.print()
	}
	value := fmt.Sprintf("repeat(rpad('%s', %d, '.'), %d)", pieceMarker, pieceBytes, pieces)
	const table = "CREATE TABLE t (id int PRIMARY KEY, value %s)"
	poll := func(name, dsn string) {
		b.removeCaptures()
		measure("`poll`, "+name, fmt.Sprintf("cdc poll --once --table t --cursor id --dsn '%s'", dsn))
	}

	s := b.newServer()
	defer s.server.Close()
	check(s.Run(fmt.Sprintf(table, "text"), "CREATE PUBLICATION bench FOR TABLE t"))
	s.markStart()
	s.write("INSERT INTO t VALUES (1, " + value + ")")
	listen := s.listen() + " --once --allow large-transactions"
	rewind := func() {
		b.removeCaptures()
		s.rewind("pgoutput")
	}
	for _, flags := range []string{"", " --format rows", " --snapshot"} {
		rewind()
		measure("`listen"+flags+"`", listen+flags)
	}
	poll("PostgreSQL", s.DSN())

	log := b.newLogSource(dbtest.MariaDB, "max-allowed-packet=1G")
	defer log.server.Close()
	check(log.Run(fmt.Sprintf(table, "longtext CHARACTER SET utf8mb4"), "INSERT INTO t VALUES (1, "+value+")"))
	measure("`listen`, MariaDB", "cdc listen -c s --once --allow all")
	poll("MariaDB", log.DSN())

	b.output("sqlite3", "value.sqlite", fmt.Sprintf(table+"; INSERT INTO t VALUES (1, replace(printf('%%.*c', %d, 'x'), 'x', '%s' || printf('%%.*c', %d, '.')))",
		"text", pieces, pieceMarker, pieceBytes-len(pieceMarker)))
	poll("SQLite", "value.sqlite")

	destination := b.newServer()
	defer destination.server.Close()
	readBack := fmt.Sprintf("; psql -XAtq %s -c 'SELECT value FROM t' -c 'DROP SCHEMA public CASCADE; CREATE SCHEMA public'", destination.DSN())
	rewind()
	reportCost("`listen \\| apply \\| ack`, summed", b.toFile(pieces, pieceMarker, "%s | cdc apply --to %s --create | cdc ack%s", listen, destination.DSN(), readBack))
	rewind()
	reportCost("`sync`", b.toFile(pieces, pieceMarker, "%s%s", s.sync(destination.DSN()), readBack))
}
