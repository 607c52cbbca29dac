package sqlite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
)

func (s *Engine) LockSchema(context.Context, bool) error { return nil }

// AddColumn fills the column by an update, since a default could not be taken off again.
func (s *Engine) AddColumn(ctx context.Context, t *engine.Table, columnType string, fill engine.Cell) error {
	err := s.Exec(ctx, "ALTER TABLE "+t.Quoted+" ADD COLUMN "+fill.Column.Quoted+" "+columnType)
	if err != nil || fill.Form == engine.AsNull {
		return err
	}
	return s.Write(ctx, &engine.Change{Action: engine.Update, Table: t, Set: []engine.Cell{fill}})
}

func (s *Engine) RenameColumn(ctx context.Context, t *engine.Table, c *engine.Column, to string) error {
	return s.Exec(ctx, "ALTER TABLE "+t.Quoted+" RENAME COLUMN "+c.Quoted+" TO "+quote(to))
}

func (s *Engine) DropColumn(ctx context.Context, t *engine.Table, c *engine.Column) error {
	var index, statements string
	err := s.db.Each(ctx, "SELECT DISTINCT l.name FROM pragma_index_list(?) l, pragma_index_info(l.name) i WHERE l.origin = 'c' AND i.name = ?",
		[]any{t.Name.Name, c.Name}, []any{&index}, func() { statements += "DROP INDEX " + quote(index) + "; " })
	if err != nil {
		return err
	}
	return s.Exec(ctx, statements+"ALTER TABLE "+t.Quoted+" DROP COLUMN "+c.Quoted)
}

func (s *Engine) Retype(ctx context.Context, t *engine.Table, c *engine.Column, columnType string, blank bool) error {
	value := c.Quoted
	var digits, scale int
	retyped := s.NewColumn(c.Name, columnType)
	_, notDecimal := fmt.Sscanf(c.Declared, "DECIMAL(%d,%d)", &digits, &scale)
	switch {
	case blank:
		value = "NULL"
	case notDecimal == nil && retyped.Kind == engine.TextAffinity:
		// Rows are found by this text, so it must be the source's: 9.90, and not 9.9.
		value = fmt.Sprintf("iif(typeof(%[1]s) IN ('integer', 'real'), format('%%.%[2]df', %[1]s), %[1]s)", c.Quoted, scale)
	case c.Kind == engine.TextAffinity && retyped.Mixed:
		// Likewise a short decimal must now be the number that later changes will look for.
		digits := fmt.Sprintf("ltrim(replace(iif(instr(%[1]s, '.'), rtrim(%[1]s, '0'), %[1]s), '.', ''), '-0')", c.Quoted)
		value = fmt.Sprintf("iif(%[1]s NOT GLOB '*[^0-9.-]*' AND (length(%s) <= %d OR CAST(%[1]s + 0 AS TEXT) = %[1]s AND NOT instr(%[1]s, '.')), %[1]s + 0, %[1]s)",
			c.Quoted, digits, engine.MaxFloatDigits)
	}
	err := s.rebuild(ctx, t, map[*engine.Column]string{c: value}, func(parts []string) []string {
		place := slices.Index(t.Columns, c)
		parts[place] = c.Quoted + " " + columnType
		return parts
	})
	if refusal, ok := errors.AsType[*sqlite.Error](err); ok && !blank && (refusal.Code()&0xff == sqlite3.SQLITE_CONSTRAINT || refusal.Code() == sqlite3.SQLITE_MISMATCH) {
		return fmt.Errorf("%w: %w", engine.ErrValues, err)
	}
	return err
}

func (s *Engine) AddKey(ctx context.Context, t *engine.Table, key []*engine.Column, _ bool) error {
	// SQLite lets a key be null, and where the key is the rowid it makes up a number.
	var hasNull bool
	isNull := engine.Joined(key, " OR ", func(c *engine.Column) string { return c.Quoted + " IS NULL" })
	if err := s.conn.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+t.Quoted+" WHERE "+isNull+")").Scan(&hasNull); err != nil {
		return err
	}
	if hasNull {
		return errors.New("a row has a null in the key")
	}
	return s.rebuild(ctx, t, nil, func(parts []string) []string {
		return append(parts, "PRIMARY KEY ("+engine.Joined(key, ", ", (*engine.Column).SQL)+")")
	})
}

var keyClause = regexp.MustCompile(`^(?i)\s*PRIMARY\s+KEY\b`)

func (s *Engine) DropKey(ctx context.Context, t *engine.Table) error {
	return s.rebuild(ctx, t, nil, func(parts []string) []string { return slices.DeleteFunc(parts, keyClause.MatchString) })
}

func (s *Engine) RenameTable(ctx context.Context, t *engine.Table, to schema.Name) error {
	return s.Exec(ctx, "ALTER TABLE "+t.Quoted+" RENAME TO "+quote(to.Name))
}

func (s *Engine) FollowSequence(context.Context, *engine.Table, *engine.Column, int64, bool) error {
	return nil
}

func (s *Engine) Widening(*engine.Table, *engine.Column) string { return "" }
