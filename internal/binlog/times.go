package binlog

import (
	"strconv"
	"time"
)

// A packed time, as MySQL computes with them, has its microseconds in the lowest 24 bits.
const microsBits = 24

func appendTemporal(dst []byte, c *Column, in *cursor) []byte {
	switch c.kind {
	case timestampType:
		return appendTimestamp(dst, in.big(4), readMicros(in))
	case datetimeType:
		const zero = 1 << 39
		return appendFraction(appendDatetime(dst, in.big(5)-zero), readMicros(in))
	case timeType:
		dst, micros := appendTime(dst, readTime(in))
		return appendFraction(dst, micros)
	case dateType:
		date := in.little(3)
		return appendDate(dst, date>>9, date>>5&15, date&31)
	case yearType:
		year := in.little(1)
		if year > 0 {
			year += 1900
		}
		return strconv.AppendUint(dst, year, 10)
	}
	return appendOldTemporal(dst, c.kind, in)
}

// appendOldTemporal reads the formats from before fractions of seconds, most of which are decimal digits in an integer.
func appendOldTemporal(dst []byte, kind byte, in *cursor) []byte {
	switch kind {
	case oldTimestampType:
		return appendTimestamp(dst, in.little(4), 0)
	case oldDatetimeType:
		digits := in.little(8)
		dst = append(appendDate(dst, digits/1e10, digits/1e8%100, digits/1e6%100), ' ')
		return appendClock(dst, digits/1e4%100, digits/100%100, digits%100)
	}
	digits := int64(in.little(3)<<40) >> 40
	if digits < 0 {
		dst, digits = append(dst, '-'), -digits
	}
	return appendClock(dst, uint64(digits/1e4), uint64(digits/100%100), uint64(digits%100))
}

// microsPerUnit is what the fraction counts in, by its size in bytes.
var microsPerUnit = [...]uint64{0, 10_000, 100, 1}

// readMicros reads the rest of a value as its fraction.
func readMicros(in *cursor) uint64 {
	size := len(in.rest)
	return in.big(size) * microsPerUnit[size]
}

// readTime packs a TIME. It is stored as one signed number, of seconds and fraction together, with its first bit inverted.
func readTime(in *cursor) int64 {
	fractionSize := len(in.rest) - 3
	fractionBits := 8 * fractionSize
	number := int64(in.big(len(in.rest))) - 1<<(23+fractionBits)
	size := max(number, -number)
	packed := size>>fractionBits<<microsBits + size&(1<<fractionBits-1)*int64(microsPerUnit[fractionSize])
	if number < 0 {
		return -packed
	}
	return packed
}

func appendTime(dst []byte, packed int64) (_ []byte, micros uint64) {
	if packed < 0 {
		dst, packed = append(dst, '-'), -packed
	}
	clock := uint64(packed) >> microsBits
	return appendClock(dst, clock>>12&1023, clock>>6&63, clock&63), uint64(packed) & (1<<microsBits - 1)
}

// appendDatetime takes the part of a packed time above its microseconds.
func appendDatetime(dst []byte, fields uint64) []byte {
	dst = append(appendPackedDate(dst, fields), ' ')
	return appendClock(dst, fields>>12&31, fields>>6&63, fields&63)
}

func appendPackedDate(dst []byte, fields uint64) []byte {
	months := fields >> 22 & (1<<17 - 1)
	return appendDate(dst, months/13, months%13, fields>>17&31)
}

func appendTimestamp(dst []byte, seconds, micros uint64) []byte {
	if seconds == 0 && micros == 0 {
		return append(dst, "0000-00-00 00:00:00"...)
	}
	year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
	dst = append(appendDate(dst, uint64(year), uint64(month), uint64(day)), ' ')
	dst = appendClock(dst, seconds/3600%24, seconds/60%60, seconds%60)
	return append(appendFraction(dst, micros), "+00"...)
}

// isEndOfTime reports whether a TIMESTAMP(6) is the highest, which MariaDB 11.5 moved from 2038 to 2106.
func isEndOfTime(stored []byte) bool {
	in := cursor{rest: stored}
	return in.big(4)|1<<31 == 1<<32-1 && in.big(3) == 999_999
}

func appendDate(dst []byte, year, month, day uint64) []byte {
	return appendPair(append(appendPair(append(appendPair(appendPair(dst, year/100), year), '-'), month), '-'), day)
}

func appendClock(dst []byte, hours, minutes, seconds uint64) []byte {
	if hours >= 100 {
		dst = strconv.AppendUint(dst, hours/100, 10)
	}
	return appendPair(append(appendPair(append(appendPair(dst, hours), ':'), minutes), ':'), seconds)
}

func appendPair(dst []byte, number uint64) []byte {
	return append(dst, '0'+byte(number/10%10), '0'+byte(number%10))
}

// appendFraction leaves out the zeros at its end, as PostgreSQL does.
func appendFraction(dst []byte, micros uint64) []byte {
	if micros == 0 {
		return dst
	}
	digits := 6
	for ; micros%10 == 0 && digits > 1; digits-- {
		micros /= 10
	}
	return appendPadded(append(dst, '.'), micros, digits)
}
