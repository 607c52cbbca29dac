package binlog

import (
	"regexp"
	"slices"
	"strings"

	"cdc/internal/schema"
)

// FillKind says how much the statement shows of what an added column holds in the rows that were there.
type FillKind int

// The kinds of fill.
const (
	FillUnknown FillKind = iota
	FillNull
	FillZero // NOT NULL without a default
	FillNumber
	FillString
)

// Fill is what an added column holds in the rows that were there.
type Fill struct {
	Kind FillKind
	Text string // the number or the string, as written
}

// fillOf reads a column's definition. The catalog's default would not do: frameworks drop it in the next statement.
func fillOf(definition []token) Fill {
	// Under old settings a TIMESTAMP has a default that nobody wrote.
	if len(definition) == 0 || contains(definition, "AS", "AUTO_INCREMENT", "SERIAL", "PRIMARY", "KEY") ||
		definition[0].is("TIMESTAMP") && !contains(definition, "NULL") {
		return Fill{}
	}
	at := slices.IndexFunc(definition, func(t token) bool { return t.is("DEFAULT") })
	switch {
	case at >= 0:
		return literal(definition[at+1:])
	case contains(definition, "NOT"):
		return Fill{Kind: FillZero}
	}
	return Fill{Kind: FillNull}
}

var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

// afterDefault are the words that show that a default has ended.
var afterDefault = []string{"NOT", "NULL", "COMMENT", "AFTER", "FIRST", "COLLATE", "CHECK", "UNIQUE", "INVISIBLE", "VISIBLE", "REFERENCES"}

func literal(rest []token) Fill {
	if end := slices.IndexFunc(rest[min(1, len(rest)):], func(t token) bool { return t.is(afterDefault...) }); end >= 0 {
		rest = rest[:1+end]
	}
	var written string
	for _, t := range rest {
		written += t.text
	}
	switch only := len(rest) == 1; {
	case only && rest[0].is("NULL"):
		return Fill{Kind: FillNull}
	case only && rest[0].is("TRUE"):
		return Fill{FillNumber, "1"}
	case only && rest[0].is("FALSE"):
		return Fill{FillNumber, "0"}
	case only && rest[0].kind == stringToken && isASCII([]byte(written)) && !strings.ContainsAny(written, `\'"`):
		return Fill{FillString, written}
	case len(rest) <= 4 && plainNumber.MatchString(written) && !slices.ContainsFunc(rest, func(t token) bool { return t.kind == stringToken || t.kind == nameToken }):
		return Fill{FillNumber, written}
	}
	return Fill{}
}

// ValueIn returns the text that the fill has in a column, or nil for null. known is false where only the server could say.
func (f Fill) ValueIn(column schema.Column) (value *string, known bool) {
	if f.Kind == FillNull || f.Kind == FillUnknown {
		return nil, f.Kind == FillNull && column.Nullable
	}
	if f.Kind == FillZero && column.Nullable { // that NOT was of something else
		return nil, false
	}
	text := f.Text
	switch base := column.Base; base.Name {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return f.number(0)
	case "decimal":
		if base.Scale != nil {
			return f.number(*base.Scale)
		}
	case "varchar", "char":
		fits := len(text) <= base.Length && !strings.HasSuffix(text, " ") && !strings.HasPrefix(column.Collation, "swe7")
		return &text, fits && f.Kind != FillNumber
	case "enum":
		return &text, f.Kind == FillString && slices.Contains(column.Labels, text)
	}
	return nil, false
}

// number spells the fill with so many decimals, unless the server would have rounded it.
func (f Fill) number(scale int) (value *string, known bool) {
	text := f.Text
	if f.Kind == FillZero {
		text = "0"
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if !plainNumber.MatchString(text) || len(fraction) > scale || strings.Trim(text, "0.") == "-" {
		return nil, false
	}
	if scale > 0 {
		whole += "." + fraction + strings.Repeat("0", scale-len(fraction))
	}
	return &whole, true
}
