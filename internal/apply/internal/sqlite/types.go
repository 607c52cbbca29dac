package sqlite

import (
	"cmp"
	"context"
	"regexp"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// mixedType is for decimals without limits. The word BLOB makes SQLite store each value as it is given,
// so that a short one can be a number and a long one text.
const mixedType = "DECIMAL_OR_BLOB"

// plainTypes leaves numeric to text, since SQLite would make a float of it.
var plainTypes = map[uint32]string{
	pgtype.BoolOID: "BOOLEAN", pgtype.Int2OID: "INTEGER", pgtype.Int4OID: "INTEGER", pgtype.Int8OID: "INTEGER",
	pgtype.Float4OID: "REAL", pgtype.Float8OID: "REAL", pgtype.ByteaOID: "BLOB",
}

// ownTypes give a column from SQLite the affinity that it had.
var ownTypes = map[uint32]string{pgtype.NumericOID: "NUMERIC", pgtype.DateOID: "DATE", pgtype.TimestampOID: "DATETIME"}

// plainDeclaration matches a type that is safe to repeat: a description is input.
var plainDeclaration = regexp.MustCompile(`^(?i)(unsigned |varying |native )?[a-z][a-z0-9]*( precision| big int)?( ?\(\d+(, ?\d+)?\))?$`)

// notAType matches the words that would be read as a constraint, and the type that only a strict table gives its meaning.
var notAType = regexp.MustCompile(`^(?i)(unique|null|check|default|any)\b`)

func (s *Engine) PrepareTypes(context.Context, engine.Design) (bool, error) { return false, nil }

func (s *Engine) AddLabel(context.Context, *engine.Column, string) error { return nil }

func (s *Engine) ColumnTypes(_ context.Context, d engine.Design) ([]string, error) {
	types := make([]string, len(d.Columns))
	for i := range d.Columns {
		types[i] = cmp.Or(columnType(d, &d.Columns[i]), "TEXT")
	}
	return types, nil
}

func columnType(d engine.Design, c *schema.Column) string {
	switch base := c.Base; {
	case d.From(sqldb.SQLite) && plainDeclaration.MatchString(c.Type) && !notAType.MatchString(c.Type):
		return c.Type
	case d.From(sqldb.SQLite):
		return cmp.Or(ownTypes[c.TypeID], plainTypes[c.TypeID])
	case base.Name == "":
		return plainTypes[c.TypeID]
	case c.Array:
		return ""
	case base.TypeID == pgtype.OIDOID:
		return "INTEGER"
	case base.TypeID == sqldb.MoneyOID, base.TypeID == pgtype.NumericOID && (base.Precision == nil || base.Name == "bigint"):
		return mixedType
	case base.TypeID == pgtype.NumericOID:
		if whole, fraction := engine.Digits(base); whole+fraction <= engine.MaxFloatDigits {
			return engine.Sized("DECIMAL", whole+fraction, fraction)
		}
	case base.TypeID == pgtype.VarcharOID && base.Length > 0:
		return engine.Sized("VARCHAR", base.Length)
	}
	return plainTypes[c.Base.TypeID]
}
