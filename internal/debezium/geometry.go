package debezium

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
)

// The kinds of shape in well-known binary.
const (
	wkbPoint      = 1
	wkbLineString = 2
	wkbPolygon    = 3
)

func shapeType(name string, fields ...string) *connectType {
	t := structOf(fields...).named("io.debezium.data.geometry." + name)
	t.logical += `,"doc":"Geometry (` + strings.ToUpper(name) + `)"`
	return t
}

func pointType() *connectType {
	return shapeType("Point", required("double", "x"), required("double", "y"), optional("bytes", "wkb"), optional("int32", "srid"))
}

func geometryType(s *Settings) *connectType {
	extensions := connectType{kind: "map", inner: `,"keys":` + required("string", "") + `,"values":` + required("string", "")}
	t := structOf(required("bytes", "wkb"), optional("int32", "srid"), extensions.schema(true, "", "extensions"))
	t.logical, t.unavailable = `,"name":"io.debezium.data.geometry.Geometry","version":2,"doc":"Geometry"`, appendGeometry(nil, []byte(s.Placeholder), 0, "null")
	return t
}

func appendWKB(dst, wkb []byte, srid uint32) []byte {
	return appendUnlessZero(append(appendBase64(append(dst, `"wkb":`...), wkb), `,"srid":`...), uint64(srid))
}

func appendGeometry(dst, wkb []byte, srid uint32, extensions string) []byte {
	return append(append(append(appendWKB(append(dst, '{'), wkb, srid), `,"extensions":`...), extensions...), '}')
}

func appendPoint(dst []byte, x, y float64, srid uint32) []byte {
	dst = appendFloat(append(appendFloat(append(dst, `{"x":`...), x, 64), `,"y":`...), y, 64)
	return append(appendWKB(append(dst, ','), wkbOf(wkbPoint, x, y), srid), '}')
}

func wkbOf(shape uint32, coordinates ...float64) []byte {
	order := binary.LittleEndian
	wkb := order.AppendUint32([]byte{1}, shape)
	if shape == wkbPolygon {
		wkb = order.AppendUint32(wkb, 1) // ring
	}
	if shape != wkbPoint {
		wkb = order.AppendUint32(wkb, uint32(len(coordinates)/2))
	}
	for _, coordinate := range coordinates {
		wkb = order.AppendUint64(wkb, math.Float64bits(coordinate))
	}
	return wkb
}

// postgresShape returns nil for a name that is none of PostgreSQL's own geometric types.
func postgresShape(s *Settings, name string) *connectType {
	// reading gives spell the numbers of a text: that many of them, or for zero any number of pairs.
	reading := func(t *connectType, zero string, count int, spell func(dst []byte, n []float64, bracket byte) []byte) *connectType {
		t.alwaysOptional = name != "point"
		t.zero, t.encode = zero, func(dst, text []byte) ([]byte, error) {
			var numbers []float64
			for word := range bytes.FieldsFuncSeq(text, func(char rune) bool { return strings.ContainsRune("()[]{}<>,", char) }) {
				number, err := strconv.ParseFloat(string(word), 64)
				if err != nil {
					return nil, err
				}
				numbers = append(numbers, number)
			}
			if len(numbers) == 0 || count > 0 && len(numbers) != count || count == 0 && len(numbers)%2 != 0 {
				return nil, errMalformed
			}
			return spell(dst, numbers, text[0]), nil
		}
		return t
	}
	extensions := `{"type":"` + name + `"}`
	switch name {
	case "point":
		return reading(pointType(), "0,0", 2, func(dst []byte, n []float64, _ byte) []byte { return appendPoint(dst, n[0], n[1], 0) })
	case "line":
		t := shapeType("Line", required("double", "a"), required("double", "b"), required("double", "c"))
		return reading(t, "0,1,0", 3, func(dst []byte, n []float64, _ byte) []byte {
			for i, lead := range []string{`{"a":`, `,"b":`, `,"c":`} {
				dst = appendFloat(append(dst, lead...), n[i], 64)
			}
			return append(dst, '}')
		})
	case "circle":
		t := shapeType("Circle", pointType().schema(false, "", "center"), required("double", "radius"))
		return reading(t, "0,0,0", 3, func(dst []byte, n []float64, _ byte) []byte {
			return append(appendFloat(append(appendPoint(append(dst, `{"center":`...), n[0], n[1], 0), `,"radius":`...), n[2], 64), '}')
		})
	case "box":
		return reading(geometryType(s), "0,0,1,1", 4, func(dst []byte, n []float64, _ byte) []byte {
			return appendGeometry(dst, wkbOf(wkbPolygon, n[0], n[1], n[0], n[3], n[2], n[3], n[2], n[1], n[0], n[1]), 0, extensions)
		})
	case "lseg":
		return reading(geometryType(s), "0,0,1,0", 4, func(dst []byte, n []float64, _ byte) []byte {
			return appendGeometry(dst, wkbOf(wkbLineString, n...), 0, extensions)
		})
	case "path":
		byBracket := map[byte]string{'0': extensions, '(': `{"type":"path","closed":"true"}`}
		return reading(geometryType(s), "0,0,1,0", 0, func(dst []byte, n []float64, bracket byte) []byte {
			if known := byBracket[bracket]; known != "" {
				return appendGeometry(dst, wkbOf(wkbLineString, n...), 0, known)
			}
			return appendGeometry(dst, wkbOf(wkbLineString, n...), 0, `{"type":"path","closed":"false"}`)
		})
	case "polygon":
		return reading(geometryType(s), "0,0,1,0,0,1", 0, func(dst []byte, n []float64, _ byte) []byte {
			if last := n[len(n)-2:]; last[0] != n[0] || last[1] != n[1] {
				n = append(n, n[0], n[1])
			}
			return appendGeometry(dst, wkbOf(wkbPolygon, n...), 0, extensions)
		})
	}
	return nil
}

// mysqlShape reads what MySQL stores: four bytes of SRID, and well-known binary.
func mysqlShape(s *Settings, isPoint bool) *connectType {
	t := geometryType(s)
	t.alwaysOptional, t.zeroJSON = true, string(appendGeometry(nil, wkbOf(wkbPoint, 0, 0), 0, "null"))
	if isPoint {
		t = pointType()
		t.zeroJSON = string(appendPoint(nil, 0, 0, 0))
	}
	t.encode = func(dst, text []byte) ([]byte, error) {
		const pointSize = 4 + 1 + 4 + 8 + 8
		order := binary.LittleEndian
		stored, err := appendBytea(nil, text)
		switch {
		case err != nil || len(stored) < 4 || isPoint && len(stored) != pointSize:
			return nil, errMalformed
		case isPoint:
			return appendPoint(dst, math.Float64frombits(order.Uint64(stored[9:])), math.Float64frombits(order.Uint64(stored[17:])), order.Uint32(stored)), nil
		}
		return appendGeometry(dst, stored[4:], order.Uint32(stored), "null"), nil
	}
	return t
}
