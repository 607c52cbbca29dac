package debezium

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cdc/codec"
)

// postgres is Debezium's connector for PostgreSQL.
type postgres struct{ database string }

func (postgres) skipsKeyChangeAsUpdate() bool { return false }

func (postgres) sourceSchema() string {
	return sourceSchema("postgresql", required("string", "schema"), required("string", "table"), optional("int64", "txId"), optional("int64", "lsn"),
		optional("int64", "xmin"), optional("string", "origin"), optional("int64", "origin_lsn"))
}

func (p postgres) names(table *codec.Table) (database, names string) {
	return p.database, `,"schema":` + quote(table.Schema) + `,"table":` + quote(table.Name)
}

// ownLSN is where a change was logged, or the point at which a row was copied.
func ownLSN(change *codec.Change) uint64 {
	return cmp.Or(change.LSN, change.Place.Transaction.CommitLSN)
}

func (postgres) appendSequence(dst []byte, change *codec.Change) []byte {
	if prior := change.Place.Transaction.PriorEnd; prior == 0 {
		dst = append(dst, `,"sequence":"[null,\"`...)
	} else {
		dst = append(appendInteger(append(dst, `,"sequence":"[\"`...), prior), `\",\"`...)
	}
	return append(appendInteger(dst, ownLSN(change)), `\"]"`...)
}

func (postgres) appendPosition(dst []byte, change *codec.Change) []byte {
	dst = appendUnlessZero(append(dst, `,"txId":`...), uint64(change.Place.Transaction.XID))
	return append(appendInteger(append(dst, `,"lsn":`...), ownLSN(change)), `,"xmin":null,"origin":null,"origin_lsn":null`...)
}

func appendInteger(dst []byte, number uint64) []byte { return strconv.AppendUint(dst, number, 10) }

func appendUnlessZero(dst []byte, number uint64) []byte {
	if number == 0 {
		return append(dst, "null"...)
	}
	return appendInteger(dst, number)
}

// firstUserOID is the least that a type can have which PostgreSQL does not come with.
const firstUserOID = 16384

var (
	plainStrings = strings.Fields("text varchar bpchar char name citext isbn inet cidr macaddr macaddr8 int4range int8range numrange daterange tsrange tstzrange")
	namedStrings = map[string]string{"json": "Json", "jsonb": "Json", "uuid": "Uuid", "xml": "Xml", "ltree": "Ltree", "tsvector": "Tsvector"}

	// Debezium knows these, but not arrays of them.
	withoutArrays = strings.Fields("money name bit varbit interval xml point")
)

func (postgres) typeOf(s *Settings, column codec.Column, declared codec.DeclaredColumn) *connectType {
	element := postgresScalar(s, declared)
	if element == nil || !column.Array {
		return element
	}
	isEnum := len(declared.Labels) > 0
	ofDomain := column.TypeID >= firstUserOID && column.BaseID < firstUserOID && strings.HasSuffix(declared.Type, "[]")
	if ofDomain || !isEnum && slices.Contains(withoutArrays, declared.Base) {
		return nil
	}
	form := arrayForm{delimiter: ',', hasNulls: !isEnum && declared.Base != "tsvector" && declared.Base != "isbn"}
	switch declared.Base {
	case "box":
		form.delimiter = ';'
	case "uuid": // Java's UUID from a name
		sum := md5.Sum([]byte(s.Placeholder))
		sum[6], sum[8] = sum[6]&0x0f|0x30, sum[8]&0x3f|0x80
		element.unavailable = fmt.Appendf(nil, `"%x-%x-%x-%x-%x"`, sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:])
	}
	return arrayType(s, element, form)
}

func postgresScalar(s *Settings, declared codec.DeclaredColumn) *connectType {
	name, modifier, precision := declared.Base, int(declared.Modifier), int(declared.Modifier)
	if modifier < 0 {
		precision = 6
	}
	switch {
	case len(declared.Labels) > 0:
		return stringType(s).named("io.debezium.data.Enum", "allowed", strings.Join(declared.Labels, ","))
	case slices.Contains(plainStrings, name):
		return stringType(s)
	case namedStrings[name] != "":
		return stringType(s).named("io.debezium.data." + namedStrings[name])
	}
	switch name {
	case "bool":
		return booleanType()
	case "int2":
		return integerType("int16")
	case "int4":
		return integerType("int32")
	case "int8", "oid":
		return integerType("int64")
	case "float4":
		return floatType(32, 32)
	case "float8":
		return floatType(64, 64)
	case "numeric":
		if modifier < 0 {
			return variableDecimalType(s)
		}
		modifier -= 4 // then its top half is the precision, and its lowest 11 bits the scale with a sign
		return decimalType(s, modifier>>16, (modifier&0x7ff^0x400)-0x400)
	case "money":
		return moneyType(s)
	case "bytea":
		return binaryType(s)
	case "bit", "varbit":
		if modifier < 0 {
			modifier = math.MaxInt32
		}
		return bitsType(s, modifier, true)
	case "date":
		return dateType(s)
	case "time":
		return timeType(s, precision <= 3)
	case "timetz":
		return zonedTimeType()
	case "timestamp":
		return timestampType(s, precision)
	case "timestamptz":
		return zonedTimestampType(precision)
	case "interval":
		return intervalType(s)
	case "hstore":
		return hstoreType(s)
	}
	return postgresShape(s, name)
}

// moneyType reads "-$1,234.50".
func moneyType(s *Settings) *connectType {
	t := decimalType(s, 0, 2)
	var digits []byte
	encode := t.encode
	t.encode = func(dst, text []byte) ([]byte, error) {
		digits = slices.DeleteFunc(append(digits[:0], text...), func(char byte) bool { return char == '$' || char == ',' })
		return encode(dst, digits)
	}
	return t
}

// computedDefaults has the types whose defaults Debezium reads, each with what it takes for one that a function computes.
var computedDefaults = map[string]string{
	"bool": "f", "int2": "0", "int4": "0", "int8": "0", "float4": "0", "float8": "0", "numeric": "0", "bit": "0", "varbit": "0",
	"text": "", "varchar": "", "bpchar": "", "xml": "", "json": "{}", "jsonb": "{}", "uuid": "00000000-0000-0000-0000-000000000000",
	"date": "1970-01-01", "timestamp": "1970-01-01", "timestamptz": "1970-01-01", "time": "00:00:00", "interval": "00:00:00",
}

var (
	postgresLiteral = regexp.MustCompile(`^(?:'((?:[^']|'')*)'(?:::[^']+)?|([0-9.]+|true|false))$`)
	postgresCall    = regexp.MustCompile(`^(?:\(?[\w.]+\(.*\)|(?:CURRENT_(?:TIMESTAMP|TIME|DATE)|LOCALTIME|LOCALTIMESTAMP)$)`)
)

func (postgres) defaultOf(column codec.Column, declared codec.DeclaredColumn) (text string, has bool) {
	computed, isRead := computedDefaults[declared.Base]
	isEnum := len(declared.Labels) > 0
	if column.Array || column.TypeID != column.BaseID || !isRead && !isEnum {
		return "", false
	}
	if literal := postgresLiteral.FindStringSubmatch(declared.Default); literal != nil {
		return strings.ReplaceAll(literal[1], "''", "'") + literal[2], true
	}
	return computed, isRead && postgresCall.MatchString(declared.Default)
}
