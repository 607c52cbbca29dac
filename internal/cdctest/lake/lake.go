// Package lake reads what cdc export writes with others' software: DuckDB and the deltalake library, which scripts/test --install fetches.
package lake

import (
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"cdc/internal/dbtest"
)

// Query runs SQL in a new DuckDB that fetches nothing, and returns the rows of all its statements, with dbtest.Null for NULL.
func Query(sql string) (rows [][]string, err error) {
	duckdb, err := dbtest.Installed("duckdb/bin/duckdb")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(duckdb, "-init", os.DevNull, "-bail", "-batch", "-list", "-separator", "\x1f", "-newline", "\x1e", "-noheader", "-nullvalue", dbtest.Null)
	cmd.Stdin = strings.NewReader("SET autoinstall_known_extensions = false; SET autoload_known_extensions = false; SET threads = 1;\n" + sql + ";\n")
	out, err := run(cmd)
	for record := range strings.FieldsFuncSeq(out, func(char rune) bool { return char == '\x1e' }) {
		rows = append(rows, strings.Split(record, "\x1f"))
	}
	return rows, err
}

// Python runs a program that can import deltalake, and returns its output.
func Python(program string, args ...string) (string, error) {
	python, err := dbtest.Installed("deltalake/bin/python")
	if err != nil {
		return "", err
	}
	return run(exec.Command(python, append([]string{"-c", program}, args...)...))
}

func run(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr, cmd.Env = &stderr, []string{"TZ=UTC", "HOME=" + os.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.2000s", cmd.Path, err, &stderr)
	}
	return string(out), nil
}

type column struct{ name, sqlType string }

// Load makes the tables of a SQLite database those that the SQL of cdc export --views shows, so that they can be compared with a source.
func Load(views string, into *dbtest.Database) error {
	described, err := Query(views + "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal ORDER BY table_name, column_index")
	if err != nil {
		return err
	}
	tables := map[string][]column{}
	for _, row := range described {
		tables[row[0]] = append(tables[row[0]], column{row[1], row[2]})
	}
	statements := []string{"BEGIN"}
	old, err := into.Query("SELECT name FROM sqlite_schema WHERE type = 'table'")
	if err != nil {
		return err
	}
	for _, row := range old {
		statements = append(statements, "DROP TABLE "+identifier(row[0]))
	}
	for table, columns := range tables {
		var names, values []string
		for _, c := range columns {
			names, values = append(names, identifier(c.name)), append(values, spell(identifier(c.name), c.sqlType))
		}
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s)", identifier(table), strings.Join(names, ", ")))
		views += fmt.Sprintf("SELECT %s, %s FROM %s;\n", literal(table), strings.Join(values, ", "), identifier(table))
	}
	rows, err := Query(views)
	if err != nil {
		return err
	}
	for _, row := range rows {
		var values []string
		for _, value := range row[1:] {
			if value == dbtest.Null {
				values = append(values, "NULL")
			} else {
				values = append(values, "x'"+value+"'")
			}
		}
		statements = append(statements, fmt.Sprintf("INSERT INTO %s VALUES (%s)", identifier(row[0]), strings.Join(values, ", ")))
	}
	return into.Run(append(statements, "COMMIT")...)
}

// spell gives a value's bytes in hex. Those of all but a blob are its text, much as PostgreSQL spells it.
func spell(value, sqlType string) string {
	switch {
	case sqlType == "BLOB":
	case strings.HasSuffix(sqlType, "[]"):
		const element = `CASE WHEN e IS NULL THEN 'NULL' WHEN contains(e, ' ') OR contains(e, ',') OR e = '' THEN '"' || replace(e, '"', '\"') || '"' ELSE e END`
		value = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN '{' || coalesce(array_to_string(list_transform(CAST(%[1]s AS VARCHAR[]), lambda e: %s), ','), '') || '}' END", value, element)
	default:
		value = "CAST(" + value + " AS VARCHAR)"
	}
	return "hex(" + value + ")"
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
func literal(text string) string {
	return "decode(from_hex('" + hex.EncodeToString([]byte(text)) + "'))"
}
