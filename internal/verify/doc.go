// Package verify compares a copy with its source, while both are written to, and asks the capture to mend what differs.
//
// Every verdict comes from reading the two databases. The capture only says which rows and columns the copy
// should hold, and when the copy has had time to receive a change. One table goes through three steps:
//
//  1. Narrow (buckets.go). If both servers hash alike, each sums its rows' hashes into buckets by key, and only
//     the rows of buckets whose sums differ are read in the next step.
//  2. Match (match.go, tally.go). Both sides are read at once, each in its own order, and equal rows cancel out.
//     What is left are suspects: rows that differ, and rows that were written between the two readings.
//  3. Recheck (recheck.go, suspect.go). Suspects are read again on both sides, after the copy has caught up,
//     until each has proved equal, changing or different.
//
// A side is one of the two tables. A part is what one statement reads of it; no transaction spans two.
// What differs between databases is behind [engine], in the files named after each.
package verify
