package binlog

import (
	"encoding/hex"
	"net/netip"
	"strconv"
)

// A decimal is stored in groups of nine digits from its point outwards. groupSizes has the bytes of a group by its digits.
const groupDigits = 9

var groupSizes = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

func decimalSize(precision, scale int) int {
	whole := precision - scale
	return 4*(whole/groupDigits+scale/groupDigits) + groupSizes[whole%groupDigits] + groupSizes[scale%groupDigits]
}

// appendDecimal reads decimalSize bytes. Their first bit is inverted, and for a negative number all of them are too.
func appendDecimal(dst, stored []byte, precision, scale int) []byte {
	var inverse byte
	if stored[0]&0x80 == 0 {
		dst, inverse = append(dst, '-'), 0xFF
	}
	signBit := byte(0x80)
	group := func(digits int) (number uint64) {
		for _, part := range stored[:groupSizes[digits]] {
			number, signBit = number<<8|uint64(part^inverse^signBit), 0
		}
		stored = stored[groupSizes[digits]:]
		return number
	}
	start := len(dst)
	for left := precision - scale; left > 0; {
		digits := (left-1)%groupDigits + 1
		if number := group(digits); len(dst) > start {
			dst = appendPadded(dst, number, digits)
		} else if number > 0 {
			dst = strconv.AppendUint(dst, number, 10)
		}
		left -= digits
	}
	if len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		dst = appendPadded(dst, group(digits), digits)
	}
	return dst
}

// appendPadded writes the lowest digits of a number, up to nine.
func appendPadded(dst []byte, number uint64, digits int) []byte {
	dst = append(dst, "000000000"[:digits]...)
	for at := len(dst) - 1; number > 0 && at >= len(dst)-digits; at-- {
		dst[at] += byte(number % 10)
		number /= 10
	}
	return dst
}

func appendUUID(dst, raw []byte) []byte {
	for _, size := range [...]int{4, 2, 2, 2} {
		dst = append(hex.AppendEncode(dst, raw[:size]), '-')
		raw = raw[size:]
	}
	return hex.AppendEncode(dst, raw)
}

func appendInet4(dst, raw []byte) []byte { return netip.AddrFrom4([4]byte(raw)).AppendTo(dst) }

// appendInet6 follows MariaDB and not the RFC: it shortens even a single zero group, and writes ::1.2.3.4.
func appendInet6(dst []byte, raw [16]byte) []byte {
	const groups = 8
	group := func(i int) uint64 { return uint64(raw[2*i])<<8 | uint64(raw[2*i+1]) }
	gapAt, gapSize := -1, 0
	for i, zeros := 0, 0; i < groups; i++ {
		if zeros++; group(i) != 0 {
			zeros = 0
		} else if zeros > gapSize {
			gapAt, gapSize = i+1-zeros, zeros
		}
	}
	for i := 0; i < groups; i++ {
		switch {
		case i == gapAt:
			if i == 0 {
				dst = append(dst, ':')
			}
			dst = append(dst, ':')
			i += gapSize - 1
		case i == 6 && gapAt == 0 && (gapSize == 6 || gapSize == 5 && group(5) == 0xFFFF):
			return appendInet4(dst, raw[12:])
		default:
			if dst = strconv.AppendUint(dst, group(i), 16); i < groups-1 {
				dst = append(dst, ':')
			}
		}
	}
	return dst
}
