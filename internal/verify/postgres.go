package verify

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"cdc/internal/catalog"
	"cdc/internal/fault"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

type postgres struct{}

// postgresSettings make a policy fail a statement, where it would hide rows. They also keep each statement
// to one of the server's processes, and its buckets in a hash table in memory.
const postgresSettings = `SET row_security = off; SET max_parallel_workers_per_gather = 0; SET work_mem = '16MB'`

func (postgres) start(ctx context.Context, session *scan.Session) (_ hasher, err error) {
	var hashes postgresHasher
	if err := session.Exec(ctx, postgresSettings); err != nil {
		return nil, err
	}
	if hashes.money, err = session.DB.MoneyScale(ctx); err != nil {
		return nil, err
	}
	err = session.QueryRow(ctx, "SHOW server_encoding", &hashes.encoding)
	return hashes, err
}

// regclass is SQL for a table's OID.
func regclass(table *sqldb.Table) string {
	return sqldb.Postgres.Literal(sqldb.Postgres.Quote(table.Schema, table.Name)) + "::pg_catalog.regclass"
}

func (postgres) describe(ctx context.Context, session *scan.Session, table *sqldb.Table) (columns []schema.Column, err error) {
	var oid uint32
	if err := session.QueryRow(ctx, "SELECT "+regclass(table)+"::int8", &oid); err != nil {
		return nil, err
	}
	err = session.Raw(ctx, func(ctx context.Context, conn driver.Conn) error {
		look, err := new(catalog.Watch).Look(ctx, conn.(*stdlib.Conn).Conn(), []uint32{oid})
		if found := look.Tables[oid]; found != nil {
			columns = found.Description.Columns
		}
		return err
	})
	return columns, err
}

func (postgres) hidesColumns(context.Context, *scan.Session, *sqldb.Table) (bool, error) {
	return false, nil
}

func (postgres) hasHeirs(ctx context.Context, session *scan.Session, table *sqldb.Table) (has bool, err error) {
	err = session.QueryRow(ctx, "SELECT relkind = 'r' AND relhassubclass FROM pg_catalog.pg_class WHERE oid = "+regclass(table), &has)
	return has, err
}

// rowsInBlock is a guess, which only sizes parts.
const rowsInBlock = 64

// splitByPlace cuts by blocks, in every partition at once. An update may move a row from one part to another,
// so that it is read twice or not at all; like any row that is written meanwhile, it then becomes a suspect.
func (postgres) splitByPlace(ctx context.Context, session *scan.Session, table *scan.Table) (splitter, error) {
	var blocks, start int
	err := session.QueryRow(ctx, `SELECT CASE WHEN relkind IN ('r', 'p', 'm') AND pg_catalog.has_table_privilege(oid, 'SELECT')
			THEN GREATEST(pg_catalog.pg_relation_size(oid), (SELECT max(pg_catalog.pg_relation_size(relid)) FROM pg_catalog.pg_partition_tree(oid)))
				/ current_setting('block_size')::int ELSE 0 END
		FROM pg_catalog.pg_class WHERE oid = `+regclass(table.Described), &blocks)
	if err != nil || blocks == 0 {
		return inOnePart, err
	}
	return func(_ context.Context, rows int) (scan.Part, bool, error) {
		part := scan.Part{Condition: fmt.Sprintf("ctid >= '(%d,0)'", start)}
		start += max(rows/rowsInBlock, 1)
		if start >= blocks {
			return part, true, nil
		}
		return part.Where(fmt.Sprintf("ctid < '(%d,0)'", start)), false, nil
	}, nil
}

func (postgres) refusesValue(err error) bool {
	server, answered := errors.AsType[*pgconn.PgError](err)
	// A data exception; or the syntax error of a type such as ltree.
	return answered && (strings.HasPrefix(server.Code, "22") || server.Code == "42601" && server.Position == 0)
}

func (postgres) explain(err error) error {
	if server, answered := errors.AsType[*pgconn.PgError](err); answered && server.Code == "42501" && server.Routine == "check_enable_rls" {
		return fault.New(fault.Usage, "row-level security may hide rows from this user: %w", server).
			Hint("connect as a user who sees every row, or: ALTER ROLE name BYPASSRLS")
	}
	return err
}

func (postgres) followsFailover() bool { return false }

// postgresHasher hashes a row's text. The types' own hash functions are faster, but take 1.0 for 1.00, and a null for some values.
type postgresHasher struct {
	encoding string           // the hash is of the database's bytes, and those of Ã© in LATIN1 are those of é in UTF-8
	money    sqldb.MoneyScale // the session prints a count of coins
}

// firstUserOID is the lowest OID of a type that is not built in, and so has another OID in another database.
const firstUserOID = 16384

func (postgresHasher) spellsAlike(source, copied *sqldb.Column) bool {
	return source.BaseID == copied.BaseID || source.BaseID >= firstUserOID || haveOneSpelling(source, copied)
}

func (postgresHasher) rowHash(columns []*sqldb.Column, seed, _ uint32) string {
	return fmt.Sprintf(`pg_catalog.hashtextextended(%s, %d)`, postgresText(columns), seed)
}

func (postgresHasher) bucket(columns []*sqldb.Column, buckets int) string {
	if len(columns) == 1 && columns[0].IsInteger() && !columns[0].Array {
		return fmt.Sprintf("(COALESCE(pg_catalog.hashint8(%s), 0) & %d)", sqldb.Postgres.Quote(columns[0].Name), buckets-1)
	}
	return fmt.Sprintf("(pg_catalog.hashtext(%s) & %d)", postgresText(columns), buckets-1)
}

// postgresText is the columns as one text, which is never null and tells a null from an empty string.
func postgresText(columns []*sqldb.Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = sqldb.Postgres.Quote(column.Name)
	}
	return "ROW(" + strings.Join(names, ", ") + `)::text COLLATE "C"`
}

// sums hides the rows' origin behind OFFSET 0. The planner would take buckets of a key for as many as the rows, and sort them.
func (postgresHasher) sums(rows string) string {
	return fmt.Sprintf(`SELECT COALESCE(sum(n), 0), count(*), encode(string_agg(int2send(bucket::int2) || int8send((total %% %d)::int8), ''), 'base64')
		FROM (SELECT bucket, count(*) AS n, sum(hash) AS total FROM (%s OFFSET 0) hashed GROUP BY bucket) summed`, sumModulus, rows)
}
