// Command demo drives the real cdc in a temporary folder, and shows each command as a user would type it.
//
//	go run ./scripts/demo          poll a SQLite table; needs nothing but Go
//	go run ./scripts/demo watch    see what is changing in a throwaway PostgreSQL
//	go run ./scripts/demo listen   stream from one
//	go run ./scripts/demo sync     keep a copy of it through migrations
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("demo: ")
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	tour := pollTour
	switch fmt.Sprint(args) {
	case "[]", "[poll]":
	case "[watch]":
		tour = watchTour
	case "[listen]":
		tour = listenTour
	case "[sync]":
		tour = syncTour
	default:
		return errors.New("usage: go run ./scripts/demo [poll|watch|listen|sync]")
	}
	dir, err := os.MkdirTemp("", "cdc-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	log.Print("building cdc")
	binary, err := cdctest.Build(dir)
	if err != nil {
		return err
	}
	return tour(&stage{out: os.Stdout, dir: dir, binary: binary})
}

func pollTour(s *stage) (err error) {
	if s.db, err = dbtest.OpenSQLite(filepath.Join(s.dir, "shop.db")); err != nil {
		return err
	}
	defer s.db.Close()

	s.say("A table whose version column grows with every write.")
	s.sql("CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, price REAL, version INTEGER NOT NULL)",
		"CREATE INDEX products_version ON products (version, id)",
		"INSERT INTO products VALUES (1, 'kettle', 24.5, 1), (2, 'teapot', 18, 2)")
	s.say("The first run copies it. --exec hands each batch to a command, and acknowledges it when that exits 0.")
	s.shell(0, "cdc poll --dsn shop.db --table products --cursor version --once --format rows --exec cat")
	s.say("From now on the capture's name is enough, and only changes arrive.")
	s.sql("UPDATE products SET price = 19.9, version = 3 WHERE id = 1")
	s.shell(0, "cdc poll -c products --once --format rows --exec cat")
	failAndReplay(s, "cdc poll -c products --once", "INSERT INTO products VALUES (3, 'mug', 6, 4)")
	return s.err
}

func listenTour(s *stage) error {
	server, err := dbtest.StartPostgres()
	if err != nil {
		return err
	}
	defer server.Close()
	s.db = server.Admin

	s.say("A table, a publication and a slot.")
	s.sql("CREATE TABLE products (id int PRIMARY KEY, name text, price numeric)",
		"INSERT INTO products VALUES (1, 'kettle', 24.50), (2, 'teapot', 18.00)",
		"CREATE PUBLICATION shop FOR TABLE products",
		"SELECT pg_create_logical_replication_slot('products', 'pgoutput')")
	s.say("--snapshot copies the rows that exist. --exec hands each batch to a command, and acknowledges it when that exits 0.")
	s.shell(0, "cdc listen --dsn "+s.db.DSN()+" --slot products --publication shop --snapshot --once --format rows --exec cat")
	s.say("From now on the capture's name is enough, and every committed change arrives, in order.")
	s.sql("UPDATE products SET price = 19.90 WHERE id = 1", "DELETE FROM products WHERE id = 2")
	s.shell(0, "cdc listen -c products --once --format rows --exec cat")
	failAndReplay(s, "cdc listen -c products --once", "INSERT INTO products VALUES (3, 'mug', 6.00)")
	return s.err
}

// failAndReplay is the part that is the same for every source.
func failAndReplay(s *stage, capture, change string) {
	s.say("A consumer that fails loses nothing: its batch stays pending.")
	s.sql(change)
	s.shell(7, capture+" --exec 'cat > first-try.json; exit 1'")
	s.shell(0, "cdc status")
	s.say("The batch comes back byte for byte. This is the default format, with exact values and a receipt.")
	s.shell(0, capture+" > replay.json")
	s.shell(0, "cmp first-try.json replay.json && cat replay.json")
	s.say("Once it is acknowledged, it does not come back.")
	s.shell(0, "cdc ack < replay.json")
	s.shell(0, capture+" | wc -l")
	s.shell(0, "cdc status")
}
