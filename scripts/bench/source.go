package main

import (
	_ "embed"
	"fmt"
	"log"
	"strconv"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

//go:embed orders.sql
var ordersSQL string

// load is how the orders table is filled.
type load struct{ transactions, rowsEach int }

func (l load) rows() int { return l.transactions * l.rowsEach }

func (l load) String() string {
	if l.rowsEach == 1 {
		return formatCount(l.transactions) + " × 1 row"
	}
	return fmt.Sprintf("%s × %s rows", formatCount(l.transactions), formatCount(l.rowsEach))
}

func (b *bench) bulkLoad() load  { return load{b.scaled(1000), 1000} }
func (b *bench) smallLoad() load { return load{b.scaled(200_000), 1} }

// source is a server with the orders table. Each load has a server of its own,
// so that no slot has to read through another load's WAL.
type source struct {
	*dbtest.Database
	server *dbtest.Postgres
}

// newServer starts a server that syncs, as a real one does, and does no work in the background.
func (b *bench) newServer() *source {
	server := must(dbtest.StartPostgres("fsync=on", "shared_buffers=512MB", "autovacuum=off",
		"max_wal_size=32GB", "checkpoint_timeout=1h", "max_replication_slots=10", "max_wal_senders=10"))
	b.atExit(server.Close)
	return &source{server.Admin, server}
}

// newSource returns an empty orders table.
func (b *bench) newSource() *source {
	s := b.newServer()
	check(s.Run(ordersSQL))
	return s
}

// loaded returns a source whose slots stand before the load. It is filled once a run.
func (b *bench) loaded(l load) *source {
	if b.sources[l] == nil {
		log.Printf("loading %v", l)
		s := b.newSource()
		s.markStart()
		s.write(fmt.Sprintf("CALL fill(%d, %d)", l.transactions, l.rowsEach))
		b.sources[l] = s
	}
	return b.sources[l]
}

// markStart creates the slot that rewind copies.
func (s *source) markStart() {
	check(s.Run("SELECT pg_create_logical_replication_slot('start', 'pgoutput')"))
}

// write runs a statement without waiting for each commit's sync, and leaves the server at rest.
func (s *source) write(statement string) {
	check(s.Run("SET synchronous_commit = off", statement, "RESET synchronous_commit", "VACUUM ANALYZE", "CHECKPOINT"))
}

// rewind makes the slot "s" a new copy of the one that markStart created.
func (s *source) rewind(plugin string) {
	s.dropSlot()
	check(s.Run("SELECT pg_copy_logical_replication_slot('start', 's', false, '" + plugin + "')"))
}

// newSlot makes "s" a slot with nothing waiting.
func (s *source) newSlot(plugin string) {
	s.dropSlot()
	check(s.Run("SELECT pg_create_logical_replication_slot('s', '" + plugin + "')"))
}

func (s *source) dropSlot() {
	await("the slot is free", cdctest.Patience, func() bool { return !s.slotActive() })
	check(s.Run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 's'"))
}

func (s *source) slotActive() bool {
	return s.number("SELECT count(*) FROM pg_replication_slots WHERE slot_name = 's' AND active") == 1
}

func (s *source) number(query string) int { return must(strconv.Atoi(must(s.QueryValue(query)))) }

// listenArgs start a capture named "s" on the slot "s".
func (s *source) listenArgs(flags ...string) []string {
	return append([]string{"listen", "--dsn", s.DSN(), "--slot", "s", "--publication", "bench"}, flags...)
}

// listen is listenArgs as a command line.
func (s *source) listen() string {
	return "cdc listen --dsn " + s.DSN() + " --slot s --publication bench"
}
