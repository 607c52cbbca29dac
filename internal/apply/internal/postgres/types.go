package postgres

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// ColumnTypes keeps each type of a PostgreSQL source that the destination has, and takes text for the others.
func (p *Engine) ColumnTypes(ctx context.Context, d engine.Design) ([]string, error) {
	types := make([]string, len(d.Columns))
	for i := range d.Columns {
		var err error
		if c := &d.Columns[i]; c.Base.Name != "" && d.From(sqldb.Postgres) {
			types[i], err = p.ownType(ctx, d, c)
		} else {
			types[i], err = p.nearestType(ctx, d, c)
		}
		if err != nil {
			return nil, err
		}
	}
	return types, nil
}

func (p *Engine) ownType(ctx context.Context, d engine.Design, c *schema.Column) (string, error) {
	spelt, err := p.findType(ctx, d, c.Type)
	if err != nil || spelt == "" {
		return "text", err
	}
	if collationName.MatchString(c.Collation) {
		var found bool
		err = p.conn.QueryRowContext(ctx, "SELECT pg_catalog.to_regcollation($1::text) IS NOT NULL", c.Collation).Scan(&found)
		if found {
			spelt += " COLLATE " + c.Collation
		}
	}
	return spelt, err
}

// nearestType is for a column of another engine, or one that is known only from a row.
func (p *Engine) nearestType(ctx context.Context, d engine.Design, c *schema.Column) (string, error) {
	hasLimits := c.Base.Name != "" && d.From(sqldb.MySQL) // SQLite keeps none that it is given
	switch base := c.Base; {
	case c.TypeID >= engine.FirstCustomType, d.From(sqldb.SQLite) && !engine.CheckedBySQLite(c.TypeID):
		return "text", nil
	case c.TypeID == pgtype.TimeOID && d.From(sqldb.MySQL):
		return "interval", nil // it runs to 838 hours either way
	case !hasLimits:
	case c.TypeID == pgtype.NumericOID && base.Name == "bigint":
		return "numeric(20,0)", nil
	case c.TypeID == pgtype.NumericOID && base.Precision != nil:
		return engine.Sized("numeric", *base.Precision, engine.ScaleOf(base)), nil
	case c.TypeID == pgtype.VarcharOID && base.Length > 0:
		return engine.Sized("character varying", base.Length), nil
	case c.TypeID == pgtype.BitOID && base.Length > 0:
		return engine.Sized("bit", base.Length), nil
	}
	spelt, known := p.typeNames[c.TypeID]
	if !known {
		err := p.conn.QueryRowContext(ctx, `SELECT COALESCE((SELECT pg_catalog.format_type(oid, -1) FROM pg_catalog.pg_type
			WHERE oid = $1 AND typtype <> 'p' AND typname !~ $2), 'text')`, c.TypeID, localType.String()).Scan(&spelt)
		if err != nil {
			return "", err
		}
		p.typeNames[c.TypeID] = spelt
	}
	return spelt, nil
}

const identifier = `([a-z_][a-z0-9_$]*|"(?:[^"\x00]|"")+")`

var (
	// A description is input, so only what is spelt like a type gets into a statement.
	builtInType   = regexp.MustCompile(`^("char"|"bit"|[a-z][a-z0-9_ ]*)(\(\d+(,-?\d+)?\))?[a-z ]*(\[\])?$`)
	userType      = regexp.MustCompile(`^` + identifier + `\.` + identifier + `((?:\([\w,]+\))?(?:\[\])?)$`)
	collationName = regexp.MustCompile(`^` + identifier + `(\.` + identifier + `)?$`)

	// localType matches the types whose values name objects that only the source has.
	localType = regexp.MustCompile(`^_?(reg|pg_|aclitem)`)
)

func unquote(word string) string {
	if strings.HasPrefix(word, `"`) {
		return strings.ReplaceAll(word[1:len(word)-1], `""`, `"`)
	}
	return word
}

// findType spells a type of the source for the destination. It returns nothing if the destination lacks it.
func (p *Engine) findType(ctx context.Context, d engine.Design, declared string) (string, error) {
	if parts := userType.FindStringSubmatch(declared); parts != nil {
		i := slices.IndexFunc(d.Types, func(t schema.UserType) bool { return t.Schema == unquote(parts[1]) && t.Name == unquote(parts[2]) })
		if i < 0 {
			return "", nil
		}
		found, err := p.lookUpType(ctx, d, &d.Types[i])
		if err != nil || found.OID == 0 {
			return "", err
		}
		return found.quoted + parts[3], nil
	}
	if !builtInType.MatchString(declared) || localType.MatchString(declared) {
		return "", nil
	}
	// The source may be a newer release. Any words that are no type's name are an error here.
	exists, known := p.builtIn[declared]
	if !known {
		if err := p.conn.QueryRowContext(ctx, "SELECT pg_catalog.to_regtype($1::text) IS NOT NULL", declared).Scan(&exists); err != nil {
			return "", err
		}
		p.builtIn[declared] = exists
	}
	if !exists {
		return "", nil
	}
	return declared, nil
}
