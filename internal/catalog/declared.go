package catalog

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Declared makes a look of a MySQL, MariaDB or SQLite table. Their catalogs give a reader
// no identities and no evidence, only what was declared.
func Declared(table *sqldb.Table) *Table {
	look := &Table{Name: schema.Name{Schema: table.Schema, Name: table.Name}}
	look.Description.Key = table.Key
	for _, column := range table.Columns {
		base, labels := parseDeclaredType(column.Type, column.BaseID)
		look.Description.Columns = append(look.Description.Columns, schema.Column{
			Name: column.Name, TypeID: column.TypeID, Type: column.Type, Base: base, Labels: labels, Nullable: column.Nullable,
			Collation: column.Collation, Serial: column.Serial, Generated: column.Generated,
		})
	}
	return look
}

var (
	declaredType = regexp.MustCompile(`(?s)^\s*([^(]*?)\s*(?:\((.*)\))?((?:\s+(?:unsigned|zerofill))*)\s*(?:/\*.*)?$`)
	quotedLabel  = regexp.MustCompile(`(?s)'((?:[^'\\]|''|\\.)*)'`)
	labelEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\0`, "\x00", `\n`, "\n", `\r`, "\r")
)

// parseDeclaredType reads a type such as decimal(12,2) unsigned or enum('a','b'). SQLite accepts any words as a type;
// those that do not have this form get no modifiers.
func parseDeclaredType(declared string, typeID uint32) (base schema.Base, labels []string) {
	base.TypeID = typeID
	parts := declaredType.FindStringSubmatch(declared)
	if parts == nil {
		base.Name = strings.ToLower(declared)
		return base, nil
	}
	base.Name, base.Unsigned = strings.ToLower(parts[1]), strings.Contains(parts[3], "unsigned")
	if base.Name == "enum" || base.Name == "set" {
		for _, label := range quotedLabel.FindAllStringSubmatch(parts[2], -1) {
			labels = append(labels, labelEscapes.Replace(label[1]))
		}
		return base, labels
	}
	firstText, secondText, _ := strings.Cut(parts[2], ",")
	first, err := strconv.Atoi(strings.TrimSpace(firstText))
	if err != nil || first < 0 {
		return base, nil
	}
	switch typeID {
	case pgtype.NumericOID:
		if base.Name != "bigint" { // unsigned, whose number is a display width
			scale, _ := strconv.Atoi(strings.TrimSpace(secondText)) // none is zero
			base.Precision, base.Scale = &first, &scale
		}
	case pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		base.Precision = &first
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.ByteaOID, pgtype.BitOID:
		base.Length = first
	}
	return base, nil
}
