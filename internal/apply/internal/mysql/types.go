package mysql

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// The server's limits.
const (
	maxKeyBytes       = 3072
	maxRowBytes       = 60000 // of 65,535, which leaves room for columns of the user's own
	maxCharLength     = 255
	maxDigits         = 65
	maxDecimals       = 30
	bytesPerCharacter = 4
	fixedBytes        = 32 // enough for a value of any type that has no length
)

// choice is the type of one column. Text and bytes get their length only once those of all columns are known.
type choice struct {
	fixed     string // the whole type, if it has no length
	size      int    // the bytes that such a type takes
	isBytes   bool
	length    int // zero for no limit
	padded    bool
	collation string
}

func (c choice) unit() int {
	if c.isBytes {
		return 1
	}
	return bytesPerCharacter
}

func (c choice) bytes() int {
	const pointerBytes = 12
	if c.fixed != "" {
		return cmp.Or(c.size, fixedBytes)
	}
	return cmp.Or(c.length*c.unit(), pointerBytes)
}

func (c choice) String() string {
	if c.fixed != "" {
		return c.fixed
	}
	unlimited, limited := "longtext", "char"
	if c.isBytes {
		unlimited, limited = "longblob", "binary"
	}
	if !c.padded || c.length > maxCharLength {
		limited = "var" + limited
	}
	spelt := unlimited
	if c.length > 0 {
		spelt = engine.Sized(limited, c.length)
	}
	if c.collation != "" {
		spelt += " COLLATE " + c.collation
	}
	return spelt
}

func (m *Engine) PrepareTypes(context.Context, engine.Design) (bool, error) { return false, nil }

// AddLabel has nothing to do: an ENUM is its column's own, and gets a label by Retype.
func (m *Engine) AddLabel(context.Context, *engine.Column, string) error { return nil }

func (m *Engine) ColumnTypes(_ context.Context, d engine.Design) ([]string, error) {
	choices := make([]choice, len(d.Columns))
	var key, others []*choice
	for i := range d.Columns {
		choices[i] = m.choose(d, &d.Columns[i])
		if d.InKey(&d.Columns[i]) {
			key = append(key, &choices[i])
		} else {
			others = append(others, &choices[i])
		}
	}
	fitRow(others, maxRowBytes-fitKey(key))
	types := make([]string, len(choices))
	for i := range choices {
		types[i] = choices[i].String()
	}
	return types, nil
}

// fitKey gives each part of a key its own length if the index has room, and else an equal share of what the shorter ones leave.
// It returns the bytes that the key takes.
func fitKey(key []*choice) int {
	wanted := func(c *choice) int {
		if c.fixed == "" && c.length == 0 {
			return maxKeyBytes
		}
		return c.bytes()
	}
	slices.SortStableFunc(key, func(a, b *choice) int { return cmp.Compare(wanted(a), wanted(b)) })
	room := maxKeyBytes
	for i, part := range key {
		if part.fixed == "" {
			part.length = min(wanted(part), room/(len(key)-i)) / part.unit()
		}
		room -= part.bytes()
	}
	return maxKeyBytes - room
}

// fitRow takes the limit off the widest columns until the others fit a row: a column without one is stored apart.
func fitRow(columns []*choice, room int) {
	for _, c := range columns {
		room -= c.bytes() + 2 // for its length
	}
	slices.SortStableFunc(columns, func(a, b *choice) int { return cmp.Compare(b.bytes(), a.bytes()) })
	for _, widest := range columns {
		if room < 0 && widest.fixed == "" {
			room += widest.bytes()
			widest.length = 0
			room -= widest.bytes()
		}
	}
}

var plainTypes = map[uint32]choice{
	pgtype.BoolOID: {fixed: "boolean", size: 1}, pgtype.Int2OID: {fixed: "smallint", size: 2},
	pgtype.Int4OID: {fixed: "int", size: 4}, pgtype.Int8OID: {fixed: "bigint", size: 8},
	pgtype.Float4OID: {fixed: "double", size: 8}, pgtype.Float8OID: {fixed: "double", size: 8},
	pgtype.UUIDOID: {fixed: "char(36)", size: 36 * bytesPerCharacter}, pgtype.ByteaOID: {isBytes: true},
	pgtype.DateOID: {fixed: "date", size: 3}, pgtype.TimeOID: {fixed: "time(6)", size: 6},
	pgtype.TimestampOID: {fixed: "datetime(6)", size: 8}, pgtype.TimestamptzOID: {fixed: "datetime(6)", size: 8},
}

// ownType matches the types of a MySQL source that any server has, and that have no length.
var ownType = regexp.MustCompile(`^((tiny|small|medium|big)?int|decimal|float|double|bit|date|datetime|time|timestamp)\b(\(\d+(,\d+)?\))?( unsigned)?`)

func (m *Engine) choose(d engine.Design, c *schema.Column) choice {
	base, fromMySQL := c.Base, d.From(sqldb.MySQL)
	switch {
	case d.From(sqldb.SQLite) && !engine.CheckedBySQLite(c.TypeID), c.Array:
		return choice{}
	case base.Name == "":
		return plainTypes[c.TypeID] // a decimal is text: a row does not give its scale
	case d.From(sqldb.SQLite) && c.TypeID == pgtype.NumericOID:
		return chooseDecimal(schema.Base{}) // SQLite keeps no limit that it is given
	case d.From(sqldb.SQLite):
		return plainTypes[c.TypeID]
	case (base.Name == "enum" || base.Name == "set" && fromMySQL) && len(c.Labels) > 0 && !slices.ContainsFunc(c.Labels, isAwkward):
		return choice{fixed: base.Name + "(" + engine.Joined(c.Labels, ",", quoteLabel) + ")", size: 8}
	case fromMySQL && base.Name == "year":
		return choice{fixed: "year", size: 1}
	case fromMySQL && base.Name == "json" && !m.isMariaDB:
		return choice{fixed: "json"}
	case fromMySQL && base.Name == "timestamp" && !d.InKey(c):
		return choice{fixed: cmp.Or(ownType.FindString(c.Type), "timestamp(6)") + " NULL", size: 8} // else an old server stamps it
	case fromMySQL && base.Name != "timestamp" && ownType.MatchString(c.Type):
		return choice{fixed: ownType.FindString(c.Type), size: plainTypes[base.TypeID].size}
	case base.TypeID == pgtype.NumericOID:
		return chooseDecimal(base)
	case base.TypeID == sqldb.MoneyOID:
		const moneyDigits = 19
		return choice{fixed: engine.Sized("decimal", moneyDigits+2, *cmp.Or(base.Scale, new(2)))}
	case base.TypeID == pgtype.OIDOID:
		return choice{fixed: "int unsigned", size: 4}
	}
	chosen := plainTypes[base.TypeID]
	if word, _, isTime := strings.Cut(chosen.fixed, "(6)"); isTime && base.Precision != nil {
		chosen.fixed = engine.Sized(word, *base.Precision)
	}
	switch base.Name {
	case "varchar", "varbinary":
		chosen.length = base.Length
	case "bpchar", "char", "binary":
		chosen.length, chosen.padded = base.Length, !d.InKey(c) || chosen.isBytes
	}
	// A key stays exact: when a polled key changes only in case, the delete of the old one must not find the new.
	if fromMySQL && !chosen.isBytes && !d.InKey(c) && slices.Contains(m.collations, c.Collation) {
		chosen.collation = c.Collation
	}
	return chosen
}

// chooseDecimal gives a decimal without limits the widest type, and one that is wider still text.
func chooseDecimal(base schema.Base) choice {
	whole, fraction := maxDigits-maxDecimals, maxDecimals
	if base.Precision != nil {
		whole, fraction = engine.Digits(base)
	}
	if whole+fraction > maxDigits || fraction > maxDecimals {
		return choice{}
	}
	return choice{fixed: engine.Sized("decimal", whole+fraction, fraction)}
}

// isAwkward reports whether the server would change a label, or its catalog would not show it as it is.
func isAwkward(label string) bool {
	const maxLabel, lastInCatalog = 255, 0xffff
	return len(label) > maxLabel || strings.HasSuffix(label, " ") ||
		strings.ContainsFunc(label, func(char rune) bool { return char > lastInCatalog || unicode.IsControl(char) })
}

func quoteLabel(label string) string {
	return string(appendLiteral(nil, engine.Cell{Text: []byte(label)}))
}
