package binlog

import "errors"

var errMalformed = errors.New("an event of the binary log is malformed")

// cursor reads an event's fields. After a read past the end it is bad, and gives zeros.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) fail() { c.rest, c.bad = nil, true }

func (c *cursor) err() error {
	if c.bad {
		return errMalformed
	}
	return nil
}

func (c *cursor) take(size int) []byte {
	if uint(size) > uint(len(c.rest)) {
		c.fail()
		return nil
	}
	taken := c.rest[:size:size]
	c.rest = c.rest[size:]
	return taken
}

func (c *cursor) byte() byte { return byte(c.little(1)) }

// little reads an integer of up to eight bytes, lowest byte first.
func (c *cursor) little(size int) (number uint64) {
	for i, part := range c.take(size) {
		number |= uint64(part) << (8 * uint(i))
	}
	return number
}

// big reads an integer of up to eight bytes, highest byte first.
func (c *cursor) big(size int) (number uint64) {
	for _, part := range c.take(size) {
		number = number<<8 | uint64(part)
	}
	return number
}

// packed reads the protocol's integer of one, three, four or nine bytes.
func (c *cursor) packed() uint64 {
	switch lead := c.byte(); lead {
	case 0xFC:
		return c.little(2)
	case 0xFD:
		return c.little(3)
	case 0xFE:
		return c.little(8)
	default:
		return uint64(lead)
	}
}

// below reads a packed count or index, and bounds it before it is trusted.
func (c *cursor) below(limit int) int {
	number := c.packed()
	if number >= uint64(limit) {
		c.fail()
		return 0
	}
	return int(number)
}

// sized reads bytes that a packed length leads.
func (c *cursor) sized() []byte { return c.take(c.below(len(c.rest) + 1)) }

// prefixed reads bytes that a length of so many bytes leads.
func (c *cursor) prefixed(lengthSize int) []byte { return c.take(int(c.little(lengthSize))) }

func bitAt(bitmap []byte, index int) bool { return bitmap[index>>3]>>(index&7)&1 != 0 }

func bitmapSize(bits int) int { return (bits + 7) / 8 }
