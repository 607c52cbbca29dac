package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/apply/internal/engine"
)

// rebuild is SQLite's only way to change a type or a key: it makes the table anew, with the definitions that edit returns,
// and gives it the old rows, indexes and triggers. values are the expressions for columns that are not to be taken over as they are.
// After a failure the table is as it was.
func (s *Engine) rebuild(ctx context.Context, t *engine.Table, values map[*engine.Column]string, edit func(definitions []string) []string) error {
	var kind, statement, create string
	var dependents []string
	err := s.db.Each(ctx, "SELECT type, sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL", []any{t.Name.Name}, []any{&kind, &statement}, func() {
		if kind == "table" {
			create = statement
		} else {
			dependents = append(dependents, statement)
		}
	})
	if err != nil {
		return err
	}
	definitions, options := splitDefinitions(create)
	if len(definitions) < len(t.Columns) {
		return fmt.Errorf("cannot read the definition of %s", t.Name)
	}
	stored := slices.DeleteFunc(slices.Clone(t.Columns), func(c *engine.Column) bool { return c.Generated })
	const passing = "cdc_rebuilt"
	statements := slices.Concat([]string{
		"CREATE TABLE " + passing + " (" + strings.Join(edit(definitions), ",") + ")" + options,
		"INSERT OR ABORT INTO " + passing + " (" + engine.Joined(stored, ", ", (*engine.Column).SQL) + ") SELECT " +
			engine.Joined(stored, ", ", func(c *engine.Column) string { return cmp.Or(values[c], c.Quoted) }) + " FROM " + t.Quoted,
		"DROP TABLE " + t.Quoted,
		"ALTER TABLE " + passing + " RENAME TO " + quote(t.Name.Name),
	}, dependents)

	// Without the pragma, the rename fails for a view of the table that has just been dropped.
	if err := s.Exec(ctx, "SAVEPOINT rebuild; PRAGMA legacy_alter_table = ON"); err != nil {
		return err
	}
	end := "RELEASE rebuild; PRAGMA legacy_alter_table = OFF"
	for _, statement := range statements {
		if err = s.Exec(ctx, statement); err != nil {
			end = "ROLLBACK TO rebuild; " + end
			break
		}
	}
	return cmp.Or(err, s.Exec(ctx, end))
}

// closers give the end of each kind of quotation or comment. A doubled quote reads as two quotations in a row.
var closers = map[string]string{`"`: `"`, "'": "'", "`": "`", "[": "]", "--": "\n", "/*": "*/"}

// splitDefinitions returns the columns and constraints of a CREATE TABLE as they are written, and what follows their parenthesis.
func splitDefinitions(create string) (definitions []string, options string) {
	depth, start := 0, 0
	for at := 0; at < len(create); at++ {
		opener := create[at:min(at+2, len(create))]
		if closers[opener] == "" {
			opener = opener[:1]
		}
		if closer := closers[opener]; closer != "" {
			length := strings.Index(create[at+len(opener):], closer)
			if length < 0 {
				break
			}
			at += len(opener) + length + len(closer) - 1
			continue
		}
		switch char := create[at]; {
		case char == '(':
			if depth++; depth == 1 {
				start = at + 1
			}
		case char == ',' && depth == 1:
			definitions, start = append(definitions, create[start:at]), at+1
		case char == ')' && depth == 1:
			return append(definitions, create[start:at]), create[at+1:]
		case char == ')' && depth > 1:
			depth--
		}
	}
	return nil, ""
}
