package postgres

import (
	"context"
	"regexp"
	"strings"

	"github.com/goccy/go-json"

	"cdc/codec"
	"cdc/internal/apply/internal/engine"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

const maxNameBytes = 63

func (p *Engine) DefaultSchema(ctx context.Context) (name string, err error) {
	err = p.conn.QueryRowContext(ctx, "SELECT COALESCE(current_schema(), '')").Scan(&name)
	return name, err
}

func (p *Engine) Naming() engine.Naming {
	return engine.Naming{KeepsSchemas: true, MaxBytes: maxNameBytes}
}

func (p *Engine) IsSource(self codec.Source, target schema.Name, source *destination.Table) bool {
	return source.Source == self && target == schema.Name{Schema: source.Schema, Name: source.Name}
}

func (p *Engine) Inspect(ctx context.Context, t *engine.Table) error {
	var partitioned bool
	var frail, deferrable string
	// A deferrable index serves no upsert, and under the replica role it lets COPY repeat a key.
	err := p.conn.QueryRowContext(ctx, `SELECT relkind = 'p', COALESCE((SELECT min(part.oid::regclass::text) FROM pg_catalog.pg_class part
			WHERE part.oid = ANY (ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_tree(whole.oid)) || whole.oid)
			AND (part.relpersistence <> 'p' OR part.relkind = 'f')), ''),
			(SELECT COALESCE(json_agg(i.relname), '[]')::text FROM pg_catalog.pg_index JOIN pg_catalog.pg_class i ON i.oid = indexrelid WHERE indrelid = whole.oid AND NOT indimmediate)
		FROM pg_catalog.pg_class whole WHERE oid = $1::text::regclass`, t.Quoted).Scan(&partitioned, &frail, &deferrable)
	switch {
	case err != nil:
		return err
	case frail != "":
		return fault.New(fault.Usage, "%s is unlogged or foreign, so a crash could lose rows that were acknowledged", frail).Hint("ALTER TABLE %s SET LOGGED", frail)
	case !partitioned:
		t.Alone = "ONLY " + t.Quoted
	}
	if err := json.Unmarshal([]byte(deferrable), &t.Deferrable); err != nil {
		return err
	}
	return p.inspectColumns(ctx, t)
}

// columnsQuery follows each column's type to its base, since the limits may stand on the column, on a domain,
// or on a domain that an array's elements have. An extension's type has its operator in a schema that may be off the search path.
const columnsQuery = `WITH RECURSIVE step(name, fixed, type, typmod, brackets, depth) AS (
		SELECT attname, attidentity = 'a', atttypid, atttypmod, '', 0 FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT name, fixed, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(typmod, typtypmod), CASE typtype WHEN 'd' THEN brackets ELSE '[]' END, depth + 1
		FROM step JOIN pg_catalog.pg_type t ON t.oid = type
		WHERE brackets = '' AND (typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc)
			OR typtype = 'd' AND typcategory <> 'A')
	SELECT name, fixed, pg_catalog.format_type(type, -1), pg_catalog.format_type(type, typmod), brackets,
		CASE WHEN type > 10000 AND (SELECT typtype FROM pg_catalog.pg_type WHERE oid = type) = 'e'
			THEN (SELECT COALESCE(json_object_agg(enumlabel, true), '{}')::text FROM pg_catalog.pg_enum WHERE enumtypid = type) ELSE 'null' END,
		COALESCE((SELECT min(oprnamespace::regnamespace::text) FROM pg_catalog.pg_operator WHERE type > 10000 AND brackets = '' AND oprname = '=' AND oprleft = type AND oprright = type), '')
	FROM (SELECT DISTINCT ON (name) * FROM step ORDER BY name, depth DESC) base`

func (p *Engine) inspectColumns(ctx context.Context, t *engine.Table) error {
	for _, described := range t.Catalog.Columns {
		c := engine.NewColumn(sqldb.Postgres, &p.rules, described.Name, described.Type)
		c.Generated, c.Holds = described.Generated, described.BaseID
		c.IsNamedType = described.TypeID >= engine.FirstCustomType
		c.Outdated = setAsideName.MatchString(c.Declared)
		t.Columns = append(t.Columns, c)
	}
	var name, base, limited, brackets, labels, operatorSchema string
	var fixed bool
	return p.db.Each(ctx, columnsQuery, []any{t.Quoted}, []any{&name, &fixed, &base, &limited, &brackets, &labels, &operatorSchema}, func() {
		c := t.Column(name)
		if c == nil {
			return
		}
		c.Fixed, c.Cast = fixed, base+brackets
		setLimits(c, limited+brackets)
		if limited != base {
			c.Holds = 0
		}
		if operatorSchema != "" {
			c.Equals = "OPERATOR(" + operatorSchema + ".=)"
		}
		_ = json.Unmarshal([]byte(labels), &c.Labels) // the server's own JSON
		if c.Labels != nil {
			c.Enum = base
		}
		// No operator compares a domain over an enum, or over an array of domains, with its base type.
		if c.Declared != limited+brackets {
			c.Compared = "::" + c.Cast
		}
	})
}

var kinds = map[string]engine.Kind{
	"boolean": engine.BooleanKind, "smallint": engine.ExactKind, "integer": engine.ExactKind, "bigint": engine.ExactKind, "numeric": engine.ExactKind,
	"money": engine.MoneyKind, "real": engine.Float32Kind, "double": engine.Float64Kind,
	"date": engine.DateKind, "time": engine.TimeKind, "timestamp": engine.TimestampKind, "interval": engine.IntervalKind,
	"character": engine.TextKind, "text": engine.TextKind, "name": engine.TextKind, `"char"`: engine.TextKind,
	"bytea": engine.BytesKind, "bit": engine.BitStringKind, `"bit"`: engine.BitStringKind, "jsonb": engine.JSONKind,
}

// textBytes are the limits that a type's name implies, and that the server cuts to without an error.
var textBytes = map[string]int{"name": maxNameBytes, `"char"`: 1}

var finestField = regexp.MustCompile(`(year|month|day|hour|minute)$`)

func setLimits(c *engine.Column, declared string) {
	const microseconds = 6
	declared, c.Array = strings.CutSuffix(declared, "[]")
	word := c.SetLimits(declared, kinds, microseconds)
	c.Numeric = true
	c.Zoned = strings.Contains(declared, "with time zone")
	switch {
	case textBytes[word] > 0:
		c.Length, c.InBytes = textBytes[word], true
	case c.Kind == engine.MoneyKind:
		c.Scale = int(c.Rules.Money)
	case c.Kind == engine.IntervalKind:
		c.Finest = finestField.FindString(declared)
	}
}
