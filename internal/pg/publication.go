package pg

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Publication is what a publication sends, as the catalog has it now.
type Publication struct {
	Version  string   // changes whenever its own row does
	Withheld []string // of insert, update, delete and truncate, those that it does not send
	Tables   []PublishedTable
	Orphans  []Orphan
}

// PublishedTable is a table under whose name the server sends changes.
type PublishedTable struct {
	OID         uint32
	Name        TableName
	Ancestors   []TableName // the tables that it is a partition or a child of
	Rows        int64       // an estimate
	Entries     []uint32    // the rows of the publication that bring it in; one that is removed and added back is a new row
	Listed      bool        // one of them names this very table
	Placement   string      // changes when it moves out of the schema, or from under the parent, that brings it in, even if it moves back
	FilterEntry uint32      // the one whose row filter holds; zero if none does

	columnList    []int16 // nil for all
	withGenerated bool
}

// TableName is a table's name.
type TableName struct{ Schema, Name string }

func (n TableName) String() string { return n.Schema + "." + n.Name }

// Orphan is a table that the publication does not send, though a query of a published table shows its rows.
type Orphan struct {
	Name      TableName
	Parent    uint32
	Partition bool // a foreign or unlogged one, which no publication can send
}

// Sends reports whether the server sends the column with this number.
func (t *PublishedTable) Sends(number int, generated bool) bool {
	if t.columnList != nil {
		return slices.Contains(t.columnList, int16(number))
	}
	return !generated || t.withGenerated
}

// The view pg_publication_tables opens tables, so it waits for any migration that has one locked, and migrations wait for it.
// These queries read catalog rows alone. What only later versions have, they read through JSON.
const (
	publicationQuery = `
SELECT oid, oid || '/' || xmin, puballtables, pubviaroot, COALESCE(to_jsonb(p)->>'pubgencols' = 's', false),
	array_remove(ARRAY[CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
		CASE WHEN NOT pubdelete THEN 'delete' END, CASE WHEN NOT pubtruncate THEN 'truncate' END], NULL)
FROM pg_catalog.pg_publication p WHERE pubname::text = $1`

	entriesQuery14 = `SELECT prrelid, oid, false, NULL::int2[] FROM pg_catalog.pg_publication_rel WHERE prpubid = $1::oid`
	entriesQuery   = `
SELECT prrelid, oid, prqual IS NOT NULL, string_to_array(prattrs::text, ' ')::int2[] FROM pg_catalog.pg_publication_rel WHERE prpubid = $1::oid
UNION ALL SELECT pnnspid, oid, false, NULL FROM pg_catalog.pg_publication_namespace WHERE pnpubid = $1::oid`

	// relativesQuery lists the tables that a publication names, with all above and below them. OIDs from 16384 on are the users'.
	relativesQuery = `
WITH RECURSIVE named AS (
	SELECT oid FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p') AND oid >= 16384 AND ($1::bool OR oid = ANY ($2::oid[]) OR relnamespace = ANY ($2::oid[]))
), below AS (
	SELECT oid FROM named UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN below ON inhparent = below.oid
), relative AS (
	SELECT oid FROM below UNION SELECT inhparent FROM pg_catalog.pg_inherits JOIN relative ON inhrelid = relative.oid
)
SELECT c.oid, c.relnamespace, n.nspname, c.relname, c.relkind::text, c.relpersistence = 'p', c.relispartition, GREATEST(c.reltuples, 0)::int8, up.parents,
	COALESCE(up.attached, ''),
	CASE WHEN c.relnamespace = ANY ($2::oid[]) THEN (SELECT COALESCE(max(xmin::text), '') FROM pg_catalog.pg_depend
		WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_catalog.pg_namespace'::regclass) ELSE '' END
FROM relative JOIN pg_catalog.pg_class c USING (oid) JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN (SELECT inhrelid, array_agg(inhparent), max(xmin::text) FROM pg_catalog.pg_inherits GROUP BY inhrelid) up(oid, parents, attached) ON up.oid = c.oid
WHERE c.relpersistence <> 't' ORDER BY n.nspname, c.relname`
)

// entry is a row of a publication that names a table or a schema.
type entry struct {
	Owner, OID uint32
	Filtered   bool
	Columns    []int16
}

// relative is a row of relativesQuery.
type relative struct {
	OID, Namespace      uint32
	Schema, Name        string
	Kind                string
	Logged              bool
	Partition           bool
	Rows                int64
	Parents             []uint32
	AttachedBy, MovedBy string // the transactions that put it under its parent and, if that is published, into its schema
}

// membership works out which tables a publication sends, by the server's rules.
type membership struct {
	allTables, viaRoot, withGenerated bool
	entries                           map[uint32]entry // by owner
	relatives                         map[uint32]*relative
}

// ReadPublication returns nil if there is no such publication. It takes no lock on any table.
func ReadPublication(ctx context.Context, conn *pgx.Conn, major int, name string) (*Publication, error) {
	var publication Publication
	var oid uint32
	m := membership{entries: map[uint32]entry{}, relatives: map[uint32]*relative{}}
	err := conn.QueryRow(ctx, publicationQuery, oneTrip, name).
		Scan(&oid, &publication.Version, &m.allTables, &m.viaRoot, &m.withGenerated, &publication.Withheld)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	query := entriesQuery
	if major < 15 {
		query = entriesQuery14
	}
	rows, _ := conn.Query(ctx, query, oneTrip, oid) // the rows carry the error
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[entry])
	if err != nil {
		return nil, err
	}
	owners := []uint32{}
	for _, one := range entries {
		m.entries[one.Owner] = one
		owners = append(owners, one.Owner)
	}

	rows, _ = conn.Query(ctx, relativesQuery, pgx.QueryExecModeDescribeExec, m.allTables, owners)
	relatives, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[relative])
	if err != nil {
		return nil, err
	}
	for _, one := range relatives {
		m.relatives[one.OID] = one
	}
	m.sort(relatives, &publication)
	return &publication, nil
}

// sort puts each table among the published ones, the orphans, or neither.
func (m *membership) sort(relatives []*relative, into *Publication) {
	places := map[uint32]int{}
	for _, table := range relatives {
		if m.sender(table) == table {
			places[table.OID] = len(into.Tables)
			into.Tables = append(into.Tables, m.published(table))
		}
	}
	for _, table := range relatives {
		sender := m.sender(table)
		if sender != nil && sender != table && table.Kind == "r" {
			into.Tables[places[sender.OID]].Rows += table.Rows
		}
		if sender != nil || table.Kind == "p" {
			continue
		}
		for _, parent := range m.ancestors(table) {
			if _, published := places[parent.OID]; published {
				into.Orphans = append(into.Orphans, Orphan{TableName{table.Schema, table.Name}, parent.OID, table.Partition})
				break
			}
		}
	}
}

// sender returns the table under whose name this one's changes are sent, or nil if they are not.
func (m *membership) sender(table *relative) (sender *relative) {
	for _, above := range m.partitionPath(table) {
		_, byName := m.entries[above.OID]
		_, bySchema := m.entries[above.Namespace]
		if m.allTables || byName || bySchema {
			sender = above
		}
	}
	switch {
	case sender == nil || !sender.Logged || !table.Logged || table.Kind == "f":
		return nil
	case m.viaRoot:
		return sender
	case table.Kind == "p":
		return nil
	}
	return table
}

// partitionPath returns the table and, if it is a partition, each table above it.
func (m *membership) partitionPath(table *relative) []*relative {
	if !table.Partition {
		return []*relative{table}
	}
	return append([]*relative{table}, m.ancestors(table)...)
}

func (m *membership) ancestors(table *relative) (found []*relative) {
	for _, oid := range table.Parents {
		if parent := m.relatives[oid]; parent != nil {
			found = append(append(found, parent), m.ancestors(parent)...)
		}
	}
	return found
}

func (m *membership) published(table *relative) PublishedTable {
	published := PublishedTable{OID: table.OID, Name: TableName{table.Schema, table.Name}, withGenerated: m.withGenerated}
	if table.Kind == "r" {
		published.Rows = table.Rows
	}
	for _, above := range m.ancestors(table) {
		published.Ancestors = append(published.Ancestors, TableName{above.Schema, above.Name})
	}

	// The entries go in the order of their owners, which is how captures have them stored.
	var owners []uint32
	for _, above := range m.partitionPath(table) {
		owners = append(owners, above.OID, above.Namespace)
	}
	slices.Sort(owners)
	for _, owner := range owners {
		if found, listed := m.entries[owner]; listed {
			published.Entries = append(published.Entries, found.OID)
		}
	}

	own, listed := m.entries[table.OID]
	published.Listed, published.columnList = listed, own.Columns
	if !listed && !m.allTables {
		for _, above := range m.partitionPath(table) {
			published.Placement += above.MovedBy
			if above.Partition {
				published.Placement += "/" + above.AttachedBy + "/"
			}
		}
	}
	if _, wholeSchema := m.entries[table.Namespace]; own.Filtered && !wholeSchema {
		published.FilterEntry = own.OID
	}
	return published
}
