package jsontext

import (
	"encoding/binary"
	"strconv"
)

// AppendAsPostgres writes a JSON string as PostgreSQL itself does. It differs from AppendString in having \b and \f,
// and in leaving every byte above 0x7E as it is, UTF-8 or not.
func AppendAsPostgres(dst, text []byte) []byte {
	dst = append(dst, '"')
	copied := 0
	for at := 0; at < len(text); at++ {
		for at+8 < len(text) && allPlain(binary.LittleEndian.Uint64(text[at:])) {
			at += 8
		}
		char := text[at]
		if char >= ' ' && char != '"' && char != '\\' {
			continue
		}
		dst, copied = append(dst, text[copied:at]...), at+1
		switch char {
		case '\b':
			dst = append(dst, `\b`...)
		case '\f':
			dst = append(dst, `\f`...)
		default:
			dst = append(dst, escapes[char]...)
		}
	}
	return append(append(dst, text[copied:]...), '"')
}

// AppendLSN spells an LSN as PostgreSQL does, without quotes.
func AppendLSN(dst []byte, lsn uint64) []byte {
	start := len(dst)
	dst = strconv.AppendUint(append(strconv.AppendUint(dst, lsn>>32, 16), '/'), lsn&0xFFFFFFFF, 16)
	for i := start; i < len(dst); i++ {
		if dst[i] >= 'a' {
			dst[i] -= 'a' - 'A'
		}
	}
	return dst
}
