package migration

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"cdc/internal/dbtest"
)

// CompareAll compares every table of the source that can be followed and whose name starts with prefix.
func CompareAll(source, copied *dbtest.Database, prefix string) error {
	tables, err := Tables(source, prefix)
	if err != nil {
		return err
	}
	if len(tables) == 0 {
		return fmt.Errorf("the source has no table named %s…", prefix)
	}
	var differences []error
	for _, table := range tables {
		if table.Followable {
			differences = append(differences, Compare(source, copied, table))
		}
	}
	return errors.Join(differences...)
}

// Compare returns an error unless the copy has the table, with the same columns and the same rows.
func Compare(source, copied *dbtest.Database, table Table) error {
	columns, err := table.columns(source)
	if err != nil {
		return err
	}
	copiedColumns, err := table.columns(copied)
	if err != nil {
		return err
	}
	if len(copiedColumns) == 0 {
		return fmt.Errorf("the copy lacks the table %s", table.Name)
	}
	if source.Engine == dbtest.PostgreSQL {
		// It does not send these unless the publication asks for them.
		columns = slices.DeleteFunc(columns, func(c column) bool { return c.generated })
	}
	if want, got := sortedNames(columns), sortedNames(copiedColumns); !slices.Equal(want, got) {
		return fmt.Errorf("%s has the columns %q in the source and %q in the copy", table.Name, want, got)
	}

	want, err := readRows(source, table.own(source), columns)
	if err != nil {
		return err
	}
	got, err := readRows(copied, table.in(copied), columns)
	if err != nil {
		return err
	}
	if slices.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("%s has %d rows in the source and %d in the copy\n\tonly in the source: %.200q\n\tonly in the copy:   %.200q",
		table.Name, len(want), len(got), someSurplus(want, got), someSurplus(got, want))
}

// sortedNames ignores letter case, as MySQL and SQLite do.
func sortedNames(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, strings.ToLower(c.name))
	}
	slices.Sort(names)
	return names
}

// readRows returns a line for each row, sorted. The columns are the source's, whose types say how to read a value.
func readRows(db *dbtest.Database, from string, columns []column) (lines []string, err error) {
	var names []string
	for _, c := range columns {
		names = append(names, dialectOf(db).quote(c.name))
	}
	rows, err := db.Query("SELECT " + strings.Join(names, ", ") + " FROM " + from)
	for _, row := range rows {
		for i, c := range columns {
			row[i] = c.name + "=" + canonical(row[i], c.sqlType, db.Engine)
		}
		lines = append(lines, strings.Join(row, " "))
	}
	slices.Sort(lines)
	return lines, err
}

// canonical spells a value the same whichever engine printed it. What it cannot parse it leaves alone, to show as a difference.
func canonical(text, sourceType string, printedBy dbtest.Engine) string {
	if text == dbtest.Null {
		return text
	}
	switch kindOf(sourceType) {
	case decimal:
		if number, ok := new(big.Rat).SetString(text); ok {
			digits, _ := number.FloatPrec()
			return number.FloatString(digits)
		}
	case float:
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return fmt.Sprint(number)
		}
	case boolean:
		if truth, err := strconv.ParseBool(text); err == nil {
			return fmt.Sprint(truth)
		}
	case binary:
		if printedBy != dbtest.PostgreSQL {
			return `\x` + hex.EncodeToString([]byte(text))
		}
	case moment:
		for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", time.DateTime, time.DateOnly} {
			if parsed, err := time.Parse(layout, text); err == nil {
				return parsed.UTC().Format(time.RFC3339Nano)
			}
		}
	default:
	}
	return text
}

// someSurplus returns the first few lines that occur more often in lines than in others.
func someSurplus(lines, others []string) (surplus []string) {
	counts := map[string]int{}
	for _, line := range others {
		counts[line]++
	}
	for _, line := range lines {
		if counts[line]--; counts[line] < 0 && len(surplus) < 2 {
			surplus = append(surplus, line)
		}
	}
	return surplus
}

// kind groups the types whose values are written and compared alike.
type kind int

const (
	other kind = iota
	integer
	decimal
	float
	boolean
	text
	binary
	moment
)

func kindOf(sqlType string) kind {
	switch sqlType {
	case "int", "int4", "int8", "integer", "bigint":
		return integer
	case "numeric", "decimal":
		return decimal
	case "float8", "double", "real":
		return float
	case "bool", "boolean":
		return boolean
	case "text", "varchar":
		return text
	case "bytea", "blob", "varbinary":
		return binary
	case "date", "timestamp", "timestamptz", "datetime":
		return moment
	}
	return other
}
