package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

const (
	syntaxError = 1064
	keyTooLong  = 1071
	textInKey   = 1170
)

// valueErrors are those with which a change of type fails for a value's sake.
var valueErrors = []uint16{1062, 1138, 1263, 1264, 1265, 1292, 1366, 1367, 1406, 1525, 3140, 4025, 4078}

// LockSchema takes a lock that belongs to the session. If its client is killed in the middle of a statement,
// the server holds the lock until that statement has ended, so the next process finds it done or not done.
func (m *Engine) LockSchema(ctx context.Context, lock bool) error {
	const name = "CONCAT('cdc apply ', LEFT(COALESCE(DATABASE(), ''), 50))"
	if !lock {
		return m.Exec(ctx, "DO RELEASE_LOCK("+name+")")
	}
	var taken bool
	if err := m.conn.QueryRowContext(ctx, "SELECT GET_LOCK("+name+", 86400) <=> 1").Scan(&taken); err != nil || taken {
		return err
	}
	return fault.Transient("another cdc is altering tables")
}

// AddColumn fills the column by an update, since only some types can have a default.
func (m *Engine) AddColumn(ctx context.Context, t *engine.Table, columnType string, fill engine.Cell) error {
	statements := "ALTER TABLE " + t.Quoted + " ADD COLUMN " + fill.Column.Quoted + " " + columnType
	if fill.Form != engine.AsNull {
		statements += "; UPDATE " + t.Quoted + " SET " + engine.Assignments(m, []engine.Cell{fill})
	}
	return m.Exec(ctx, statements)
}

func (m *Engine) RenameColumn(ctx context.Context, t *engine.Table, c *engine.Column, to string) error {
	err := m.Exec(ctx, "ALTER TABLE "+t.Quoted+" RENAME COLUMN "+c.Quoted+" TO "+quote(to))
	if !hasNumber(err, syntaxError) {
		return err
	}
	// MySQL 5.7 renames a column only by defining it again.
	var name, create string
	if err := m.conn.QueryRowContext(ctx, "SHOW CREATE TABLE "+t.Quoted).Scan(&name, &create); err != nil {
		return err
	}
	return m.Exec(ctx, "ALTER TABLE "+t.Quoted+" CHANGE "+c.Quoted+" "+quote(to)+" "+definitionIn(create, c.Quoted))
}

// definitionIn finds what follows a column's name in the output of SHOW CREATE TABLE, which gives each a line.
func definitionIn(create, quoted string) string {
	_, rest, _ := strings.Cut(create, "\n  "+quoted+" ")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSuffix(line, ",")
}

// DropColumn drops the unique indexes that have the column: the server would keep them on the columns that are left.
func (m *Engine) DropColumn(ctx context.Context, t *engine.Table, c *engine.Column) error {
	alter := "ALTER TABLE " + t.Quoted + " DROP COLUMN " + c.Quoted
	for _, index := range t.Catalog.Indexes {
		if index.Unique && slices.Contains(index.Columns, c.Name) {
			alter += ", DROP INDEX " + quote(index.Name)
		}
	}
	return m.Exec(ctx, alter)
}

func (m *Engine) Retype(ctx context.Context, t *engine.Table, c *engine.Column, columnType string, blank bool) error {
	retype := "ALTER TABLE " + t.Quoted + " MODIFY " + c.Quoted + " " + columnType
	if blank {
		return m.Exec(ctx, "UPDATE "+t.Quoted+" SET "+c.Quoted+" = NULL; "+retype)
	}
	err := m.Exec(ctx, retype)
	if hasNumber(err, valueErrors...) {
		return fmt.Errorf("%w: %w", engine.ErrValues, err)
	}
	if hasNumber(err, keyTooLong, textInKey) {
		return fmt.Errorf("%w: %w", engine.ErrIndex, err)
	}
	return err
}

func (m *Engine) AddKey(ctx context.Context, t *engine.Table, key []*engine.Column, _ bool) error {
	return m.Exec(ctx, "ALTER TABLE "+t.Quoted+" ADD PRIMARY KEY ("+engine.Joined(key, ", ", (*engine.Column).SQL)+")")
}

func (m *Engine) DropKey(ctx context.Context, t *engine.Table) error {
	allowNulls := engine.Joined(t.Key(), "", func(c *engine.Column) string { return ", MODIFY " + c.Quoted + " " + c.Twin + " NULL" })
	return m.Exec(ctx, "ALTER TABLE "+t.Quoted+" DROP PRIMARY KEY"+allowNulls)
}

func (m *Engine) RenameTable(ctx context.Context, t *engine.Table, to schema.Name) error {
	return m.Exec(ctx, "RENAME TABLE "+t.Quoted+" TO "+quote(to.Schema, to.Name))
}

func (m *Engine) FollowSequence(context.Context, *engine.Table, *engine.Column, int64, bool) error {
	return nil
}

func (m *Engine) Widening(t *engine.Table, c *engine.Column) string {
	verb, wide := " MODIFY ", choice{isBytes: c.Kind == engine.BytesKind}
	if t.Column(c.Name) == nil {
		verb = " ADD COLUMN "
	} else if slices.Contains(t.Catalog.Key, c.Name) {
		return ""
	}
	return "ALTER TABLE " + t.Quoted + verb + c.Quoted + " " + strings.ToUpper(wide.String())
}
