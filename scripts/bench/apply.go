package main

import (
	"fmt"
	"time"
)

const pipeMemory = 200 * mib

// checksum tells whether two orders tables hold the same rows.
const checksum = "SELECT count(*) || ' ' || coalesce(sum(hashtext(orders::text)), 0) FROM orders"

func (b *bench) apply() {
	destination := b.newSource()
	defer destination.server.Close()

	bulk := b.loaded(b.bulkLoad())
	ours, subscription := b.replicate(bulk, destination, destination.empty)
	reportAtMost(b.bulkLoad().String()+" into PostgreSQL", ours.took, subscription, 1.2)
	reportMemory("peak memory of the pipe", ours.peak, pipeMemory)

	ours, subscription = b.replicate(b.loaded(b.smallLoad()), destination, destination.empty)
	timeBeside(b.smallLoad().String()+" into PostgreSQL", ours.took, subscription).print()

	b.applyChanges(destination)
}

// changeLoad is one of many transactions on a filled table, whose number is n. It must move max(updated_at), which subscribe waits for.
type changeLoad struct{ name, statements string }

func changeLoads(rows int) []changeLoad {
	return []changeLoad{
		{"updates", "UPDATE orders SET status = 'sent', total = total + 1, updated_at = now() WHERE id > n * 1000 AND id <= (n + 1) * 1000"},
		{"random updates within a tenth of the rows", fmt.Sprintf(`FOR i IN 1..1000 LOOP chosen := 1 + 10 * floor(random() * %d);
			UPDATE orders SET total = total + 1, updated_at = now() WHERE id = chosen; END LOOP`, rows/10)},
		{"deletes", "DELETE FROM orders WHERE id > n * 1000 + 1 AND id <= (n + 1) * 1000; UPDATE orders SET updated_at = now() WHERE id = n * 1000 + 1"},
	}
}

func (b *bench) applyChanges(destination *source) {
	size := load{b.scaled(200), 1000}
	refill := func(s *source) {
		s.empty()
		s.write("ALTER TABLE orders ALTER updated_at SET DEFAULT '2020-01-01'") // so that both sides begin equal
		s.write(fmt.Sprintf("CALL fill(%d, %d)", size.transactions, size.rowsEach))
	}
	s := b.newServer()
	defer s.server.Close()
	for _, changes := range changeLoads(size.rows()) {
		refill(s)
		s.markStart()
		s.write(fmt.Sprintf("DO $$ DECLARE chosen bigint; BEGIN FOR n IN 0..%d LOOP %s; COMMIT; END LOOP; END $$", size.transactions-1, changes.statements))
		ours, subscription := b.replicate(s, destination, func() { refill(destination) })
		timeBeside(changes.name+", "+size.String(), ours.took, subscription).print()
		check(s.Run("SELECT pg_drop_replication_slot('start')"))
	}
}

// empty leaves an empty orders table. It also drops apply's record of the last run, or apply would skip the next as a replay.
func (s *source) empty() {
	s.write("DROP SCHEMA public CASCADE; CREATE SCHEMA public; DROP PUBLICATION IF EXISTS bench;" + ordersSQL)
}

// replicate carries the same WAL into the destination with cdc and with a subscription.
func (b *bench) replicate(s, destination *source, reset func()) (ours sample, subscription peer) {
	results := b.inTurns(
		b.carry(s, destination, reset, func() sample { return b.applyTo(s, destination.DSN()) }),
		b.carry(s, destination, reset, func() sample { return subscribe(s, destination) }))
	return results[0], peer{"a subscription", results[1].took}
}

// carry starts from the beginning of the source's WAL, and wants run to leave the destination equal to the source.
func (b *bench) carry(s, destination *source, reset func(), run trial) trial {
	return func() sample {
		reset()
		b.removeCaptures()
		s.rewind("pgoutput")
		measured := run()
		wantSameOrders(s, destination)
		return measured
	}
}

func wantSameOrders(s, destination *source) {
	if want, got := must(s.QueryValue(checksum)), must(destination.QueryValue(checksum)); got != want {
		failf("the destination's count and checksum are %s, want %s", got, want)
	}
}

func (b *bench) applyTo(s *source, to string) sample {
	return b.shell("%s --once | cdc apply --to %s | cdc ack", s.listen(), to)
}

func subscribe(s, destination *source) sample {
	const lastWrite = "SELECT max(updated_at) FROM orders"
	want := must(s.QueryValue(lastWrite))
	// The launcher would otherwise wait 5 s between one run's worker and the next.
	check(destination.Run("ALTER SYSTEM SET wal_retrieve_retry_interval = '10ms'", "SELECT pg_reload_conf()"))
	start := time.Now()
	check(destination.Run("CREATE SUBSCRIPTION peer CONNECTION '" + s.DSN() + "' PUBLICATION bench WITH (create_slot = false, slot_name = 's', copy_data = false)"))
	await("the subscription has caught up", time.Hour, func() bool { return must(destination.QueryValue(lastWrite)) == want })
	took := time.Since(start)
	check(destination.Run("DROP SUBSCRIPTION peer"))
	return sample{took: took}
}
