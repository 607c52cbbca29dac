package postgres

import (
	"context"
	"fmt"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/sqldb"
)

// SchemasWithQuery lists the schemas that have a table of the name $1 which the user may write.
const SchemasWithQuery = `SELECT nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
	WHERE relname = $1 AND relkind = 'r' AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'UPDATE')`

// LastValue reads a sequence of the source. It returns zero for one that is unused, gone, or closed to the user.
func LastValue(ctx context.Context, source *sqldb.DB, quoted string) (value int64, err error) {
	err = source.QueryRowContext(ctx, `SELECT COALESCE((SELECT CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN pg_catalog.pg_sequence_last_value(seqrelid) END
		FROM pg_catalog.pg_sequence WHERE seqrelid = pg_catalog.to_regclass($1::text)), 0)`, quoted).Scan(&value)
	return value, err
}

// FollowSequence leaves alone a column that has a default of another kind.
func (p *Engine) FollowSequence(ctx context.Context, t *engine.Table, c *engine.Column, floor int64, mayCreate bool) error {
	if c.Kind != engine.ExactKind || c.Array || c.Scale != 0 {
		return nil
	}
	// A default may name a sequence that the column does not own.
	var sequence string
	err := p.conn.QueryRowContext(ctx, `SELECT COALESCE(pg_catalog.pg_get_serial_sequence($1, $2), (
			SELECT min(s.oid::regclass::text) FROM pg_catalog.pg_attribute a
			JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
			JOIN pg_catalog.pg_depend n ON n.classid = 'pg_catalog.pg_attrdef'::regclass AND n.objid = d.oid AND n.refclassid = 'pg_catalog.pg_class'::regclass
			JOIN pg_catalog.pg_class s ON s.oid = n.refobjid AND s.relkind = 'S'
			WHERE a.attrelid = $1::text::regclass AND a.attname = $2), '')`, t.Quoted, c.Name).Scan(&sequence)
	if err != nil {
		return err
	}
	described := t.Catalog.Column(c.Name)
	if mayCreate && !described.Serial && described.Default == "" {
		if sequence == "" {
			if sequence, err = p.createSequence(ctx, t, c); err != nil {
				return err
			}
		}
		if err := p.Exec(ctx, "ALTER TABLE "+t.Quoted+" ALTER "+c.Quoted+" SET DEFAULT nextval("+literal(sequence)+")"); err != nil {
			return err
		}
		described.Serial = true
	}
	if sequence == "" {
		return nil
	}
	// A sequence only moves forward, since several tables may share it.
	return p.Exec(ctx, fmt.Sprintf(`SELECT pg_catalog.setval(seqrelid, highest) FROM pg_catalog.pg_sequence, (SELECT greatest(max(%s)::bigint, %d) highest FROM %s) found
		WHERE seqrelid = %s::regclass AND seqincrement > 0 AND highest BETWEEN greatest(seqstart, pg_catalog.pg_sequence_last_value(seqrelid)) AND seqmax`,
		c.Quoted, floor, t.Quoted, literal(sequence)))
}

// createSequence gives it the name that a serial column's would have, if that is free.
func (p *Engine) createSequence(ctx context.Context, t *engine.Table, c *engine.Column) (string, error) {
	name := t.Name.Name + "_" + c.Name + "_seq"
	var taken bool
	err := p.conn.QueryRowContext(ctx, "SELECT pg_catalog.to_regclass($1::text) IS NOT NULL", quote(t.Name.Schema, name)).Scan(&taken)
	if err == nil && (taken || len(name) > maxNameBytes) {
		name, err = p.uniqueName(ctx, "cdc_seq_")
	}
	if err != nil {
		return "", err
	}
	sequence := quote(t.Name.Schema, name)
	return sequence, p.Exec(ctx, "CREATE SEQUENCE "+sequence+" OWNED BY "+t.Quoted+"."+c.Quoted)
}
