package apply

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"cdc/codec"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const (
	insufficientPrivilege = "42501"
	foreignKeyViolation   = "23503"
)

// postgres queues prepared statements, and sends them in one round trip.
type postgres struct {
	conn     *sql.Conn
	user     string
	prepared map[string]string // from a statement to its name

	queue  *pgconn.Batch
	queued []*change // for each statement in the queue, the change that wants its count of rows, or nil
	args   [][]byte  // of the statement being spelt
	buffer []byte
}

func openPostgres(ctx context.Context, conn *sql.Conn) (*postgres, traits, error) {
	p := &postgres{conn: conn, prepared: map[string]string{}, queue: &pgconn.Batch{}}
	facts := traits{
		begin: "BEGIN", end: "COMMIT", forUpdate: " FOR UPDATE", unlessPresent: " ON CONFLICT DO NOTHING",
		progressColumns: "target text PRIMARY KEY, applied text NOT NULL",
	}
	// A plan is kept, so one made for a table that was still small must not scan it.
	// The time-out frees the locks of a process that the network has cut off.
	_, err := conn.ExecContext(ctx, `SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
		SET row_security = off; SET idle_in_transaction_session_timeout = '5min';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
	if err != nil {
		return nil, facts, err
	}
	// The source has checked its foreign keys and run its triggers. PostgreSQL's own subscriptions take the same role.
	_, err = conn.ExecContext(ctx, "SET session_replication_role = replica")
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == insufficientPrivilege {
		facts.begin = "BEGIN; SET CONSTRAINTS ALL DEFERRED"
	} else if err != nil {
		return nil, facts, err
	}
	err = conn.QueryRowContext(ctx, "SELECT COALESCE(current_schema(), ''), current_user, current_setting('session_replication_role') <> 'replica'").
		Scan(&facts.defaultSchema, &p.user, &facts.checksKeys)
	return p, facts, err
}

func (p *postgres) inspect(ctx context.Context, t *table) error {
	var partitioned bool
	var frail string
	err := p.conn.QueryRowContext(ctx, `SELECT relkind = 'p', COALESCE((SELECT min(part.oid::regclass::text) FROM pg_catalog.pg_class part
			WHERE part.oid = ANY (ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_tree(whole.oid)) || whole.oid)
			AND (part.relpersistence <> 'p' OR part.relkind = 'f')), '')
		FROM pg_catalog.pg_class whole WHERE oid = $1::text::regclass`, t.quoted).Scan(&partitioned, &frail)
	switch {
	case err != nil:
		return err
	case frail != "":
		return fault.New(fault.Usage, "%s is unlogged or foreign, so a crash could lose rows that were acknowledged", frail).Hint("ALTER TABLE %s SET LOGGED", frail)
	case !partitioned:
		t.alone = "ONLY " + t.quoted
	}
	if err := p.inspectIndexes(ctx, t); err != nil {
		return err
	}
	return p.inspectColumns(ctx, t)
}

// inspectIndexes finds the deferrable ones. They serve no upsert, and under the replica role they let COPY repeat a key.
func (p *postgres) inspectIndexes(ctx context.Context, t *table) error {
	rows, err := p.conn.QueryContext(ctx, `SELECT relname FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
		WHERE indrelid = $1::text::regclass AND NOT indimmediate`, t.quoted)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for t.deferrable = nil; rows.Next(); {
		var index string
		if err := rows.Scan(&index); err != nil {
			return err
		}
		t.deferrable = append(t.deferrable, index)
	}
	return rows.Err()
}

func (p *postgres) inspectColumns(ctx context.Context, t *table) error {
	// The limits may stand on the column, on a domain, or on a domain that an array's elements have.
	rows, err := p.conn.QueryContext(ctx, `WITH RECURSIVE step(name, fixed, type, typmod, brackets, depth) AS (
			SELECT attname, attidentity = 'a', atttypid, atttypmod, '', 0 FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
			UNION ALL
			SELECT name, fixed, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(typmod, typtypmod), CASE typtype WHEN 'd' THEN brackets ELSE '[]' END, depth + 1
			FROM step JOIN pg_catalog.pg_type t ON t.oid = type
			WHERE brackets = '' AND (typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc)
				OR typtype = 'd' AND typcategory <> 'A')
		SELECT DISTINCT ON (name) name, fixed, pg_catalog.format_type(type, -1) || brackets, pg_catalog.format_type(type, typmod) || brackets
		FROM step ORDER BY name, depth DESC`, t.quoted)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var name, cast, limited string
		var fixed bool
		if err := rows.Scan(&name, &fixed, &cast, &limited); err != nil {
			return err
		}
		if c := t.column(name); c != nil {
			c.fixed, c.cast = fixed, cast
			if c.setLimits(limited); c.declared == cast {
				c.plainType = t.catalog.Column(name).TypeID
			}
		}
	}
	return rows.Err()
}

func (p *postgres) columnType(ctx context.Context, source codec.Source, typeID uint32, _ int) (string, error) {
	switch {
	case typeID >= firstCustomType, source.Type == sqldb.SQLite.SourceType() && !sqliteChecks(typeID):
		return "text", nil
	case typeID == pgtype.TimeOID && source.Type == sqldb.MySQL.SourceType():
		return "interval", nil // it runs to 838 hours either way
	}
	// The reg* types name objects that only the source has.
	var name string
	err := p.conn.QueryRowContext(ctx, `SELECT COALESCE((SELECT pg_catalog.format_type(oid, -1) FROM pg_catalog.pg_type
		WHERE oid = $1 AND typtype <> 'p' AND typname !~ '^_?(reg|pg_|aclitem)'), 'text')`, typeID).Scan(&name)
	return name, err
}

func (p *postgres) withConn(use func(*pgconn.PgConn) error) error {
	return p.explain(p.conn.Raw(func(raw any) error {
		conn, ok := raw.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf("the driver's connection is a %T", raw)
		}
		return use(conn.Conn().PgConn())
	}))
}

// enqueue adds a statement with the arguments that spelling it has gathered.
func (p *postgres) enqueue(ctx context.Context, statement string, format int16, counted *change) error {
	name, known := p.prepared[statement]
	if !known {
		name = "apply_" + strconv.Itoa(len(p.prepared))
		if err := p.withConn(func(conn *pgconn.PgConn) error {
			_, err := conn.Prepare(ctx, name, statement, nil)
			return err
		}); err != nil {
			return err
		}
		p.prepared[statement] = name
	}
	p.queue.ExecPrepared(name, p.args, []int16{format}, nil)
	p.queued, p.args = append(p.queued, counted), p.args[:0]
	return nil
}

func (p *postgres) flush(ctx context.Context) error {
	if len(p.queued) == 0 {
		return nil
	}
	queue, queued := p.queue, p.queued
	p.queue, p.queued = &pgconn.Batch{}, nil
	return p.withConn(func(conn *pgconn.PgConn) error {
		results := conn.ExecBatch(ctx, queue)
		for i := 0; results.NextResult(); i++ {
			if tag, _ := results.ResultReader().Close(); queued[i] != nil {
				queued[i].found(tag.RowsAffected())
			}
		}
		return results.Close()
	})
}

// withDetail adds PostgreSQL's detail, which names the values at fault.
func withDetail(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Detail != "" {
		return fmt.Errorf("%w: %.300s", err, strings.TrimSuffix(server.Detail, "."))
	}
	return err
}

func (p *postgres) explain(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == foreignKeyViolation {
		return fault.New(fault.Destination, "%w", withDetail(err)).
			Hint("rows of a copy come table by table; to leave foreign keys to the source: ALTER ROLE %s SET session_replication_role = replica", sqldb.Postgres.Quote(p.user))
	}
	return withDetail(err)
}
