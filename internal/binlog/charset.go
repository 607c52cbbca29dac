package binlog

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"cdc/internal/sqldb"
)

// charsets turns text from a column's character set into UTF-8.
//
// A SELECT has the server do that, and its tables differ from those of any library: its latin1 is cp1252 with five more
// characters, and it has two of each Japanese encoding. So the server is asked, once for each 256 characters that are met.
type charsets struct {
	byCollation map[int]*charset
	list        func() (map[int]*charset, error)
	ask         func(charset string, prefix []byte) (*page, error)
}

// page holds the characters that share all but their last byte.
type page [256]string

type charset struct {
	name   string
	widest int // bytes in a character
	owner  *charsets
	single *page
	pages  map[string]*page // of longer characters, by their first bytes
}

// askingOf has what is not yet known asked on this connection.
func (c *charsets) askingOf(ctx context.Context, db *sqldb.DB) *charsets {
	c.list = func() (map[int]*charset, error) { return c.listCollations(ctx, db) }
	c.ask = func(charset string, prefix []byte) (*page, error) { return askPage(ctx, db, charset, prefix) }
	return c
}

func (c *charsets) of(collation int) (_ *charset, err error) {
	if c.byCollation[collation] == nil {
		if c.byCollation, err = c.list(); err != nil {
			return nil, err
		}
	}
	if c.byCollation[collation] == nil {
		return nil, &Gap{What: fmt.Sprintf("has collation %d, which the server does not list", collation)}
	}
	return c.byCollation[collation], nil
}

// listCollations reads another table on MariaDB from 10.10, where one collation serves several character sets under several ids.
func (c *charsets) listCollations(ctx context.Context, db *sqldb.DB) (map[int]*charset, error) {
	const query = `SELECT id, character_set_name, maxlen FROM information_schema.character_sets
		JOIN information_schema./*M!101001 collation_character_set_applicability */ collations USING (character_set_name)`
	byName, byCollation := map[string]*charset{}, map[int]*charset{}
	var id, widest int
	var name string
	err := db.Each(ctx, query, nil, []any{&id, &name, &widest}, func() {
		if byName[name] == nil {
			byName[name] = &charset{name: name, widest: max(widest, 1), owner: c, pages: map[string]*page{}}
		}
		byCollation[id] = byName[name]
	})
	return byCollation, err
}

func askPage(ctx context.Context, db *sqldb.DB, charset string, prefix []byte) (*page, error) {
	const digits = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8" +
		" UNION SELECT 9 UNION SELECT 10 UNION SELECT 11 UNION SELECT 12 UNION SELECT 13 UNION SELECT 14 UNION SELECT 15)"
	query := fmt.Sprintf("SELECT 16 * high.n + low.n, COALESCE(CONVERT(CONVERT(UNHEX(CONCAT('%s', HEX(high.n), HEX(low.n))) USING %s) USING utf8mb4), '?')"+
		" FROM %s high, %[3]s low", hex.EncodeToString(prefix), sqldb.MySQL.Quote(charset), digits)
	var (
		characters page
		last       byte
		text       string
	)
	err := db.Each(ctx, query, nil, []any{&last, &text}, func() { characters[last] = text })
	return &characters, err
}

func (c *charset) binary() bool { return c.name == "binary" }

// converts reports whether the text differs from its UTF-8.
func (c *charset) converts() bool { return !c.binary() && !strings.HasPrefix(c.name, "utf8") }

func (c *charset) appendUTF8(dst, text []byte) (_ []byte, err error) {
	switch c.name {
	case "ucs2", "utf16":
		return appendUTF16(dst, text, binary.BigEndian, c.name == "utf16"), nil
	case "utf16le":
		return appendUTF16(dst, text, binary.LittleEndian, true), nil
	case "utf32":
		for ; len(text) >= 4; text = text[4:] {
			dst = appendCodePoint(dst, rune(binary.BigEndian.Uint32(text)))
		}
		return dst, nil
	}
	if c.single == nil {
		single, err := c.owner.ask(c.name, nil)
		if err != nil {
			return nil, err
		}
		c.single = single
	}
	for len(text) > 0 {
		size, characters := 1, c.single
		if text[0] >= utf8.RuneSelf && c.widest > 1 {
			size = min(c.sizeOfFirst(text), len(text))
			if characters, err = c.page(text[:size-1]); err != nil {
				return nil, err
			}
		}
		dst, text = append(dst, characters[text[size-1]]...), text[size:]
	}
	return dst, nil
}

func (c *charset) page(prefix []byte) (*page, error) {
	if len(prefix) == 0 {
		return c.single, nil
	}
	if known := c.pages[string(prefix)]; known != nil {
		return known, nil
	}
	characters, err := c.owner.ask(c.name, prefix)
	if err == nil {
		c.pages[string(prefix)] = characters
	}
	return characters, err
}

// sizeOfFirst returns the bytes of the character that begins a text, in an East Asian encoding and outside ASCII.
func (c *charset) sizeOfFirst(text []byte) int {
	switch lead := text[0]; {
	case (c.name == "sjis" || c.name == "cp932") && lead >= 0xA1 && lead <= 0xDF:
		return 1
	case (c.name == "ujis" || c.name == "eucjpms") && lead == 0x8F:
		return 3
	case c.name == "gb18030" && len(text) > 1 && text[1] >= '0' && text[1] <= '9':
		return 4
	}
	return 2
}

func appendUTF16(dst, text []byte, order binary.ByteOrder, hasPairs bool) []byte {
	for ; len(text) >= 2; text = text[2:] {
		char := rune(order.Uint16(text))
		if hasPairs && utf16.IsSurrogate(char) && len(text) >= 4 {
			text = text[2:]
			char = utf16.DecodeRune(char, rune(order.Uint16(text)))
		}
		dst = appendCodePoint(dst, char)
	}
	return dst
}

// appendCodePoint writes half of a surrogate pair as any other code point, as the server does.
func appendCodePoint(dst []byte, char rune) []byte {
	if utf16.IsSurrogate(char) {
		return append(dst, 0xE0|byte(char>>12), 0x80|byte(char>>6)&0x3F, 0x80|byte(char)&0x3F)
	}
	return utf8.AppendRune(dst, char)
}

func isASCII(text []byte) bool {
	for _, char := range text {
		if char >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
