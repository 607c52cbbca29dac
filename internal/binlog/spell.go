package binlog

import (
	"math"
	"strconv"

	"cdc/internal/scan"
)

// spell returns a value's text: the event's own bytes where those will do.
func (r *Rows) spell(c *Column, stored []byte) []byte {
	if c.compressed && len(stored) > 0 {
		if stored[0] == 0 {
			stored = stored[1:]
		} else if stored = r.inflate(stored); c.spelling == asIs {
			return r.keep(append(r.text, stored...))
		}
	}
	switch {
	case !c.varies:
		return r.keep(r.appendFixed(r.text, c, stored))
	case c.spelling == asIs:
		return stored
	}
	return r.keep(r.appendString(r.text, c, stored))
}

// keep takes r.text with one value appended. Earlier values may stay in an array that the text has outgrown.
func (r *Rows) keep(grown []byte) []byte {
	if len(grown) < len(r.text) { // after an error
		return nil
	}
	value := grown[len(r.text):len(grown):len(grown)]
	r.text = grown
	return value
}

func (r *Rows) note(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *Rows) inflate(packed []byte) []byte {
	var err error
	r.unpacked, err = r.inflater.append(r.unpacked[:0], packed)
	r.note(err)
	return r.unpacked
}

func (r *Rows) appendFixed(dst []byte, c *Column, stored []byte) []byte {
	in := cursor{rest: stored}
	switch c.kind {
	case tinyType, shortType, mediumType, longType, longLongType:
		number, spare := in.little(c.size), uint(64-8*c.size)
		if c.unsigned {
			return strconv.AppendUint(dst, number, 10)
		}
		return strconv.AppendInt(dst, int64(number<<spare)>>spare, 10)
	case decimalType:
		return appendDecimal(dst, stored, c.length, c.scale)
	case floatType:
		number := math.Float32frombits(uint32(in.little(4)))
		if number == 0 && r.Map.mariaDB {
			number = 0 // an underflow can store a negative zero, which its SELECT does not show
		}
		return scan.AppendFloat(dst, float64(number), 32)
	case doubleType:
		return scan.AppendFloat(dst, math.Float64frombits(in.little(8)), 64)
	case bitType:
		bits := in.big(c.size)
		for bit := c.length - 1; bit >= 0; bit-- {
			dst = append(dst, '0'+byte(bits>>bit&1))
		}
		return dst
	case enumType:
		return r.appendEnum(dst, c, in.little(c.size))
	case setType:
		return appendSet(dst, c, in.little(c.size))
	}
	return appendTemporal(dst, c, &in)
}

// appendEnum gives the empty string for zero, which a lenient session stores in place of a label that does not exist.
func (r *Rows) appendEnum(dst []byte, c *Column, number uint64) []byte {
	switch {
	case number == 0:
		return dst
	case number > uint64(len(c.labels)):
		r.note(errMalformed)
		return dst
	}
	return append(dst, c.labels[number-1]...)
}

// appendSet puts a comma only after some text, as the server does where a set has the empty label.
func appendSet(dst []byte, c *Column, members uint64) []byte {
	start := len(dst)
	for i, label := range c.labels {
		if members>>i&1 == 0 {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, label...)
	}
	return dst
}

func (r *Rows) appendString(dst []byte, c *Column, stored []byte) []byte {
	var err error
	// The log cuts the zeros off the end of a BINARY.
	var whole [16]byte
	switch c.spelling {
	case asConverted:
		dst, err = c.charset.appendUTF8(dst, stored)
	case asJSON:
		dst, err = r.json.append(dst, stored)
	case asUUID:
		copy(whole[:], stored)
		dst = appendUUID(dst, whole[:])
	case asInet4:
		copy(whole[:], stored)
		dst = appendInet4(dst, whole[:4])
	case asInet6:
		copy(whole[:], stored)
		dst = appendInet6(dst, whole)
	default:
		dst = scan.AppendBytea(dst, stored)
		for size := len(stored); c.kind == charType && size < c.length; size++ {
			dst = append(dst, "00"...)
		}
	}
	r.note(err)
	return dst
}
