package migration

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"cdc/internal/dbtest"
)

// Standard is the table that most migrations start from; @ stands for its name.
const Standard = "CREATE TABLE @ (id int PRIMARY KEY, a int, b text, c varchar(10))"

// Random returns a migration that suits the tables named prefix… as they are now. Each statement runs on its own.
//
// Names come from a small pool, so that a chain of migrations gives a name to one thing after another.
func Random(db *dbtest.Database, prefix string, random *rand.Rand) (statements []string, err error) {
	tables, err := Tables(db, prefix)
	if err != nil {
		return nil, err
	}
	if len(tables) == 0 {
		return []string{Named(Standard, prefix+"1")}, nil
	}
	var names []string
	for _, table := range tables {
		names = append(names, table.Name)
	}
	table := pick(random, tables)
	columns, err := table.columns(db)
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	choices := slices.Concat(
		columnChanges(dialectOf(db), table.Name, columns, random),
		tableChanges(dialectOf(db), table.Name, pick(random, names), freeName(random, prefix, names)))
	return pick(random, choices), nil
}

// columnChanges spares the first column, which is the key, but for its name and type.
func columnChanges(d dialect, table string, columns []column, random *rand.Rand) (choices [][]string) {
	offer := func(format string, args ...any) {
		if format != "" {
			choices = append(choices, []string{fmt.Sprintf(format, append([]any{table}, args...)...)})
		}
	}
	free := freeName(random, "c", sortedNames(columns))
	const rename = "ALTER TABLE %s RENAME COLUMN %s TO %s"
	offer(rename, pick(random, columns).name, free)
	offer(d.retype, columns[0].name, "bigint")
	if len(columns) < 7 {
		offer("ALTER TABLE %s ADD %s %s", free, pick(random, []string{"int", "text", "decimal(14,2)"}))
		offer("ALTER TABLE %s ADD %s %s", free, pick(random, []string{"int DEFAULT 7", "varchar(20) NOT NULL DEFAULT 'it''s'", "decimal(14,2) DEFAULT 1.50"}))
		offer(d.addVolatile, free)
	}
	if len(columns) < 3 {
		return choices
	}
	one, another := pick(random, columns[1:]), pick(random, columns[1:])
	offer("ALTER TABLE %s DROP COLUMN %s", one.name)
	offer("ALTER TABLE %s DROP COLUMN %s; ALTER TABLE %[1]s ADD %[2]s int", one.name)
	offer(d.retype, one.name, "text")
	if kindOf(one.sqlType) == integer {
		offer(d.doubleInPlace, one.name)
	}
	if one != another {
		choices = append(choices, []string{
			fmt.Sprintf(rename, table, one.name, free), fmt.Sprintf(rename, table, another.name, one.name), fmt.Sprintf(rename, table, free, another.name),
		})
	}
	return choices
}

func tableChanges(d dialect, table, another, free string) (choices [][]string) {
	choices = append(choices, []string{d.renameTables([2]string{table, free})}, []string{fmt.Sprintf(d.truncate, table)})
	if d.rebuild != "" {
		choices = append(choices, []string{fmt.Sprintf(d.rebuild, table)})
	}
	if d.createLike != "" {
		choices = append(choices, []string{
			fmt.Sprintf(d.createLike, table, free),
			fmt.Sprintf("INSERT INTO %s SELECT * FROM %s ORDER BY 1 DESC LIMIT 20", free, table),
			d.renameTables([2]string{table, table + "_old"}, [2]string{free, table}),
			"DROP TABLE " + table + "_old",
		})
	}
	if another == table {
		return append(choices, []string{Named(Standard+"; INSERT INTO @ VALUES (-1, 1, 'first', 'row')", free)})
	}
	return append(choices,
		[]string{d.renameTables([2]string{table, free}, [2]string{another, table}, [2]string{free, another})},
		[]string{"DROP TABLE " + table})
}

// freeName picks among the few lowest-numbered names that are not taken.
func freeName(random *rand.Rand, prefix string, taken []string) string {
	var free []string
	for n := 1; len(free) < 2; n++ {
		if name := fmt.Sprint(prefix, n); !slices.Contains(taken, name) {
			free = append(free, name)
		}
	}
	return pick(random, free)
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
