package postgres

import (
	"context"
	"fmt"
	"strings"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

const (
	dataException       = "22"
	constraintViolation = "23"
	uniqueViolation     = "23505"
)

func (p *Engine) LockSchema(context.Context, bool) error { return nil }

// try runs statements so that the transaction can go on if they fail.
func (p *Engine) try(ctx context.Context, statements string) error {
	err := p.Exec(ctx, "SAVEPOINT trial; "+statements+"; RELEASE trial")
	if sqldb.FromServer(err) {
		_ = p.Exec(ctx, "ROLLBACK TO trial; RELEASE trial") // if this fails, so does the next statement
	}
	return err
}

func (p *Engine) NewColumn(name, columnType string) *engine.Column {
	c := engine.NewColumn(sqldb.Postgres, &p.rules, name, columnType)
	columnType, _, _ = strings.Cut(columnType, " COLLATE ")
	setLimits(c, columnType)
	return c
}

// AddColumn gives the old rows their value as a default, which rewrites nothing.
func (p *Engine) AddColumn(ctx context.Context, t *engine.Table, columnType string, fill engine.Cell) error {
	add := "ALTER TABLE " + t.Quoted + " ADD COLUMN " + fill.Column.Quoted + " " + columnType
	if fill.Form != engine.AsNull {
		add += " DEFAULT " + literal(string(fill.Text)) + "; ALTER TABLE " + t.Quoted + " ALTER " + fill.Column.Quoted + " DROP DEFAULT"
	}
	return p.Exec(ctx, add)
}

func (p *Engine) RenameColumn(ctx context.Context, t *engine.Table, c *engine.Column, to string) error {
	return p.Exec(ctx, "ALTER TABLE "+t.Quoted+" RENAME "+c.Quoted+" TO "+quote(to))
}

func (p *Engine) DropColumn(ctx context.Context, t *engine.Table, c *engine.Column) error {
	return p.Exec(ctx, "ALTER TABLE "+t.Quoted+" DROP COLUMN "+c.Quoted)
}

// Retype first tries the server's own conversion, which widens a column without a rewrite, and then one by way of text.
func (p *Engine) Retype(ctx context.Context, t *engine.Table, c *engine.Column, columnType string, blank bool) error {
	alter := "ALTER TABLE " + t.Quoted + " ALTER " + c.Quoted
	retype := alter + " TYPE " + columnType
	if t.Catalog.Column(c.Name).Serial {
		retype = alter + " DROP DEFAULT; " + retype // FollowSequence puts it back, if the new type counts too
	}
	bare, _, _ := strings.Cut(columnType, " COLLATE ")
	var err error
	if blank {
		err = p.Exec(ctx, retype+" USING NULL")
	} else if err = p.try(ctx, retype); sqldb.FromServer(err) {
		err = p.try(ctx, retype+" USING "+c.Quoted+"::text::"+bare)
	}
	switch {
	case !blank && (hasCode(err, dataException) || hasCode(err, constraintViolation)):
		return fmt.Errorf("%w: %w", engine.ErrValues, err)
	case err != nil:
		return err
	case c.Outdated:
		return p.dropTypesSetAside(ctx)
	}
	return nil
}

func (p *Engine) AddKey(ctx context.Context, t *engine.Table, key []*engine.Column, keepNewest bool) error {
	columns := engine.Joined(key, ", ", (*engine.Column).SQL)
	add := "ALTER TABLE " + t.Quoted + " ADD PRIMARY KEY (" + columns + ")"
	if err := p.try(ctx, add); !keepNewest || !hasCode(err, uniqueViolation) {
		return err
	}
	// The table has only been appended to, and no statement brought a key twice.
	// So a row's transaction and its statement's number tell which is the newest, where its place in the file might not.
	return p.Scanning(ctx, fmt.Sprintf(`DELETE FROM %[1]s WHERE ctid IN (SELECT place FROM (
		SELECT ctid place, row_number() OVER (PARTITION BY %[2]s ORDER BY age(xmin), cmin::text::bigint DESC) rank FROM %[1]s) ranked WHERE rank > 1)`, t.Alone, columns), add)
}

func (p *Engine) DropKey(ctx context.Context, t *engine.Table) error {
	var constraint string
	err := p.conn.QueryRowContext(ctx, "SELECT conname FROM pg_catalog.pg_constraint WHERE conrelid = $1::text::regclass AND contype = 'p'", t.Quoted).Scan(&constraint)
	if err != nil {
		return err
	}
	alter := "ALTER TABLE " + t.Quoted
	allowNulls := engine.Joined(t.Key(), ",", func(c *engine.Column) string { return " ALTER " + c.Quoted + " DROP NOT NULL" })
	return p.Exec(ctx, alter+" DROP CONSTRAINT "+quote(constraint)+"; "+alter+allowNulls)
}

func (p *Engine) RenameTable(ctx context.Context, t *engine.Table, to schema.Name) error {
	if to.Schema == t.Name.Schema {
		return p.Exec(ctx, "ALTER TABLE "+t.Quoted+" RENAME TO "+quote(to.Name))
	}
	// The old name may be taken in the new schema, and the new name in the old one. So may the name of the key's index.
	passing, err := p.uniqueName(ctx, "cdc_moving_")
	if err != nil {
		return err
	}
	statements := "ALTER TABLE " + t.Quoted + " RENAME TO " + passing + "; "
	for _, index := range t.Catalog.Indexes {
		if index.Name == t.Name.Name+"_pkey" {
			statements += "ALTER INDEX " + quote(t.Name.Schema, index.Name) + " RENAME TO " + passing + "_pkey; "
		}
	}
	return p.Exec(ctx, statements+"ALTER TABLE "+quote(t.Name.Schema, passing)+" SET SCHEMA "+quote(to.Schema)+
		"; ALTER TABLE "+quote(to.Schema, passing)+" RENAME TO "+quote(to.Name))
}

func (p *Engine) uniqueName(ctx context.Context, prefix string) (name string, err error) {
	err = p.conn.QueryRowContext(ctx, "SELECT $1::text || left(md5(random()::text), 12)", prefix).Scan(&name)
	return name, err
}

func (p *Engine) Widening(t *engine.Table, c *engine.Column) string {
	wide, using := "text", ""
	if c.Kind == engine.TextKind && c.Length == 0 && !c.Array {
		wide, using = "bytea", " USING convert_to("+c.Quoted+", 'UTF8')" // only a zero byte does not fit text
	}
	if t.Column(c.Name) == nil {
		return "ALTER TABLE " + t.Quoted + " ADD COLUMN " + c.Quoted + " " + wide
	}
	return "ALTER TABLE " + t.Quoted + " ALTER " + c.Quoted + " TYPE " + wide + using
}
