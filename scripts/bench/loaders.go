package main

import (
	"fmt"
	"net"
	"os"

	"cdc/internal/dbtest"
)

// loaderTarget is a destination of another engine, with its own way to load many rows.
type loaderTarget struct {
	name, dsn string
	loader    string // names load
	load      string // a command line that makes the table orders, and fills it from the source
	clear     func()
	value     func(query string) string
}

// portableChecksum has the same answer on every engine.
const portableChecksum = "SELECT count(*) + sum(id) + sum(customer_id) + count(note) FROM orders"

// loaders sets SQLite, MariaDB and MySQL as destinations beside psql's COPY piped into their own bulk loaders.
// A loader reads the table, so for a backlog it is spared the decoding; and it commits once.
func (b *bench) loaders() {
	s := b.loaded(b.bulkLoad())
	b.besideLoader(s, b.sqliteTarget(s))
	for _, engine := range dbtest.MySQLEngines() {
		server := must(dbtest.StartMySQL(engine, "innodb-flush-log-at-trx-commit=1", "innodb-buffer-pool-size=1G", "innodb-log-file-size=1G", "local-infile=1"))
		b.atExit(server.Close)
		b.besideLoader(s, mysqlTarget(s, engine, must(server.CreateDatabase())))
		server.Close()
	}
}

// into empties the target, and wants run to leave it equal to the source.
func (b *bench) into(s *source, target loaderTarget, prepareSlot func(plugin string), run trial) trial {
	return func() sample {
		target.clear()
		defer target.clear()
		b.removeCaptures()
		prepareSlot("pgoutput")
		measured := run()
		if got, want := target.value(portableChecksum), must(s.QueryValue(portableChecksum)); got != want {
			failf("the checksum in %s is %s, want %s", target.name, got, want)
		}
		return measured
	}
}

func (b *bench) pipeInto(s *source, target loaderTarget) trial {
	return b.into(s, target, s.rewind, func() sample { return b.applyTo(s, "'"+target.dsn+"' --create") })
}

func (b *bench) besideLoader(s *source, target loaderTarget) {
	results := b.inTurns(
		b.into(s, target, s.newSlot, func() sample { return b.shell("%s", target.load) }),
		b.into(s, target, s.newSlot, func() sample { return b.shell("%s", s.sync(target.dsn)) }),
		b.pipeInto(s, target))
	loader := peer{target.loader, results[0].took}
	timeBeside("first copy of "+formatCount(b.bulkLoad().rows())+" rows into "+target.name+", by `sync`", results[1].took, loader).print()
	timeBeside(b.bulkLoad().String()+" into "+target.name+", by the pipe", results[2].took, loader).print()
	reportMemory("peak memory", max(results[1].peak, results[2].peak), pipeMemory)
}

// copyOut prints the orders, with a boolean as the other engines spell it.
func copyOut(s *source, options string) string {
	return fmt.Sprintf(`PGTZ=UTC psql -X %s -c "COPY (SELECT id, customer_id, status, total, paid::int, note, attrs, updated_at::timestamp FROM orders) TO STDOUT %s"`, s.DSN(), options)
}

func (b *bench) sqliteTarget(s *source) loaderTarget {
	must(dbtest.SystemProgram("sqlite3", "sqlite3"))
	const file = "loaded.sqlite"
	const create = "PRAGMA journal_mode = WAL; CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total NUMERIC, paid BOOLEAN, note TEXT, attrs TEXT, updated_at TEXT)"
	return loaderTarget{
		name: "SQLite", dsn: "file:" + file, loader: "`.import`",
		load: fmt.Sprintf("%s | sqlite3 -bail %s '%s' '.import --csv /dev/stdin orders'", copyOut(s, "CSV"), file, create),
		clear: func() {
			for _, suffix := range []string{"", "-wal", "-shm"} {
				check(os.RemoveAll(b.path(file + suffix)))
			}
		},
		value: func(query string) string {
			// .import takes a null for an empty text.
			return b.output("sqlite3", file, "WITH orders AS (SELECT id, customer_id, nullif(note, '') AS note FROM main.orders) "+query)
		},
	}
}

func mysqlTarget(s *source, engine dbtest.Engine, db *dbtest.Database) loaderTarget {
	host, port, err := net.SplitHostPort(db.Addr)
	check(err)
	const load = `CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int, status longtext, total decimal(12,2), paid boolean, note longtext, attrs json, updated_at datetime(6));
		LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE orders CHARACTER SET utf8mb4`
	return loaderTarget{
		name: map[dbtest.Engine]string{dbtest.MariaDB: "MariaDB", dbtest.MySQL: "MySQL"}[engine], dsn: db.DSN(), loader: "`LOAD DATA`",
		load: fmt.Sprintf(`%s | %s --no-defaults --local-infile -h %s -P %s -u root %s -e "%s"`,
			copyOut(s, ""), must(dbtest.SystemProgram("mariadb", "mariadb-client")), host, port, db.Name, load),
		clear: func() { check(db.Run("DROP TABLE IF EXISTS orders, cdc_progress")) },
		value: func(query string) string { return must(db.QueryValue(query)) },
	}
}
