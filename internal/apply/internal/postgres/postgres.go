// Package postgres writes a copy to PostgreSQL.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const (
	insufficientPrivilege = "42501"
	foreignKeyViolation   = "23503"
)

var (
	quote   = sqldb.Postgres.Quote
	literal = sqldb.Postgres.Literal
)

// Engine queues prepared statements, and sends them in one round trip.
type Engine struct {
	db    *sqldb.DB
	conn  *sql.Conn
	rules engine.Rules
	user  string

	typeNames map[uint32]string // of built-in types
	builtIn   map[string]bool   // whether the server has a type

	prepared   map[string]string // from a statement to its name
	statements int               // how many were ever prepared

	queue  *pgconn.Batch
	queued []*engine.Change // for each statement in the queue, the change that wants its count of rows, or nil
	args   [][]byte         // of the statement being spelt
	buffer []byte
}

// New returns the engine for a connection. db must read the catalog on that connection.
func New(db *sqldb.DB, conn *sql.Conn) (engine.Engine, error) {
	p := &Engine{db: db, conn: conn, prepared: map[string]string{}, queue: &pgconn.Batch{}}
	p.typeNames, p.builtIn = map[uint32]string{}, map[string]bool{}
	p.rules = engine.Rules{NoZeroByte: true, NoZeroDate: true, BytesAsHex: true, CutsToBytes: true, TakesEvents: true}
	return p, p.withConn(func(conn *pgconn.PgConn) error {
		p.rules.Money = sqldb.MoneyScaleOf(conn)
		return nil
	})
}

func (p *Engine) Begin(ctx context.Context) (engine.Traits, error) {
	traits := engine.Traits{
		Begin: "BEGIN", Commit: "COMMIT", ForUpdate: " FOR UPDATE", UnlessPresent: " ON CONFLICT DO NOTHING",
		ProgressColumns: "target text PRIMARY KEY, applied text NOT NULL", Overriding: " OVERRIDING SYSTEM VALUE", KeyAfterRows: true, HasSequences: true,
	}
	// A plan is kept, so one made for a table that was still small must not scan it.
	// The time-out frees the locks of a process that the network has cut off.
	err := p.Exec(ctx, `SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
		SET row_security = off; SET idle_in_transaction_session_timeout = '5min';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
	if err != nil {
		return traits, err
	}
	// The source has checked its foreign keys and run its triggers. PostgreSQL's own subscriptions take the same role.
	err = p.Exec(ctx, "SET session_replication_role = replica")
	if hasCode(err, insufficientPrivilege) {
		traits.Begin = "BEGIN; SET CONSTRAINTS ALL DEFERRED"
	} else if err != nil {
		return traits, err
	}
	err = p.conn.QueryRowContext(ctx, "SELECT current_user, current_setting('session_replication_role') <> 'replica'").Scan(&p.user, &traits.ChecksForeignKeys)
	return traits, err
}

func (p *Engine) Close() {}

// hasCode reports whether the server gave an error whose SQLSTATE starts with prefix.
func hasCode(err error, prefix string) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(server.Code, prefix)
}

func (p *Engine) withConn(use func(*pgconn.PgConn) error) error {
	return p.explain(p.conn.Raw(func(raw any) error {
		conn, ok := raw.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf("the driver's connection is a %T", raw)
		}
		return use(conn.Conn().PgConn())
	}))
}

func (p *Engine) Exec(ctx context.Context, statements string) error {
	return p.withConn(func(conn *pgconn.PgConn) error { return conn.Exec(ctx, statements).Close() })
}

// enqueue adds a statement with the arguments that spelling it has gathered.
func (p *Engine) enqueue(ctx context.Context, statement string, format int16, counted *engine.Change) error {
	name, known := p.prepared[statement]
	if !known {
		p.statements++
		name = "apply_" + strconv.Itoa(p.statements)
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

// forgetPrepared is for when a type's name comes to mean another type: a prepared statement keeps the one that it first found.
func (p *Engine) forgetPrepared(ctx context.Context) error {
	var statements strings.Builder
	for _, name := range p.prepared {
		statements.WriteString("DEALLOCATE " + name + ";")
	}
	clear(p.prepared)
	return p.Exec(ctx, statements.String())
}

func (p *Engine) Flush(ctx context.Context) error {
	if err := p.sendQueue(ctx); err != nil || len(p.prepared) < engine.MaxPrepared {
		return err
	}
	return p.forgetPrepared(ctx)
}

func (p *Engine) sendQueue(ctx context.Context) error {
	if len(p.queued) == 0 {
		return nil
	}
	queue, queued := p.queue, p.queued
	p.queue, p.queued = &pgconn.Batch{}, nil
	return p.withConn(func(conn *pgconn.PgConn) error {
		results := conn.ExecBatch(ctx, queue)
		for i := 0; results.NextResult(); i++ {
			if tag, _ := results.ResultReader().Close(); queued[i] != nil {
				queued[i].Found(tag.RowsAffected())
			}
		}
		return results.Close()
	})
}

// explain adds the server's detail, which names the values or the objects at fault.
func (p *Engine) explain(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	if server.Detail != "" {
		err = fmt.Errorf("%w: %.300s", err, strings.TrimSuffix(server.Detail, "."))
	}
	if server.Code == foreignKeyViolation {
		return fault.New(fault.Destination, "%w", err).
			Hint("rows of a copy come table by table; to leave foreign keys to the source: ALTER ROLE %s SET session_replication_role = replica", quote(p.user))
	}
	return err
}
