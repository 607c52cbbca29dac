package setup

import (
	"context"

	"github.com/jackc/pgx/v5"

	"cdc/internal/pg"
	"cdc/internal/sqldb"
)

// candidate is a table of the database, with all that decides whether it is safe to publish.
type candidate struct {
	OID          uint32
	Schema, Name string
	Partitioned  bool
	Partition    bool
	Parents      []uint32 // by inheritance or partitioning
	Foreign      bool
	Logged       bool

	Identity      string // as pg_class.relreplident
	LacksIdentity bool   // never for a partitioned table, which holds no rows itself
	HasKey        bool   // a primary key that can serve as an identity
	KeyIsIdentity bool
	Generated     string // the kinds of generated column in its identity, as pg_attribute.attgenerated

	Listed    bool // the publication names it
	Auxiliary bool // it is an extension's, or cdc's own
	// Rights matter only for adding it, so they are not looked up once it is listed.
	Owned, Readable bool
}

// candidatesQuery reads only the catalog's own tables, so it takes no lock that a migration holds or waits for.
// Every generated column has a row in pg_attrdef, which is far smaller than pg_attribute.
const candidatesQuery = `
SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relispartition, up.parents, c.relkind = 'f', c.relpersistence = 'p',
	c.relreplident::text, c.relkind = 'r' AND c.relreplident <> 'f' AND identity.indrelid IS NULL,
	key.indrelid IS NOT NULL, COALESCE(identity.indisprimary, false),
	COALESCE((SELECT string_agg(kind, '') FROM unnest(computed.numbers, computed.kinds) g(number, kind)
		WHERE computed.adrelid IS NOT NULL AND (c.relreplident = 'f' OR number = ANY (identity.indkey))), ''),
	listed.oid IS NOT NULL,
	c.relname::text ~ '^cdc_(progress|copy_[0-9a-f]{16})$' OR c.oid IN (
		SELECT objid FROM pg_catalog.pg_depend WHERE refclassid = 'pg_catalog.pg_extension'::regclass AND classid = 'pg_catalog.pg_class'::regclass AND deptype = 'e'),
	listed.oid IS NOT NULL OR pg_has_role(c.relowner, 'USAGE') AND has_schema_privilege(n.oid, 'USAGE'),
	listed.oid IS NOT NULL OR COALESCE(has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'), false)
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_publication_rel listed ON listed.prrelid = c.oid AND listed.prpubid = $1::oid
LEFT JOIN pg_catalog.pg_index key ON key.indrelid = c.oid AND key.indisprimary AND key.indisvalid AND key.indimmediate
LEFT JOIN pg_catalog.pg_index identity ON identity.indrelid = c.oid AND identity.indisvalid AND identity.indimmediate
	AND CASE c.relreplident WHEN 'd' THEN identity.indisprimary WHEN 'i' THEN identity.indisreplident END
LEFT JOIN (SELECT inhrelid, array_agg(inhparent) FROM pg_catalog.pg_inherits GROUP BY 1) up(child, parents) ON up.child = c.oid
LEFT JOIN (
	SELECT adrelid, array_agg(attnum), array_agg(attgenerated::text) FROM pg_catalog.pg_attrdef
	JOIN pg_catalog.pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE attgenerated <> '' GROUP BY 1
) computed(adrelid, numbers, kinds) ON computed.adrelid = c.oid
WHERE (c.relkind IN ('r', 'p') OR c.relkind = 'f' AND c.relispartition) AND c.relpersistence <> 't'
	AND c.oid >= 16384 AND n.nspname <> 'information_schema'
ORDER BY n.nspname, c.relname`

// readCandidates rules out nested loops. Just after a migration has made many tables, the catalog's statistics
// are of a small one, and the planner would join 5,000 rows to 5,000 one by one.
func readCandidates(ctx context.Context, conn *pgx.Conn, publication uint32) (tables []*candidate, err error) {
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: "BEGIN; SET LOCAL enable_nestloop = off"}, func(tx pgx.Tx) (err error) {
		tables, err = scanCandidates(ctx, tx, publication)
		return err
	})
	return tables, sqldb.Classify(err)
}

func scanCandidates(ctx context.Context, tx pgx.Tx, publication uint32) ([]*candidate, error) {
	var tables []*candidate
	var c candidate
	rows, _ := tx.Query(ctx, candidatesQuery, publication) // the rows carry the error
	_, err := pgx.ForEachRow(rows, []any{
		&c.OID, &c.Schema, &c.Name, &c.Partitioned, &c.Partition, &c.Parents, &c.Foreign, &c.Logged,
		&c.Identity, &c.LacksIdentity, &c.HasKey, &c.KeyIsIdentity, &c.Generated, &c.Listed, &c.Auxiliary, &c.Owned, &c.Readable,
	}, func() error {
		tables = append(tables, new(c))
		return nil
	})
	return tables, err
}

// digestQuery sums up every catalog row that the choice of tables rests on, far faster than they can be read.
// A change to a row gives it a new xmin.
const digestQuery = `
SELECT count(*) || ' ' || sum(hashtext(xmin::text)) FROM (
	SELECT xmin FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't'
	UNION ALL SELECT xmin FROM pg_catalog.pg_index WHERE indisprimary OR indisreplident
	UNION ALL SELECT xmin FROM pg_catalog.pg_attrdef UNION ALL SELECT xmin FROM pg_catalog.pg_inherits
	UNION ALL SELECT xmin FROM pg_catalog.pg_namespace UNION ALL SELECT xmin FROM pg_catalog.pg_publication
	UNION ALL SELECT xmin FROM pg_catalog.pg_publication_rel) seen(xmin)`

func readDigest(ctx context.Context, conn *pgx.Conn) (digest string, err error) {
	err = pg.Ask(ctx, func(ctx context.Context) error { return conn.QueryRow(ctx, digestQuery).Scan(&digest) })
	return digest, err
}

func (c *candidate) String() string { return c.Schema + "." + c.Name }

func (c *candidate) quoted() string { return QuoteVisibly(c.Schema, c.Name) }

// publicationState is a publication as the catalog has it. Its OID is zero if it does not exist.
type publicationState struct {
	Name           string
	OID            uint32
	Comment        string
	Owned          bool
	SendsGenerated bool // stored generated columns, as PostgreSQL 18 can
	Major          int  // the server's version
	MayCreate      bool // the role may create publications
	Role, Database string
}

func readPublication(ctx context.Context, conn *pgx.Conn, name string) (publicationState, error) {
	const query = `
SELECT $1::text, COALESCE(p.oid, 0), COALESCE(obj_description(p.oid, 'pg_publication'), ''), COALESCE(pg_has_role(p.pubowner, 'USAGE'), false),
	COALESCE(to_jsonb(p)->>'pubgencols' = 's', p.oid IS NULL AND major >= 18), major,
	has_database_privilege(current_database(), 'CREATE'), current_user::text, current_database()::text
FROM (SELECT current_setting('server_version_num')::int / 10000) server(major)
LEFT JOIN pg_catalog.pg_publication p ON p.pubname::text = $1::text`
	found, err := pg.Collect[publicationState](ctx, conn, query, name)
	if err != nil {
		return publicationState{}, err
	}
	return found[0], nil
}

func (p publicationState) exists() bool { return p.OID != 0 }

func (p publicationState) quoted() string { return QuoteVisibly(p.Name) }

// createSQL makes the publication empty, and marks it with a comment.
func (p publicationState) createSQL(mark string) string {
	options := "publish_via_partition_root = true"
	if p.SendsGenerated {
		options += ", publish_generated_columns = stored"
	}
	return "CREATE PUBLICATION " + p.quoted() + " WITH (" + options + "); COMMENT ON PUBLICATION " + p.quoted() + " IS " + sqldb.Postgres.Literal(mark) + ";"
}
