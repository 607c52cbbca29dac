package catalog

import (
	"context"
	"errors"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// partsQuery reads each file of rows, and two things that the catalog shows only by its traces.
//
// Whether a partition, and each above it, was made as one: ATTACH writes the catalog row of every column again, so a column
// whose row is still from the command that made the table shows that the table was never attached.
//
// Whether a TRUNCATE made the file: files are numbered from the counter of OIDs, and TRUNCATE takes the next number for
// the TOAST table or an index. A rewrite first takes two for the types of its scratch table, and so does CREATE TABLE.
// A table with neither shows it by being changed in its transaction's first command, which leaves no room for a rewrite.
const partsQuery = members + `
	SELECT m.root, m.oid, c.relfilenode, m.attached,
		m.oid <> m.root AND c.relfilenode = c.oid AND NOT EXISTS (
			SELECT FROM unnest(m.path) step WHERE NOT EXISTS (
				SELECT FROM pg_attribute a, pg_attribute born
				WHERE a.attrelid = step AND a.attnum > 0 AND born.attrelid = step AND born.attnum = -1
					AND a.xmin = born.xmin AND a.cmin = born.cmin AND a.xmax = '0' AND born.xmax = '0')),
		CASE WHEN c.relfilenode <> c.oid AND c.relpersistence = 'p' AND (c.cmin = '0' AND c.xmax = '0' OR c.relfilenode::int8 + 1 IN (
			SELECT relfilenode::int8 FROM pg_class WHERE oid = ANY (c.reltoastrelid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = m.oid))))
			THEN c.xmin::text::int8 ELSE 0 END,
		(SELECT json_object_agg(whole.attnum, array_to_string(a.attmissingval, ''))::text
			FROM pg_attribute a JOIN pg_attribute whole ON whole.attrelid = m.root AND whole.attname = a.attname
			WHERE a.attrelid = m.oid AND a.atthasmissing AND NOT a.attisdropped)
	FROM member m JOIN pg_class c ON c.oid = m.oid WHERE m.kind NOT IN ('p', 'v') ORDER BY m.oid`

func readParts(ctx context.Context, tx pgx.Tx, oids []uint32, tables map[uint32]*Table) error {
	var root uint32
	var part Part
	var oldValues []byte
	rows, _ := tx.Query(ctx, partsQuery, oneTrip, oids)
	_, err := pgx.ForEachRow(rows, []any{&root, &part.OID, &part.File, &part.Attached, &part.CameEmpty, &part.TruncatedBy, &oldValues}, func() (err error) {
		part.OldValues = nil
		if oldValues != nil {
			err = json.Unmarshal(oldValues, &part.OldValues)
		}
		tables[root].Parts = append(tables[root].Parts, part)
		return err
	})
	return err
}

// The size is the one thing that needs a table's lock. It is held for that call alone, and not waited for.
const (
	beginSizes = `BEGIN READ ONLY; SET LOCAL lock_timeout = '10ms'`
	sizesQuery = `SELECT oid FROM pg_catalog.pg_class WHERE oid = ANY ($1::oid[])
		AND CASE WHEN relpages = 0 AND oid = ANY ($1::oid[]) THEN pg_catalog.pg_relation_size(oid) = 0 AND pg_catalog.pg_relation_filenode(oid) = oid END`
	lockNotAvailable = "55P03"
)

// noteEmptyParts finds the attached partitions that have never had a row. Tools that manage partitions
// make each as a table and then attach it, which would otherwise cost a copy of the whole table every time.
func noteEmptyParts(ctx context.Context, conn *pgx.Conn, tables []*Table) error {
	var oids []uint32
	for _, table := range tables {
		for _, part := range table.Parts {
			if table.Partitioned && !part.CameEmpty && part.File == part.OID {
				oids = append(oids, part.OID)
			}
		}
	}
	if oids == nil {
		return nil
	}
	var empty []uint32
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: beginSizes}, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, sizesQuery, oneTrip, oids)
		empty, err = pgx.CollectRows(rows, pgx.RowTo[uint32])
		return err
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable {
		return nil // without the proof, a new partition counts as filled
	}
	for _, table := range tables {
		for _, oid := range empty {
			if part := table.part(oid); part != nil {
				part.CameEmpty = true
			}
		}
	}
	return err
}
