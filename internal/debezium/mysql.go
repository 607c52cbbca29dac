package debezium

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"cdc/codec"
	"cdc/internal/jsontext"
)

// mysql is Debezium's connector for MySQL. It serves MariaDB too.
type mysql struct{}

func (mysql) skipsKeyChangeAsUpdate() bool { return true }

func (mysql) sourceSchema() string {
	return sourceSchema("mysql", optional("string", "table"), required("int64", "server_id"), optional("string", "gtid"), required("string", "file"),
		required("int64", "pos"), required("int32", "row"), optional("int64", "thread"), optional("string", "query"))
}

func (mysql) names(table *codec.Table) (database, names string) {
	return table.Schema, `,"table":` + quote(table.Name)
}

func (mysql) appendSequence(dst []byte, _ *codec.Change) []byte {
	return append(dst, `,"sequence":null`...)
}

func (mysql) appendPosition(dst []byte, change *codec.Change) []byte {
	tx := &change.Place.Transaction
	dst = append(appendInteger(append(dst, `,"server_id":`...), uint64(tx.Binlog.ServerID)), `,"gtid":`...)
	if tx.GTID == "" {
		dst = append(dst, "null"...)
	} else {
		dst = jsontext.AppendString(dst, []byte(tx.GTID))
	}
	dst = jsontext.AppendString(append(dst, `,"file":`...), []byte(tx.Binlog.File))
	dst = appendInteger(append(appendInteger(append(dst, `,"pos":`...), change.LSN), `,"row":`...), uint64(change.Row))
	thread := tx.Binlog.Thread
	if change.Operation == codec.Truncate {
		thread = 0
	}
	return append(appendUnlessZero(append(dst, `,"thread":`...), uint64(thread)), `,"query":null`...)
}

// mysqlIntegers has each type's kind when it has a sign, and when it has none.
var mysqlIntegers = map[string][2]string{
	"tinyint": {"int8", "int16"}, "smallint": {"int16", "int32"}, "mediumint": {"int32", "int32"}, "int": {"int32", "int64"},
}

var mysqlModifiers = regexp.MustCompile(`^\w+\((\d+)(?:,(\d+))?\)`)

func (mysql) typeOf(s *Settings, _ codec.Column, declared codec.DeclaredColumn) *connectType {
	var size, scale int
	if found := mysqlModifiers.FindStringSubmatch(declared.Type); found != nil {
		size, _ = strconv.Atoi(found[1])
		scale, _ = strconv.Atoi(found[2])
	}
	unsigned := strings.Contains(declared.Type, " unsigned")
	switch name := declared.Base; name {
	case "tinyint", "smallint", "mediumint", "int":
		if unsigned {
			return integerType(mysqlIntegers[name][1])
		}
		return integerType(mysqlIntegers[name][0])
	case "bigint":
		if unsigned {
			return unsignedBigintType(s)
		}
		return integerType("int64")
	case "year":
		return integerType("int32").named("io.debezium.time.Year")
	case "float":
		if size > 0 {
			return floatType(32, 64)
		}
		return floatType(32, 32)
	case "double":
		return floatType(64, 64)
	case "decimal":
		return decimalType(s, size, scale)
	case "bit":
		return bitsType(s, size, false)
	case "date":
		return dateType(s)
	case "time":
		return timeType(s, false)
	case "datetime":
		return timestampType(s, size)
	case "timestamp":
		t := zonedTimestampType(size)
		t.encodeCopied = zonedTimestampType(shortest).encode
		return t
	case "enum":
		return labelsType(s, "io.debezium.data.Enum", declared.Labels)
	case "set":
		return labelsType(s, "io.debezium.data.EnumSet", declared.Labels)
	case "json":
		return mysqlJSONType(s)
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "uuid", "inet4", "inet6":
		return stringType(s)
	case "point", "geometry", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection", "geometrycollection":
		return mysqlShape(s, name == "point")
	}
	return binaryType(s)
}

func unsignedBigintType(s *Settings) *connectType {
	if s.UnsignedBigints == "precise" {
		return preciseType(s, 20, 0)
	}
	t := integerType("int64")
	encode := t.encode
	t.encode = func(dst, text []byte) ([]byte, error) {
		const greatest = "9223372036854775807"
		if len(text) > len(greatest) || len(text) == len(greatest) && string(text) > greatest {
			return nil, &unfit{"is too large for a signed 64-bit integer", "-o bigint.unsigned.handling.mode=precise"}
		}
		return encode(dst, text)
	}
	return t
}

func labelsType(s *Settings, name string, labels []string) *connectType {
	escaped := make([]string, len(labels))
	for i, label := range labels {
		escaped[i] = strings.ReplaceAll(label, ",", `\,`)
	}
	return stringType(s).named(name, "allowed", strings.Join(escaped, ","))
}

// mysqlJSONType drops the spaces between tokens. Only a copied row, which Debezium gets from a SELECT, keeps them.
func mysqlJSONType(s *Settings) *connectType {
	t := stringType(s).named("io.debezium.data.Json")
	t.zero, t.encodeCopied = "{}", t.encode
	t.encode = func(dst, text []byte) ([]byte, error) {
		dst = append(dst, '"')
		inString, copied := false, 0
		for at := 0; at < len(text); at++ {
			switch char := text[at]; {
			case char == '\\':
				at++
			case char == '"':
				inString = !inString
			case char == ' ' && !inString:
				dst, copied = jsontext.AppendEscaped(dst, text[copied:at]), at+1
			}
		}
		return append(jsontext.AppendEscaped(dst, text[copied:]), '"'), nil
	}
	return t
}

var (
	mysqlLiteral = regexp.MustCompile(`^(?:b?'((?:[^'\\]|''|\\.)*)'|(-?[0-9.]+(?:e[+-]?[0-9]+)?))$`)
	mysqlEscapes = strings.NewReplacer("''", "'", `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00", `\'`, "'")
)

func (mysql) defaultOf(_ codec.Column, declared codec.DeclaredColumn) (text string, has bool) {
	isBinary := declared.Base == "binary" || declared.Base == "varbinary"
	literal := mysqlLiteral.FindStringSubmatch(declared.Default)
	switch digits, isHex := strings.CutPrefix(declared.Default, "0x"); {
	case strings.HasPrefix(strings.ToUpper(declared.Default), "CURRENT_TIMESTAMP"):
		return "1970-01-01", declared.NotNull || declared.Base == "datetime"
	case isHex && isBinary:
		return `\x` + digits, true
	case literal == nil:
		return "", false
	}
	switch text = mysqlEscapes.Replace(literal[1]) + literal[2]; {
	case isBinary:
		return `\x` + hex.EncodeToString([]byte(text)), true
	case strings.HasSuffix(declared.Type, " zerofill"):
		for len(text) > 1 && text[0] == '0' && text[1] != '.' {
			text = text[1:]
		}
	case strings.HasPrefix(text, "0000-00-00") && (strings.HasPrefix(declared.Base, "date") || declared.Base == "timestamp"):
		return "1970-01-01", declared.NotNull
	}
	return text, true
}
