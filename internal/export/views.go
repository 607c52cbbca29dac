package export

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"cdc/internal/destination"
	"cdc/internal/export/internal/store"
	"cdc/internal/fault"
)

// Views prints a view for DuckDB of each table's current state. It writes nothing to the lake.
func Views(ctx context.Context, out io.Writer, options Options) error {
	lake, err := store.Open(options.To)
	if err != nil {
		return err
	}
	var stored *state
	var version string
	err = destination.Retry(ctx, options.RetryFor, func() (err error) {
		stored, version, err = readState(ctx, lake, tablesFile)
		return err
	})
	if err != nil {
		return err
	}
	if version == "" {
		return fault.New(fault.Usage, "nothing has been exported to %s", lake.Root()).Hint("give --to the place that cdc export or cdc sync writes to")
	}
	_, err = io.WriteString(out, stored.views(lake.Root()))
	return err
}

func (l layout) views(root string) string {
	tables := slices.DeleteFunc(slices.Clone(l.Tables), func(t *table) bool { return t.Displaced || len(t.shown().last().Columns) == 0 })
	// Of tables with one name, the first gets it without its schema.
	rank := func(t *table) string {
		if t.Name.Schema == "public" {
			return ""
		}
		return t.Name.Schema
	}
	slices.SortFunc(tables, func(a, b *table) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name.Name, b.Name.Name))
	})
	var sql strings.Builder
	taken := names{}
	for _, t := range tables {
		name := t.Name.Name
		if taken[strings.ToLower(name)] {
			name = t.Name.String()
		}
		v := view{generation: t.shown(), root: root, table: t, lastPart: l.LastPart}
		fmt.Fprintf(&sql, "CREATE OR REPLACE VIEW %s AS\n%s;\n", identifier(taken.claim(name)), v.query())
	}
	return sql.String()
}

// names are those in use, in lower case, since DuckDB does not tell cases apart.
type names map[string]bool

func (n names) claim(name string) string {
	name = freeName(name, func(name string) bool { return n[strings.ToLower(name)] })
	n[strings.ToLower(name)] = true
	return name
}

// view writes the query of one table. Inside it the columns are c1, c2…, and u1, u2… say that one is Unchanged, so no name of the user's meets ours.
type view struct {
	*generation
	root     string
	table    *table
	lastPart int
}

// A row's life starts where all its values are given, or where it comes from another key. It may then lack large values,
// which are in the life that the delete before it ends; roots leads from such a life back to the first one.
const keyedQuery = `lives AS (
  SELECT *, lead(_seq) OVER %[1]s IS NULL AS _last, _op = 'insert' AND lag(_op) OVER %[1]s <> 'delete' AS _crowds,
    coalesce(max(_seq) FILTER (_op = 'insert' OR _op = 'upsert' AND NOT _lacks) OVER %[1]s, min(_seq) OVER %[1]s) AS _life
  FROM changes),
moves AS (
  SELECT n._life, o._life AS _root FROM lives n JOIN lives o ON o._seq = n._seq - 1 AND o._event_id = n._event_id
  WHERE n._op = 'insert' AND n._lacks AND o._op = 'delete'),
roots AS (FROM moves ANTI JOIN moves m ON moves._root = m._life UNION ALL SELECT m._life, r._root FROM moves m JOIN roots r ON m._root = r._life)
SELECT %[2]s
FROM lives LEFT JOIN roots USING (_life) WHERE _op <> 'delete'%[3]s
GROUP BY coalesce(roots._root, lives._life) HAVING bool_or(lives._last)`

// A deferrable key lets a row come to a key before another leaves it. The delete would be taken for that of the newcomer.
const sharedKeyCheck = ` AND (
  SELECT CASE WHEN count(*) > 0 THEN error(%s) ELSE true END
  FROM lives n JOIN lives o USING (_life, _commit_time) WHERE n._crowds AND o._op = 'delete')`

// Equal rows each count. A delete of a row that the lake never had takes the count below zero, and must not cancel a later insert.
const keylessQuery = `counts AS (
  SELECT *, sum(CASE _op WHEN 'delete' THEN -1 ELSE 1 END) OVER (PARTITION BY %[1]s ORDER BY _seq) AS _count FROM changes)
SELECT %[2]s
FROM (SELECT %[1]s, unnest(range(CAST(arg_max(_count, _seq) - least(min(_count), 0) AS BIGINT))) FROM counts GROUP BY %[1]s)`

func (v view) query() string {
	var parts, all, key, latest, plain []string
	for _, p := range v.Parts {
		parts = append(parts, v.selectFrom(p))
	}
	taken := names{}
	for i, c := range v.last().Columns {
		inner, name := fmt.Sprintf("c%d", i+1), identifier(taken.claim(c.Name))
		all, plain = append(all, inner), append(plain, inner+" AS "+name)
		if c.InKey {
			key, latest = append(key, inner), append(latest, fmt.Sprintf("arg_max_null(lives.%s, lives._seq) AS %s", inner, name))
		} else {
			latest = append(latest, fmt.Sprintf("arg_max_null(lives.%s, lives._seq) FILTER (NOT lives.u%d) AS %s", inner, i+1, name))
		}
	}
	head := fmt.Sprintf("WITH RECURSIVE log AS NOT MATERIALIZED (\n%s),\nchanges AS (FROM log WHERE _op IN ('insert', 'update', 'upsert', 'delete') AND _seq > (\n  SELECT %s FROM log WHERE _op = 'truncate')),\n",
		strings.Join(parts, "\n  UNION ALL\n"), v.start())
	if key == nil {
		return head + fmt.Sprintf(keylessQuery, strings.Join(all, ", "), strings.Join(plain, ", "))
	}
	check := ""
	if v.table.Source.Type == "postgresql" {
		check = fmt.Sprintf(sharedKeyCheck, v.failure("two of its rows have shared a key inside a transaction"))
	}
	return head + fmt.Sprintf(keyedQuery, "(PARTITION BY "+strings.Join(key, ", ")+" ORDER BY _seq)", strings.Join(latest, ",\n  "), check)
}

func (v view) failure(reason string) string {
	return literal(fmt.Sprintf("the current state of %s cannot be worked out: %s; %s", v.table.Name, reason, doubtCure))
}

// start gives the _seq after which rows count, or fails the query where its answer would be wrong.
func (v view) start() string {
	if v.Doubt != "" {
		return "CAST(error(" + v.failure(v.Doubt) + ") AS BIGINT) + count(*)"
	}
	newest := fmt.Sprintf(`(SELECT max(try_cast(regexp_extract(file, '\.v(\d+)\.parquet$', 1) AS BIGINT)) FROM glob(%s))`, v.files(folderName(v.table.Name), ".parquet"))
	outdated := literal(v.table.Name.String() + " has changed since this view was printed: run cdc export --views again")
	return fmt.Sprintf("CASE WHEN %s > %d\n    THEN error(%s) ELSE greatest(max(_seq), %d) END", newest, v.lastPart, outdated, v.Since)
}

var patternEscapes = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

func (v view) files(folder, suffix string) string {
	return literal(patternEscapes.Replace(v.root) + "/" + folder + "/*" + suffix)
}

// selectFrom reads a part's files in the columns that the table has now.
func (v view) selectFrom(p part) string {
	values := []string{"f._op, f._seq, f._commit_time, f._event_id, f._unchanged IS NOT NULL AS _lacks"}
	for i, now := range v.last().Columns {
		value, unchanged := sqlValue(now.Type, now.Old), "false"
		if was, had := p.withID(now.ID); had {
			value = sqlConversion("f."+identifier(was.Field), was.Type, now.Type)
			unchanged = fmt.Sprintf("list_contains(f._unchanged, %s) IS TRUE", literal(was.Field))
		}
		values = append(values, fmt.Sprintf("%s AS c%d, %s AS u%[2]d", value, i+1, unchanged))
	}
	return fmt.Sprintf("  SELECT %s\n  FROM read_parquet(%s, hive_partitioning = false) f", strings.Join(values, ",\n    "), v.files(p.Folder, p.suffix()))
}
