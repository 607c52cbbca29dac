// Package setup prepares a source for capture, and takes that back.
//
//   - [WriteScript] prints SQL for a DBA to run: cdc inspect --sql.
//   - A [Keeper] is --setup. It makes a publication and a slot, and keeps the publication to the tables that are safe in it.
//   - [Drop] removes a capture, with what --setup made for it.
//
// PostgreSQL refuses UPDATE and DELETE on a published table that has no replica identity. So nothing here ever publishes
// ALL TABLES or a whole schema, which would take in such a table on the day it is made: each table is added by name.
package setup
