package pg

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Keying is what tells a table's rows apart, as the catalog has it now.
type Keying struct {
	// Key is that of the replica identity index, else the primary key, in the index's order.
	// A partitioned table without one has the key that all its partitions share.
	Key         []string
	Index       uint32 // another after any ALTER that may change how the key sorts; for a key that only partitions have, the oldest of theirs
	MadeBy      uint32 // the transaction that added the key to a table that was there already; else zero
	Loose       bool   // the key is unique in each partition, and nothing makes it so across them
	HasIdentity bool   // without one, the server refuses to update or delete the table's rows
	Virtual     []int  // the numbers of the generated columns that are not stored, and so are in no row of the WAL
}

// keyingQuery has a row for each table of $1, and for each partition below it. A constraint's row outlasts more than its index's,
// and a table's row type is as old as the table. A transaction of negative age is so old that its number has come round again.
const keyingQuery = `
WITH RECURSIVE member(root, oid, kind) AS (
	SELECT oid, oid, relkind FROM pg_catalog.pg_class WHERE oid = ANY ($1::oid[])
	UNION ALL
	SELECT m.root, c.oid, c.relkind FROM member m JOIN pg_catalog.pg_inherits i ON i.inhparent = m.oid JOIN pg_catalog.pg_class c ON c.oid = i.inhrelid WHERE m.kind = 'p')
SELECT m.root, m.oid, m.kind = 'p', c.relreplident = 'f', COALESCE(key.is_identity, false), key.names, COALESCE(key.index, 0),
	CASE WHEN age(key.made_by) >= 0 AND NOT key.made_by = (SELECT xmin FROM pg_catalog.pg_type WHERE oid = c.reltype) THEN key.made_by::text::int8 ELSE 0 END,
	CASE WHEN m.kind = 'p' THEN ARRAY(SELECT COALESCE(attname::text, '') FROM pg_catalog.pg_partitioned_table p CROSS JOIN unnest(p.partattrs) number
		LEFT JOIN pg_catalog.pg_attribute ON attrelid = m.oid AND attnum = number WHERE p.partrelid = m.oid) END,
	CASE WHEN m.oid = m.root THEN ARRAY(SELECT attnum::int FROM pg_catalog.pg_attribute WHERE attrelid = m.oid AND attnum > 0 AND attgenerated = 'v') END
FROM member m JOIN pg_catalog.pg_class c ON c.oid = m.oid
LEFT JOIN LATERAL (
	SELECT i.indimmediate AND c.relreplident = CASE WHEN i.indisreplident THEN 'i' ELSE 'd' END, i.indexrelid,
		ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY k(number, place)
			JOIN pg_catalog.pg_attribute ON attrelid = i.indrelid AND attnum = number WHERE place <= i.indnkeyatts ORDER BY place),
		COALESCE((SELECT xmin FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND conindid = i.indexrelid AND contype IN ('p', 'u')), i.xmin)
	FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND (i.indisprimary OR i.indisreplident)
	ORDER BY i.indisreplident DESC LIMIT 1
) key(is_identity, index, names, made_by) ON true`

// keyedMember is a row of keyingQuery.
type keyedMember struct {
	Root, OID        uint32
	Partitioned      bool
	Full, IsIdentity bool
	Key              []string
	Index, MadeBy    uint32
	PartitionedBy    []string // an expression is the empty name
	Virtual          []int
}

// ReadKeyings leaves out the tables that are gone. It takes no lock on any table.
func ReadKeyings(ctx context.Context, conn *pgx.Conn, tables []uint32) (map[uint32]Keying, error) {
	var members []keyedMember
	// The statistics of a catalog that has just grown say that it is tiny, and the planner would scan it once for each table.
	options := pgx.TxOptions{BeginQuery: "BEGIN READ ONLY; SET LOCAL enable_seqscan = off"}
	err := pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, keyingQuery, oneTrip, tables) // the rows carry the error
		members, err = pgx.CollectRows(rows, pgx.RowToStructByPos[keyedMember])
		return err
	})
	trees := map[uint32][]keyedMember{}
	for _, member := range members {
		trees[member.Root] = append(trees[member.Root], member)
	}
	keyings := make(map[uint32]Keying, len(trees))
	for oid, tree := range trees {
		keyings[oid] = keyingOf(tree)
	}
	return keyings, err
}

func keyingOf(tree []keyedMember) Keying {
	root := tree[slices.IndexFunc(tree, func(member keyedMember) bool { return member.OID == member.Root })]
	leaves := slices.DeleteFunc(slices.Clone(tree), func(member keyedMember) bool { return member.Partitioned })
	keying := Keying{Key: root.Key, Index: root.Index, MadeBy: root.MadeBy, Virtual: root.Virtual}
	keying.HasIdentity = !slices.ContainsFunc(leaves, func(leaf keyedMember) bool { return !leaf.Full && !leaf.IsIdentity })
	if root.Key != nil || len(leaves) == 0 {
		return keying
	}

	shared := leaves[0].Key
	for _, leaf := range leaves {
		if len(leaf.Key) != len(shared) || !covers(leaf.Key, shared) {
			return keying
		}
	}
	loose := slices.ContainsFunc(tree, func(member keyedMember) bool { return !covers(shared, member.PartitionedBy) })
	wholeOldRows := !slices.ContainsFunc(leaves, func(leaf keyedMember) bool { return !leaf.Full })
	if shared == nil || loose && wholeOldRows {
		return keying // whole old rows identify a row better than a key that may not be unique
	}
	keying.Key, keying.Index, keying.Loose = shared, leaves[0].Index, loose
	for _, leaf := range leaves {
		keying.Index = min(keying.Index, leaf.Index)
		keying.MadeBy = max(keying.MadeBy, leaf.MadeBy)
	}
	return keying
}

func covers(key, columns []string) bool {
	return !slices.ContainsFunc(columns, func(name string) bool { return !slices.Contains(key, name) })
}
