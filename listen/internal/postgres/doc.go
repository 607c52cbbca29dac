// Package postgres captures the changes of a PostgreSQL slot.
//
// # One run
//
// A run is a series of attempts, each on connections of its own. One ends when the backlog is full or a connection is lost.
//
//	open     prepare.go      check the flags, do what --setup asks, bind the capture
//	         validate.go     check the server, the slot, and that the server has the journal's past
//	         epoch.go        on a first run, or after a reset, choose where to begin
//	         lookout.go      look at the publication and its tables, as every few seconds from here on
//	copy     rounds.go       while any table is to be copied: take a snapshot (snapshot.go), follow the slot up to it, and copy (copy.go)
//	         crew.go         with --jobs, more connections read ahead under that snapshot
//	follow   catchup.go      far behind, read through SQL (calls.go, and large.go for one large transaction)
//	         stream.go       then stream, and tell the slot what it may forget
//
// Both routes feed one loop, in record.go. It has each table described (describe.go) and hands each change to a txn.Writer.
// Following ends when a copy falls due, and begins again after it; with --once it ends where the WAL ended at the start.
//
// Only the crew has goroutines of its own. An attempt reads its wire against a deadline, and does its chores each time that passes.
//
// # Invariants
//
// Beside those of package txn:
//
//  1. The slot is confirmed no further than the journal's durable position.
//  2. Copied rows are those of a snapshot, and enter the journal when it stands exactly at that snapshot's position.
package postgres
