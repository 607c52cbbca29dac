// Package txn is what every source that reads a log needs, whatever its engine. It puts whole transactions into
// the journal, stops at what --allow does not name, applies the filters, and remembers each table's shape and
// the copies that are still to be made.
//
// An engine loads a State, makes a Filter, and gives both to NewWriter and NewTables. Then, for each transaction:
//
//	writer.Begin(tx)
//	tables.Wants(id, shape), tables.Meet(id, shape)    at the first row after the log describes a table
//	writer.Add(id, event)                              for each change of a table that is wanted
//	writer.End(position)
//
// Between transactions it calls Advance with positions up to which the log has nothing, and CommitIfDue.
//
// A Watch follows what no log shows. The engine gives it each look at the catalog (See) and the positions that the log
// passes (Pass). In a mirror it sends the notices and plans fresh copies; elsewhere it warns.
//
// A position is a number that the engine chooses and that rises with the log. A table's ID is the engine's too.
//
// # Invariants
//
//  1. The journal's position is the end of a whole transaction, or a point between two. All before it is stored.
//  2. The State commits with the events that it describes. What a transaction teaches enters it only at the
//     transaction's end, since an earlier commit may take place while it is open.
//
// Everything here is for one goroutine.
package txn
