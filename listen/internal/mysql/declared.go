package mysql

import (
	"context"
	"strings"

	"cdc/codec"
	"cdc/internal/binlog"
	"cdc/internal/schema"
)

// defaults are the expressions that a table's columns have as defaults. The log does not hold them.
type defaults struct {
	byColumn   map[string]string // in lower case
	statements int               // the table's, when they were read
}

var literalEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`)

// readDefaults asks the catalog once for each statement that touches the table.
func (c *catalogReader) readDefaults(ctx context.Context, t *table) error {
	if t.defaults.byColumn != nil && t.defaults.statements == t.statements {
		return nil
	}
	found := map[string]string{}
	var name, text, kind, extra string
	err := c.db.Each(ctx, `SELECT column_name, column_default, data_type, COALESCE(extra, '') FROM information_schema.columns
			WHERE table_schema = ? AND table_name = ? AND column_default IS NOT NULL`,
		[]any{t.name().Schema, t.name().Name}, []any{&name, &text, &kind, &extra}, func() {
			// MariaDB gives SQL. MySQL gives most constants without their quotes, and expressions without their parentheses.
			switch {
			case c.server.MariaDB && text == "NULL":
				return
			case c.server.MariaDB, kind == "bit", strings.HasSuffix(kind, "binary") && strings.HasPrefix(text, "0x"):
			case !strings.Contains(extra, "DEFAULT_GENERATED"):
				text = "'" + literalEscapes.Replace(text) + "'"
			case !strings.HasPrefix(text, "CURRENT_TIMESTAMP"):
				text = "(" + text + ")"
			}
			found[strings.ToLower(name)] = text
		})
	if err == nil {
		t.defaults = defaults{found, t.statements}
	}
	return err
}

// declare returns the declaration of a table's rows that have its columns as the look has them.
func (t *table) declare(output *codec.Table) *codec.Declaration {
	declared := &codec.Declaration{PrimaryKey: output.Key, Columns: make([]codec.DeclaredColumn, len(output.Columns))}
	for i, column := range output.Columns {
		if known := t.column(column.Name); known != nil {
			declared.Columns[i] = codec.DeclaredColumn{Type: known.Type, Base: known.Base.Name, NotNull: !known.Nullable, Labels: known.Labels}
		}
		declared.Columns[i].Modifier, declared.Columns[i].Default = -1, t.defaults.byColumn[strings.ToLower(column.Name)]
	}
	return declared
}

// declareLogged is declare for rows of the log, whose own word for a column counts where the look differs.
func (r *route) declareLogged() {
	declared := r.table.declare(r.output)
	for i, at := range r.kept {
		column, logged := &declared.Columns[i], &r.parsed.Columns[at]
		column.NotNull, column.Labels = !logged.Nullable, logged.Labels()
		if known := r.table.column(logged.Name); known == nil || binlog.TypeOf(*known) != logged.Type {
			column.Type, column.Base = logged.Type, logged.BaseType()
		}
	}
	r.output.Declared = declared
}

// column returns nil for a name that the look does not have.
func (t *table) column(name string) *schema.Column {
	if at := findColumn(t.Look.Description.Columns, name); at >= 0 {
		return &t.Look.Description.Columns[at]
	}
	return nil
}
