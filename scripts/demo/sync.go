package main

import "cdc/internal/dbtest"

func syncTour(s *stage) error {
	if _, err := dbtest.SystemProgram("sqlite3", "sqlite3"); err != nil {
		return err
	}
	server, err := dbtest.StartPostgres()
	if err != nil {
		return err
	}
	defer server.Close()
	s.db = server.Admin

	s.say("An ordinary database, with nothing prepared for cdc.")
	s.sql("CREATE TABLE products (id int PRIMARY KEY, name text, price numeric(10,2))",
		"INSERT INTO products VALUES (1, 'kettle', 24.50), (2, 'teapot', 18.00)")
	s.say("--setup makes a publication and a slot, and sync makes the copy. Without --once it would go on following.")
	s.shell(0, "cdc sync --dsn "+s.db.DSN()+" --to file:copy.db -c shop --setup --once")
	s.shell(0, "sqlite3 -header copy.db 'SELECT * FROM products'")

	s.say("Migrations run while cdc does not. PostgreSQL sends no row for any of them.")
	s.sql("ALTER TABLE products RENAME name TO title",
		"ALTER TABLE products ADD stock int NOT NULL DEFAULT 0",
		"ALTER TABLE products ALTER price TYPE int USING price * 100",
		"ALTER TABLE products RENAME TO goods")
	s.say("The application goes on writing, and the next run brings the copy level.")
	s.sql("UPDATE goods SET stock = 5 WHERE id = 2")
	s.shell(0, "cdc sync -c shop --once")
	s.shell(0, "sqlite3 -header copy.db 'SELECT * FROM goods'")

	s.say("drop removes the capture, and what --setup made. The copy stays.")
	s.shell(0, "cdc drop -c shop --yes")
	return s.err
}
