// Package poll fills a capture from tables, with nothing but SELECT.
//
// # One run
//
//	connect      one session, which never has a transaction open between two statements
//	load         each table's state, and the ledger of what was delivered             store.go
//	review       read the catalog; choose each table's key, cursor and exclusions     roster.go
//	bind         make the capture, or check that it is this source's
//	then, round after round:                                                          attempt.go
//	  review     when a poll is due; an altered table gets a new shape                adopt.go, mirror.go
//	  requests   from cdc snapshot and cdc verify                                     requests.go
//	  turns      each table works in its phase, for a slice of time                   follower.go
//	  commit     the events, states and ledger of all tables at once                  store.go
//
// # One table
//
//	planning ──▶ copying ──▶ following ──┐   a request, a migration,
//	    ▲                                │   or a cursor that went back
//	    └────────────────────────────────┘
//
// A table is copied in key order (copy.go). It is then followed in the order of (cursor, key) (tail.go),
// or by comparing all of it with the ledger (reconcile.go), or in both ways.
//
//	settled           open spans          new        ahead
//	─────────────┤─────────┬──────────┼──────────┤─────────────
//	           floor                 head     ceiling
//
// New rows go out at once. A span is read a second time when the overlap has passed and the transactions then open
// have ended (settle.go); the floor then rises past it. The head never passes the ceiling, which for a time is
// the source's clock, so a future-dated row hides no others.
//
// # Invariants
//
//  1. Every committed row at or below the floor has been delivered, or was skipped by --from.
//  2. The ledger knows the last delivered version of each row above the floor, and with
//     --reconcile or --mirror of every row. A row goes out only if it differs from that.
//  3. Events, the states and the ledger's changes are one commit of the journal. The ledger's
//     file follows, and is at most that commit behind.
//  4. Rows are handled in the order in which they were read, so an old version never follows a newer one.
//  5. Whenever a statement may fail, its table's state is fit to be committed, since the other tables go on.
//     So a step first reads all that it needs, and only then changes the state.
package poll
