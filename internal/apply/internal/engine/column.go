package engine

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Kind says how a column reads a value, as far as that can change it without an error.
type Kind byte

// The kinds.
const (
	OtherKind Kind = iota
	TextKind
	LabelKind // MySQL's ENUM and SET
	BooleanKind
	ExactKind // integers and decimals
	MoneyKind
	YearKind
	Float32Kind
	Float64Kind
	DateKind
	TimeKind
	TimestampKind
	IntervalKind
	BytesKind
	BitsKind      // takes bits or a number
	BitStringKind // takes only bits
	JSONKind      // respells a document

	// SQLite's columns take any value, and differ in what they make of it.
	TextAffinity
	NumericAffinity // turns text into a number where it can
	RealAffinity
	NoAffinity
)

// AnyScale is the Scale of a column that keeps every decimal.
const AnyScale = math.MaxInt

// Rules are what holds for all columns of an engine.
type Rules struct {
	NoZeroByte    bool // text cannot hold one
	NoZeroDate    bool // a month or a day cannot be 00
	OnlyFinite    bool // there is no NaN or infinity, and no year before 0 or after 9999
	BytesAsHex    bool // bytes are sent as \x and hex digits
	StripsPadding bool // a CHAR loses the spaces at its end
	CutsToBytes   bool // text that is over a limit in bytes is cut without an error
	TakesEvents   bool // an event spells a value of this engine's as the engine reads it
	Money         sqldb.MoneyScale
}

// Column is a column of the destination.
type Column struct {
	Name, Quoted string
	Declared     string // its type, as the catalog shows it
	Twin         string // the type that gives a column of another table the same limits
	Rules        *Rules
	Generated    bool
	FillsNull    bool // the server would put the time or a new number in a null's place
	Fixed        bool // an identity that UPDATE may not set
	IsNamedType  bool // its type is one that PrepareTypes may change
	Outdated     bool // its named type has been set aside for a newer one

	Kind    Kind
	Scale   int    // the decimals that it keeps
	Length  int    // the characters or bytes that it keeps; zero for all
	InBytes bool   // its Length does not count characters
	Padded  bool   // it fills up a shorter value
	Zoned   bool   // it takes a time in any zone
	Finest  string // the last field that an interval keeps, if not seconds
	Array   bool   // the limits are those of its elements
	Flag    bool   // it is declared as a boolean, though it holds a number
	Numeric bool   // its declared type names a number
	Mixed   bool   // it is to hold a short decimal as a number, and a long one as text

	Labels map[string]bool // of an enum
	Enum   string          // the quoted name of that enum, where it is a type of its own

	Holds    uint32 // the type of which it holds every value, if there is one
	Cast     string // its type without limits, since a cast to a limited type cuts silently
	Compared string // follows its name in a comparison
	Equals   string // its type's operator
}

// NewColumn returns a column that the engine has yet to give its limits.
func NewColumn(driver sqldb.Driver, rules *Rules, name, declared string) *Column {
	return &Column{Name: name, Quoted: driver.Quote(name), Declared: declared, Twin: declared, Rules: rules, Scale: AnyScale, Equals: "="}
}

// SQL is the column's name in a statement.
func (c *Column) SQL() string { return c.Quoted }

var typePattern = regexp.MustCompile(`^([\w."]*)[^(]*(?:\((\d+)(?:,(-?\d+))?\))?`)

// SetLimits reads a type as PostgreSQL or MySQL shows it, such as numeric(12,2), and returns its first word.
// A time without a precision keeps timeScale decimals.
func (c *Column) SetLimits(declared string, kinds map[string]Kind, timeScale int) (word string) {
	parts := typePattern.FindStringSubmatch(declared)
	word = parts[1]
	size, sizeErr := strconv.Atoi(parts[2])
	decimals, decimalsErr := strconv.Atoi(parts[3])
	c.Kind = kinds[word]
	switch {
	case c.Kind == TextKind, word == "binary":
		c.Length = size
		c.Padded = sizeErr == nil && !strings.Contains(declared, "var")
	case c.Kind == LabelKind:
	case decimalsErr == nil:
		c.Scale = decimals
	case c.Kind == ExactKind && word != "numeric", c.Kind == YearKind:
		c.Scale = 0
	case c.Kind >= DateKind && c.Kind <= IntervalKind && sizeErr == nil:
		c.Scale = size
	case c.Kind >= DateKind && c.Kind <= IntervalKind:
		c.Scale = timeScale
	}
	return word
}

// SourceType is what is known of the type of a value in an event.
type SourceType struct {
	ID    uint32 // PostgreSQL's OID, behind any domain if a description has told of it; of an array, its elements'
	Array bool
	Same  bool // the column has this very type, limits and all, on the same engine
}

// FirstCustomType is the lowest OID of an enum or a domain. A row does not say what is behind such a type.
const FirstCustomType = 10000

var builtInTypes = pgtype.NewMap()

const moneyArrayOID = 791

// TypeOfRow is the type of a value that has only its TypeId.
func TypeOfRow(typeID uint32) SourceType {
	if known, ok := builtInTypes.TypeForOID(typeID); ok {
		if array, ok := known.Codec.(*pgtype.ArrayCodec); ok {
			return SourceType{ID: array.ElementType.OID, Array: true}
		}
	}
	if typeID == moneyArrayOID {
		return SourceType{ID: sqldb.MoneyOID, Array: true}
	}
	return SourceType{ID: typeID}
}

// TypeOf is the type of a described column. A label, or a value of any other type of the user's, is text.
func TypeOf(c *schema.Column) SourceType {
	switch {
	case c.Base.Name == "":
		return TypeOfRow(c.TypeID)
	case c.Base.TypeID >= FirstCustomType:
		return SourceType{ID: pgtype.TextOID, Array: c.Array}
	}
	return SourceType{ID: c.Base.TypeID, Array: c.Array}
}

// Scalar is the type of the value as a whole, which for an array is text.
func (s SourceType) Scalar() uint32 {
	if s.Array {
		return pgtype.TextOID
	}
	return s.ID
}

// CheckedBySQLite reports whether SQLite gives a declared type any meaning. Its times, JSON and UUIDs may hold anything.
func CheckedBySQLite(typeID uint32) bool {
	return isNumber(typeID) || typeID == pgtype.BoolOID || typeID == pgtype.ByteaOID
}

// Sized spells a type with its modifiers, such as numeric(12,2).
func Sized(name string, modifiers ...int) string {
	return name + "(" + Joined(modifiers, ",", strconv.Itoa) + ")"
}

// ScaleOf is a decimal's scale, which is zero if only its precision was declared.
func ScaleOf(base schema.Base) int {
	if base.Scale == nil {
		return 0
	}
	return *base.Scale
}

// Digits is how many digits a decimal of limited precision has before its point, and after it.
// PostgreSQL's scale may be negative, or above the precision.
func Digits(base schema.Base) (whole, fraction int) {
	return max(0, *base.Precision-ScaleOf(base)), max(0, ScaleOf(base))
}
