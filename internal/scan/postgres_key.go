package scan

import (
	"fmt"
	"strings"

	"github.com/goccy/go-json"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// firstUserOID is the lowest OID of a type that is not built in.
const firstUserOID = 16384

// PostgresKey writes the SQL that orders and compares a key as its unique index does.
//
// ORDER BY finds a type's order wherever it lies, but > is looked up on the search path. For an extension's type in another
// schema it does not exist, or it is that of text, and paging would then step over rows.
type PostgresKey struct{ order Order }

// PostgresKeyQuery returns a simple query with one value, for ParsePostgresKey. A replication connection can run it.
//
// It takes each column's operator class from the unique index on exactly these columns, and else from the column's type.
func PostgresKeyQuery(schema, table string, columns []string) string {
	literal := sqldb.Postgres.Literal
	names := make([]string, len(columns))
	for i, name := range columns {
		names[i] = literal(name)
	}
	return fmt.Sprintf(`WITH RECURSIVE part AS (
		SELECT k.position, a.attrelid, a.attnum, a.atttypid, a.attcollation
		FROM unnest(ARRAY[%s]::name[]) WITH ORDINALITY k(name, position)
		JOIN pg_catalog.pg_attribute a ON a.attname = k.name AND NOT a.attisdropped
		JOIN pg_catalog.pg_class c ON c.oid = a.attrelid AND c.relname = %s
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace AND n.nspname = %s
	), behind(position, type) AS (
		SELECT position, atttypid FROM part
		UNION ALL
		SELECT b.position, t.typbasetype FROM behind b JOIN pg_catalog.pg_type t ON t.oid = b.type AND t.typtype = 'd'
	), key_index AS (
		SELECT i.indkey, i.indclass, i.indcollation FROM pg_catalog.pg_index i
		WHERE i.indrelid = (SELECT attrelid FROM part LIMIT 1) AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indnkeyatts = %d
			AND (i.indkey::int2[])[0:i.indnkeyatts - 1] @> ARRAY(SELECT attnum FROM part)
			AND (SELECT relam FROM pg_catalog.pg_class WHERE oid = i.indexrelid) = 403
		ORDER BY i.indisprimary DESC, i.indisreplident DESC, i.indexrelid LIMIT 1
	)
	SELECT COALESCE(json_agg(json_build_object(
		'Base', CASE WHEN t.oid >= %d AND t.typcategory <> 'A' THEN pg_catalog.format_type(t.oid, NULL) END,
		'IsDomain', t.oid <> p.atttypid,
		'Class', CASE WHEN NOT class.opcdefault OR class.oid <> own.oid THEN class.opcname END,
		'Collation', (SELECT quote_ident(n.nspname) || '.' || quote_ident(l.collname) FROM pg_catalog.pg_collation l
			JOIN pg_catalog.pg_namespace n ON n.oid = l.collnamespace WHERE l.oid = indexed.collid AND l.oid <> p.attcollation),
		'Operators', (SELECT json_agg(json_build_object('Name', o.oprname, 'Schema', n.nspname,
				'InReach', n.nspname = ANY (pg_catalog.current_schemas(true)), 'Usable', pg_catalog.has_schema_privilege(n.oid, 'USAGE')) ORDER BY m.amopstrategy)
			FROM pg_catalog.pg_amop m JOIN pg_catalog.pg_operator o ON o.oid = m.amopopr JOIN pg_catalog.pg_namespace n ON n.oid = o.oprnamespace
			WHERE m.amopfamily = class.opcfamily AND m.amoplefttype = class.opcintype AND m.amoprighttype = class.opcintype),
		'User', current_user) ORDER BY p.position), '[]')::text
	FROM part p JOIN behind b USING (position) JOIN pg_catalog.pg_type t ON t.oid = b.type AND t.typtype <> 'd'
	LEFT JOIN LATERAL (SELECT i.indclass[n] AS classid, i.indcollation[n] AS collid FROM key_index i, generate_series(0, %[4]d - 1) n WHERE i.indkey[n] = p.attnum) indexed ON true
	LEFT JOIN pg_catalog.pg_opclass own ON own.opcmethod = 403 AND own.opcdefault AND own.opcintype = t.oid
	LEFT JOIN pg_catalog.pg_opclass class ON class.oid = COALESCE(indexed.classid, own.oid)`, // 403 is btree
		strings.Join(names, ", "), literal(table), literal(schema), len(columns), firstUserOID)
}

// keyColumn is the catalog's answer for one column.
type keyColumn struct {
	Base      string // the type behind any domains, if it is not built in
	IsDomain  bool
	Class     string // the index's operator class, if it is not the type's own
	Collation string // the index's, if it is not the column's
	Operators []struct {
		Name, Schema    string
		InReach, Usable bool
	} // <, <=, =, >= and >; none if the type borrows them from a built-in one
	User string
}

// ParsePostgresKey reads the answer to PostgresKeyQuery.
func ParsePostgresKey(columns []string, answer string) (*PostgresKey, error) {
	var found []keyColumn
	if err := json.Unmarshal([]byte(answer), &found); err != nil {
		return nil, fmt.Errorf("reading the order of a key: %w", err)
	}
	if len(found) != len(columns) {
		return nil, fault.Transient("a table was altered or dropped while its key (%s) was looked up", strings.Join(columns, ", "))
	}
	key := &PostgresKey{}
	for i, column := range found {
		term, err := column.term(columns[i])
		if err != nil {
			return nil, err
		}
		key.order = append(key.order, term)
	}
	return key, nil
}

func (c keyColumn) term(name string) (Term, error) {
	quote := sqldb.Postgres.Quote
	o := usualOperators(quote(name))
	o.explicit = c.Class != ""
	// The server cannot infer a composite type for a value, and finds no operator for a domain over an enum.
	if c.Base != "" {
		o.cast = "::" + c.Base
	}
	if c.IsDomain {
		o.operand += o.cast
	}
	if c.Collation != "" {
		o.operand += " COLLATE " + c.Collation
	}
	byStrategy := []*string{&o.less, &o.atMost, &o.equal, &o.atLeast, &o.greater}
	for i, operator := range c.Operators[:min(len(c.Operators), len(byStrategy))] {
		switch {
		case !operator.Usable:
			return Term{}, fault.New(fault.Usage, "user %s may not use schema %s, which has the operators of key column %s", c.User, operator.Schema, name).
				Hint("GRANT USAGE ON SCHEMA %s TO %s;", quote(operator.Schema), quote(c.User))
		case operator.InReach && !o.explicit:
			*byStrategy[i] = operator.Name
		default:
			*byStrategy[i] = "OPERATOR(" + quote(operator.Schema) + "." + operator.Name + ")"
		}
	}
	return Term{Name: quote(name), Sorting: c.Class + c.Collation, operators: o}, nil
}

// Sorting is empty if every column sorts as its type usually does. A key that was stored under another Sorting is no place to resume at.
func (k *PostgresKey) Sorting() string {
	var all string
	for _, term := range k.order {
		if term.Sorting != "" {
			all += term.Name + term.Sorting
		}
	}
	return all
}

// OrderBy returns what follows ORDER BY.
func (k *PostgresKey) OrderBy(descending bool) string { return orderBy(k.order, descending) }

// After returns the condition for the rows after a key, which is given as its columns' texts.
func (k *PostgresKey) After(key [][]byte) string { return k.after(withLiterals(), key) }

func (k *PostgresKey) after(where *conditions, key [][]byte) string {
	if !sharesOperators(k.order) { // an index is of no use to the comparison that is spelt out
		where.add(where.test(k.order[0], k.order[0].operators.atLeast, key[0]))
	}
	where.compare(k.order, after, key)
	return where.String()
}

// Through returns the condition for the rows up to a key, and its own.
func (k *PostgresKey) Through(key [][]byte) string {
	where := withLiterals()
	where.compare(k.order, through, key)
	return where.String()
}

// Between returns the condition for the rows after one key, which may be nil, and up to another.
func (k *PostgresKey) Between(after, through [][]byte) string {
	if after == nil {
		return k.Through(through)
	}
	return k.After(after) + " AND " + k.Through(through)
}

// Bounds returns a query for the key of every nth row between two keys, in order, and for so many at most. from names the table.
func (k *PostgresKey) Bounds(from string, afterKey, throughKey [][]byte, nth, count int) string {
	var names, aliases []string
	var previous [][]byte
	for i, term := range k.order {
		names, aliases = append(names, term.Name), append(aliases, fmt.Sprintf("k%d", i))
		previous = append(previous, []byte("bound."+aliases[i]))
	}
	pick := func(condition string) string {
		return fmt.Sprintf("(SELECT %s FROM %s AS keyed WHERE %s ORDER BY %s OFFSET %d LIMIT 1) AS picked", strings.Join(names, ", "), from, condition, k.OrderBy(false), nth-1)
	}
	beyond := k.after(&conditions{comparesRows: true, bind: func(_ Term, column []byte) string { return string(column) }}, previous)
	return fmt.Sprintf(`WITH RECURSIVE bound(n, %[1]s) AS (SELECT 1, picked.* FROM %[2]s
		UNION ALL SELECT bound.n + 1, picked.* FROM bound, LATERAL %[3]s WHERE bound.n < %[4]d) SELECT %[1]s FROM bound ORDER BY n`,
		strings.Join(aliases, ", "), pick(k.Between(afterKey, throughKey)), pick(beyond+" AND "+k.Through(throughKey)), count)
}

// In returns the condition for the rows with these keys, of which there must be one.
func (k *PostgresKey) In(keys [][][]byte) string {
	alternatives := make([]string, len(keys))
	for i, key := range keys {
		where := withLiterals()
		where.equal(k.order, key)
		alternatives[i] = where.String()
	}
	return "(" + strings.Join(alternatives, " OR ") + ")"
}

func withLiterals() *conditions {
	return &conditions{comparesRows: true, bind: func(_ Term, value []byte) string { return sqldb.Postgres.Literal(string(value)) }}
}
