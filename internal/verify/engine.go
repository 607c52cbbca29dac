package verify

import (
	"context"

	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// engine is what one kind of database does in its own way.
type engine interface {
	// start readies a session. It returns nil if the server cannot hash rows.
	start(ctx context.Context, session *scan.Session) (hasher, error)
	// describe returns a source table's columns as a schema event would.
	describe(ctx context.Context, session *scan.Session, table *sqldb.Table) ([]schema.Column, error)
	// hidesColumns reports whether the table has columns that the catalog keeps from this user.
	hidesColumns(ctx context.Context, session *scan.Session, table *sqldb.Table) (bool, error)
	// hasHeirs reports whether other tables' rows show in this one, though a write to it does not reach them.
	hasHeirs(ctx context.Context, session *scan.Session, table *sqldb.Table) (bool, error)
	// splitByPlace cuts a table into parts without the help of a key.
	splitByPlace(ctx context.Context, session *scan.Session, table *scan.Table) (splitter, error)
	// refusesValue reports whether a statement failed because an argument is no value of its column's type.
	refusesValue(err error) bool
	// explain adds to an error what the user can do about it, where the engine knows more than sqldb.
	explain(err error) error
	// followsFailover reports whether a capture may go on at a server of another identity.
	followsFailover() bool
}

var engines = map[sqldb.Driver]engine{sqldb.Postgres: postgres{}, sqldb.MySQL: mysql{}, sqldb.SQLite: sqlite{}}

// hasher writes the SQL with which a server hashes rows. Two that are equal (==) give a row the same hash only if its values are the same.
type hasher interface {
	// spellsAlike reports whether a value can be expected to hash the same in both columns. A wrong yes costs only time.
	spellsAlike(source, copied *sqldb.Column) bool
	// rowHash is an integer of at least sumBits good bits. It is fallback for a row that the server cannot hash.
	rowHash(columns []*sqldb.Column, seed, fallback uint32) string
	// bucket is a number below buckets, a power of two, that depends on these columns alone.
	bucket(columns []*sqldb.Column, buckets int) string
	// sums turns a query of the columns bucket and hash into one of a single row: the number of rows, the number of buckets
	// that have any, and in base64 each such bucket's number (2 bytes) and sum (8), most significant byte first.
	sums(rows string) string
}

// splitter returns a table's next part, which has about so many rows. The last reaches to the table's end, wherever that is by then.
type splitter func(ctx context.Context, rows int) (part scan.Part, isLast bool, err error)

// inOnePart is the splitter of a table that cannot be cut.
func inOnePart(context.Context, int) (scan.Part, bool, error) { return scan.Part{}, true, nil }
