package jsontext

import "bytes"

// compactor drops the spaces from a document of the common kind, in a fraction of the standard library's time.
// It gives up at an escape, an exponent, other white space, and whatever is not JSON.
type compactor struct {
	dst, text []byte
	from, at  int // what has been read and not yet appended
}

func appendCommonDocument(dst, text []byte) ([]byte, bool) {
	c := compactor{dst: dst, text: text}
	if !c.value() || c.at < len(text) {
		return nil, false
	}
	return append(c.dst, text[c.from:]...), true
}

func (c *compactor) take(char byte) bool {
	if c.at == len(c.text) || c.text[c.at] != char {
		return false
	}
	c.at++
	return true
}

// separator also takes the space that PostgreSQL and MySQL put after one.
func (c *compactor) separator(char byte) bool {
	if !c.take(char) {
		return false
	}
	if c.take(' ') {
		c.dst, c.from = append(c.dst, c.text[c.from:c.at-1]...), c.at
	}
	return true
}

func (c *compactor) value() bool {
	switch {
	case c.take('"'):
		return c.restOfString()
	case c.take('{'):
		return c.take('}') || c.members() && c.take('}')
	case c.take('['):
		return c.take(']') || c.elements() && c.take(']')
	}
	return c.number() || c.word()
}

func (c *compactor) members() bool {
	for c.take('"') && c.restOfString() && c.separator(':') && c.value() {
		if !c.separator(',') {
			return true
		}
	}
	return false
}

func (c *compactor) elements() bool {
	for c.value() {
		if !c.separator(',') {
			return true
		}
	}
	return false
}

func (c *compactor) restOfString() bool {
	for length, char := range c.text[c.at:] {
		if char == '"' || char == '\\' || char < ' ' {
			c.at += length + 1
			return char == '"'
		}
	}
	return false
}

// number takes nothing unless it finds one.
func (c *compactor) number() bool {
	start := c.at
	c.take('-')
	if (c.take('0') || c.digits()) && (!c.take('.') || c.digits()) {
		return true
	}
	c.at = start
	return false
}

func (c *compactor) digits() bool {
	start := c.at
	for c.at < len(c.text) && c.text[c.at]-'0' <= 9 {
		c.at++
	}
	return c.at > start
}

func (c *compactor) word() bool {
	for _, word := range [...]string{"true", "false", "null"} {
		if bytes.HasPrefix(c.text[c.at:], []byte(word)) {
			c.at += len(word)
			return true
		}
	}
	return false
}
