package export

import (
	"fmt"
	"strings"

	"cdc/internal/export/internal/datafile"
)

var sqlTypes = map[datafile.Kind]string{
	datafile.Boolean: "BOOLEAN", datafile.Int32: "INTEGER", datafile.Int64: "BIGINT", datafile.Float: "FLOAT", datafile.Double: "DOUBLE",
	datafile.Date: "DATE", datafile.Time: "TIME", datafile.Timestamp: "TIMESTAMP", datafile.Timestamptz: "TIMESTAMPTZ",
	datafile.UUID: "UUID", datafile.JSON: "JSON", datafile.Bytes: "BLOB", datafile.Text: "VARCHAR",
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
func literal(text string) string    { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func sqlCast(value string, t datafile.Type) string {
	name := sqlTypes[t.Kind]
	if t.Kind == datafile.Decimal {
		name = fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	}
	if t.List {
		name += "[]"
	}
	return fmt.Sprintf("CAST(%s AS %s)", value, name)
}

func elementOf(list datafile.Type) datafile.Type {
	list.List = false
	return list
}

// sqlValue spells for DuckDB a value that is spelt for PostgreSQL, and that its type can hold.
func sqlValue(t datafile.Type, value *string) string {
	if value == nil {
		return sqlCast("NULL", t)
	}
	spelt := literal(*value)
	switch {
	case t.List:
		var elements []string
		_ = datafile.EachElement([]byte(*value), func(element []byte) error { // it was checked at its schema event
			if element == nil {
				elements = append(elements, "NULL")
			} else {
				elements = append(elements, sqlValue(elementOf(t), new(string(element))))
			}
			return nil
		})
		spelt = "[" + strings.Join(elements, ", ") + "]"
	case t.Kind == datafile.Bytes:
		spelt = "from_hex(" + literal(strings.TrimPrefix(*value, `\x`)) + ")"
	case t.Kind == datafile.Date || t.Kind == datafile.Timestamp || t.Kind == datafile.Timestamptz:
		if moment, beforeChrist := strings.CutSuffix(*value, " BC"); beforeChrist {
			day, clock, _ := strings.Cut(moment, " ")
			spelt = literal(strings.TrimSpace(day + " (BC) " + clock))
		}
	}
	return sqlCast(spelt, t)
}

// sqlConversion gives a column of an earlier part the type that it has now.
func sqlConversion(value string, from, to datafile.Type) string {
	switch {
	case from == to:
		return value
	case to == text:
		return sqlSpelling(value, from)
	case to.Kind == datafile.Text && from.List:
		return fmt.Sprintf("list_transform(%s, lambda e: %s)", value, sqlSpelling("e", elementOf(from)))
	}
	return sqlCast(value, to)
}

// sqlSpelling turns a value into the text that the source gives for it, since it must still equal that in a key.
func sqlSpelling(value string, t datafile.Type) string {
	const quoted = `CASE WHEN e IS NULL THEN 'NULL' WHEN regexp_matches(e, '(?i)^$|^null$|[{}",\\\s]') THEN '"' || regexp_replace(e, '["\\]', '\\\0', 'g') || '"' ELSE e END`
	const beforeChrist = `regexp_replace(%s, ' \(BC\)(.*)', '\1 BC')`
	plain := sqlCast(value, text)
	switch {
	case t.List:
		elements := fmt.Sprintf("list_transform(list_transform(%s, lambda e: %s), lambda e: %s)", value, sqlSpelling("e", elementOf(t)), quoted)
		return fmt.Sprintf("CASE WHEN len(%s) = 0 THEN '{}' ELSE '{' || array_to_string(%s, ',') || '}' END", value, elements)
	case t.Kind == datafile.Boolean:
		return "left(" + plain + ", 1)"
	case t.Kind == datafile.Bytes:
		return `'\x' || lower(hex(` + value + "))"
	case t.Kind == datafile.Float || t.Kind == datafile.Double:
		return fmt.Sprintf(`replace(replace(regexp_replace(%s, '\.0$', ''), 'inf', 'Infinity'), 'nan', 'NaN')`, plain)
	case t.Kind == datafile.Timestamptz:
		inUTC := fmt.Sprintf(beforeChrist, fmt.Sprintf("CAST(make_timestamp(epoch_us(%s)) AS VARCHAR) || '+00'", value))
		return fmt.Sprintf("CASE WHEN isfinite(%s) THEN %s ELSE %s END", value, inUTC, plain)
	case t.Kind == datafile.Date || t.Kind == datafile.Timestamp:
		return fmt.Sprintf(beforeChrist, plain)
	}
	return plain
}
