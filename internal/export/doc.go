// Package export keeps changes as Parquet files in a lake: a directory, or a prefix in S3.
//
//	public.orders/0000000000000001.v1.parquet   rows from that _seq on, in the columns of part 1
//	public.orders/_delta_log/                   with --delta
//	_cdc/state.json                             what has been stored, for the writer
//	_cdc/tables.json                            which parts make up each table, for --views
//	_cdc/staged/                                files on their way
//
// # A commit
//
// Rows gather over many batches, and are then committed together for all tables:
//
//  1. Every file is written to _cdc/staged, durably.
//  2. The state is replaced. It says which events the lake now has, and lists the staged files. This is the commit.
//  3. The files move to their names, the Delta logs grow, and tables.json is replaced.
//  4. The batches are acknowledged.
//
// A crash before step 2 leaves only staged files, which the next run removes; their events come again.
// After it, the next run repeats step 3 and skips those events, however they are cut into batches.
// So a file that a reader has seen never changes or goes away, and no row is in two.
//
// A directory has a lock. In S3 a run starts by replacing the state, and replaces only the version that it last wrote,
// so of two writers the earlier one fails at its next commit.
//
// # Words
//
// A folder holds all that came under one table's name. A table is one of the source's, and outlasts a rename.
// A generation is a table's rows since its latest fresh copy. A part is a run of a generation's files with the same columns in one folder.
package export
