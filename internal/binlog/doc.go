// Package binlog reads the binary log of MySQL and MariaDB. It knows nothing of captures or journals.
//
// Each layer has one job:
//
//	wire       packets from the socket, against a deadline
//	events     checksums and compression, so that the layers above meet neither
//	Reader     whole transactions: what was rolled back is left out, and an XA transaction comes at its commit
//	Table      a table map; Rows spells its rows exactly as a SELECT through package scan does
//	Statement  which tables a piece of SQL touches, and how
//
// [Server] answers what needs SQL and no log: whether the settings are right, and how far the log reaches.
//
// go-mysql logs in and encodes GTID sets. Events are read here, into buffers that are used again,
// so that a row costs no allocation and a transaction of any size takes the same memory.
//
// The log holds other databases' rows, and passwords in its SQL, so no error of this package quotes it.
package binlog
