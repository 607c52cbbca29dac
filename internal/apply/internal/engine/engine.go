// Package engine is the vocabulary that apply shares with the databases it writes to: tables, columns,
// values spelt for a column, and changes. It says what an [Engine] must do, and holds what all of them do alike.
package engine

import (
	"context"
	"errors"
	"slices"

	"cdc/codec"
	"cdc/internal/destination"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Engine is one connection to a destination.
type Engine interface {
	Catalog
	Writer
	Designer

	// Begin sets the session up for writing, and refuses a server whose commits are not durable.
	Begin(ctx context.Context) (Traits, error)
	// Exec runs statements that have no arguments, at once.
	Exec(ctx context.Context, statements string) error
	// Close ends what would keep the connection alive.
	Close()
}

// Catalog tells of names and tables. It only reads.
type Catalog interface {
	// DefaultSchema is where a table goes that has no schema. It is empty if the DSN chooses none.
	DefaultSchema(ctx context.Context) (string, error)
	// Naming says how the engine treats names.
	Naming() Naming
	// IsSource reports whether target, in the database self, is the very table that source names.
	IsSource(self codec.Source, target schema.Name, source *destination.Table) bool
	// Inspect fills in t.Columns from t.Catalog, and refuses a table that could lose rows.
	Inspect(ctx context.Context, t *Table) error
}

// Writer writes changes. They may wait in a queue until Flush.
type Writer interface {
	// Insert and Remove write a run: changes to one table with the same columns and different keys.
	// With assumeNew, Insert may take a faster way that fails if the table has one of the rows.
	Insert(ctx context.Context, run []Change, assumeNew bool) error
	Remove(ctx context.Context, run []Change) error
	// Write writes any one change but an insert.
	Write(ctx context.Context, c *Change) error
	// UpdateFrom gives the columns set their values in the stage's row that has the same values in match.
	UpdateFrom(ctx context.Context, t, stage *Table, set, match []Pair) error
	// Scanning runs statements that read whole tables, for which the session is not tuned.
	Scanning(ctx context.Context, statements ...string) error
	Flush(ctx context.Context) error
}

// Loader is a Writer that can take new rows as a stream.
type Loader interface {
	// Load inserts a run, as Insert does with assumeNew, and returns when it is written. next gives one change at a time,
	// valid until it is called again, and then nil. It may be called from another goroutine, but not once Load has returned.
	Load(ctx context.Context, next func() *Change) error
}

// Designer makes and alters tables. After any of these calls the table must be read from the catalog again.
type Designer interface {
	// LockSchema keeps other processes from altering tables until it is called with false.
	// Only an engine whose DDL commits needs it: elsewhere the locks on the progress last long enough.
	LockSchema(ctx context.Context, lock bool) error

	// PrepareTypes makes or updates the named types that a design needs. If mustCommit,
	// it has changed some that were there: they are usable only after a commit, and the tables that use them must be read again.
	PrepareTypes(ctx context.Context, d Design) (mustCommit bool, err error)
	// AddLabel adds a label to the named type of an enum column.
	AddLabel(ctx context.Context, c *Column, label string) error
	// ColumnTypes chooses a type for each of a design's columns.
	ColumnTypes(ctx context.Context, d Design) ([]string, error)
	// NewColumn tells what a column of a type from ColumnTypes will hold.
	NewColumn(name, columnType string) *Column

	// AddColumn adds a column, which holds fill in the rows that are there.
	AddColumn(ctx context.Context, t *Table, columnType string, fill Cell) error
	RenameColumn(ctx context.Context, t *Table, c *Column, to string) error
	// DropColumn drops a column, and the indexes that need it.
	DropColumn(ctx context.Context, t *Table, c *Column) error
	// Retype converts a column's values, or with blank sets them to null. If they cannot be converted,
	// the error is an [ErrValues] or an [ErrIndex], nothing has changed, and the transaction can go on.
	Retype(ctx context.Context, t *Table, c *Column, columnType string, blank bool) error
	// AddKey gives t a primary key. With keepNewest, of the rows that share a key only the last written stays.
	AddKey(ctx context.Context, t *Table, key []*Column, keepNewest bool) error
	DropKey(ctx context.Context, t *Table) error
	RenameTable(ctx context.Context, t *Table, to schema.Name) error

	// FollowSequence makes a column's sequence count on from the highest of its values and floor. With mayCreate, a column without one gets it.
	FollowSequence(ctx context.Context, t *Table, c *Column, floor int64, mayCreate bool) error
	// Widening is the statement after which t has a column c that holds any value, or is empty if the engine has none.
	Widening(t *Table, c *Column) string
}

// ErrValues marks a change of type that a column's values are in the way of.
var ErrValues = errors.New("its values cannot be converted")

// ErrIndex marks a change of type that an index is in the way of.
var ErrIndex = errors.New("an index cannot have that type")

// MaxPrepared bounds the statements that an engine keeps prepared, since each fresh copy brings new ones.
const MaxPrepared = 2000

// Traits are the facts about a writing session that need no method.
type Traits struct {
	Begin           string
	Commit          string // commits durably
	ForUpdate       string // ends a SELECT that locks its rows
	UnlessPresent   string // ends an INSERT into the progress table
	TableOptions    string // ends a CREATE TABLE
	Overriding      string // follows the columns of an INSERT, so that identity columns take its values
	ProgressColumns string

	ChecksForeignKeys bool // so changes to different tables must stay in order
	DDLCommits        bool // a statement that alters a table ends the transaction
	KeyAfterRows      bool // a new table fills faster without its key, and AddKey can keepNewest
	HasSequences      bool
}

// Naming is how an engine treats names.
type Naming struct {
	OneSchema    bool // every table is in the default schema
	KeepsSchemas bool // a table from the same kind of database keeps its schema
	IgnoresCase  bool // in the names of tables
	LowersCase   bool // a new table's name
	MaxBytes     int  // of a name, which the server cuts to that; zero if it does not
}

// Design is a source's table, as an engine needs it to choose types.
// A column whose Base has no Name is known only from a row, which gives its TypeID and no limits.
type Design struct {
	*schema.Description
	Source       codec.Source
	SourceSchema string
	Schema       string // at the destination
	SameDatabase bool   // the destination is the source's database, so the named types there are the source's own
}

// InKey reports whether the column belongs to the key.
func (d Design) InKey(c *schema.Column) bool { return slices.Contains(d.Key, c.Name) }

// From reports whether the source is of this kind.
func (d Design) From(driver sqldb.Driver) bool { return d.Source.Type == driver.SourceType() }

// Table is a table of the destination, as the catalog showed it last.
type Table struct {
	Name       schema.Name
	Quoted     string
	Alone      string       // Quoted, without the tables that inherit from it: they have events of their own
	Catalog    *sqldb.Table // nil while the table is missing
	Columns    []*Column
	Deferrable []string // the names of such indexes
}

// Exists reports whether the catalog had the table.
func (t *Table) Exists() bool { return t.Catalog != nil }

// Column returns the column of exactly this name, or nil.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// Key returns the columns of the primary key.
func (t *Table) Key() (key []*Column) {
	for _, name := range t.Catalog.Key {
		key = append(key, t.Column(name))
	}
	return key
}

// Pair is a column of a table, and the column of its stage that holds the same of the source's.
type Pair struct{ Shown, Staged *Column }

// Action is what a change does to its table.
type Action byte

// The actions.
const (
	Insert   Action = iota // add Set; if Where is a key, replace the row that has it
	Update                 // give Set to the row at Where, or without a Where to every row
	Remove                 // delete the row at Where
	Displace               // delete the row at Where, to make way for the one at Mover
	Empty
)

// Change is one write that an event calls for.
type Change struct {
	Action  Action
	Event   *destination.Event
	Table   *Table
	Set     []Cell
	Where   []Cell
	Mover   []Cell
	Whole   bool // Set has a value for each column of the event's row
	Keyless bool // Where is a whole row, which several may equal; only one is changed
	Appends bool // the table has yet to get its key, so an insert replaces nothing
	Needed  bool // it is a loss if there is no row at Where
	Missed  bool // the engine found none
}

// Found is told how many rows a statement for this change matched.
func (c *Change) Found(rows int64) { c.Missed = c.Needed && rows == 0 }
