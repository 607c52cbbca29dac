// Package scan reads a table in key order, on every engine, with values spelt as events spell them.
//
// A [Session] is one connection. [Session.Open] prepares a [Table], and a [Query] names a stretch of it:
//
//	table, err := session.Open(ctx, scan.Spec{Table: described, Key: described.Key})
//	err = table.Each(ctx, scan.Query{Order: table.ByKey, After: resumeAt}, func(page *scan.Page) error {
//		resumeAt = page.Last().PositionIn(table.ByKey)
//		return store(page)
//	})
//
// Each page is a statement of its own, so no transaction or lock is held between two pages,
// and a reader that stores the last row's [Position] can go on from there in another process.
//
// A position is made of sort values, which are not always a column's text: MySQL sorts an enum by its number,
// and SQLite by the kind of a value first. Outside this package they are only stored and handed back.
//
// Two parts serve readers that have a connection of their own: [PostgresKey] writes the SQL of a key's order,
// and [AppendMySQL] and [AppendSQLite] spell a value.
package scan
