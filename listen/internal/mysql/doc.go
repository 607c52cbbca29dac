// Package mysql captures the binary log of MySQL or MariaDB into a journal. Package binlog reads the log; this one decides what becomes of it.
//
// # One run
//
//  1. start.go checks the server's settings, and opens the log where the journal ends. The server keeps nothing for a capture,
//     so it must prove that what follows there is what was to follow (exit 4 if not). A new capture starts at the present.
//  2. attempt.go then takes turns, in one goroutine, between the log and the work that needs the log to stand still:
//     looks at the catalog, pages of a copy, requests.
//  3. changes.go turns rows into events, by the route that route.go has worked out for their table map.
//  4. A DDL statement is followed at its own place in the log (migrate.go). Its text says exactly which table and which
//     columns it renames, adds or drops. Only a new type comes from the catalog, which may be far ahead of the log.
//     The table is then unsettled, until a look at the catalog is known to show it as it is at the log's position (settle.go).
//     Whatever that look shows that the statements did not is a reason to copy the table again.
//  5. A copy reads a page, and then the log up to the present. Rows that the log has changed meanwhile are left out of
//     the page, since their events say all (copy.go). So it takes no lock, and never puts an older row after a newer one.
//  6. The log does not show what a foreign key's CASCADE or SET NULL does. A change that may set one off is a reason
//     to copy the tables that it reaches (cascade.go).
//
// A mirror acts on a reason to copy. Any other capture only warns, and shows the table as stale.
//
// # Invariants
//
//  1. The journal's mark is between two transactions, and all before it is stored.
//  2. The state commits with the events. A commit may come while a transaction is open, and that transaction may be read again,
//     so what is changed in the state during one must be harmless to do early and to do twice: mostly, planning a copy.
//  3. A mirror's row has exactly the columns of the last description sent. If it would not, its table is held until its copy.
package mysql
