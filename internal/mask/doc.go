// Package mask is --mask: it replaces a column's values before they are stored, and keeps hold of that column through migrations.
//
// Every event passes a [Masker] on its way into the journal, and that goes by names alone: those in the capture's [Set].
// A name that is masked stays so until the user says otherwise. The rest of the package keeps the names complete:
//
//	a rename that the source can prove      the new name is masked too         follow.go
//	a new table that is like a masked one   its namesake column is masked too  stranger.go
//	a column that only may be a masked one  capture stops, and asks            doubt.go
//
// The last two also apply to each event's table, so a source that tells nothing leaks nothing: it only stops more often.
//
// A source must still remember clear keys, to go on with a copy or a poll. Those are stored under the [Key].
package mask
