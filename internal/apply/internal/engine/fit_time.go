package engine

import (
	"bytes"
	"errors"
	"regexp"
)

var errNotISO = errors.New("it is not spelt like 2026-01-31 23:59:59, so the server would guess at it")

// moment is a date, a time of day or both, in parts. A part that is absent is empty.
type moment struct {
	date, clock, fraction []byte
	rest                  []byte // a zone or an era, if it is well spelt
}

func parseMoment(text []byte) (m moment) {
	const monthAndDay = len("-01-31")
	if year, rest := leadingDigits(text); len(year) >= 4 && len(rest) >= monthAndDay && rest[0] == '-' && rest[3] == '-' {
		m.date, text = text[:len(year)+monthAndDay], rest[monthAndDay:]
	}
	m.rest = text
	if len(text) > 0 && (text[0] == ' ' || text[0] == 'T' || text[0] == '-' && m.date == nil) {
		text = text[1:]
	}
	_, rest := leadingDigits(text)
	if len(rest) == 0 || rest[0] != ':' {
		return m
	}
	for len(rest) > 0 && rest[0] == ':' {
		_, rest = leadingDigits(rest[1:])
	}
	m.clock = text[:len(text)-len(rest)]
	if len(rest) > 0 && rest[0] == '.' {
		m.fraction, rest = leadingDigits(rest[1:])
	}
	m.rest = rest
	return m
}

func (c *Column) rounds(fraction []byte) bool {
	return len(fraction) > c.Scale && len(bytes.TrimRight(fraction, "0")) > c.Scale
}

var utcZone = regexp.MustCompile(`^ ?(|[Zz]|UTC|[+-]00(:?00)?( UTC)?)$`)

// fitTime takes the zone off a time in UTC for a column that has none, and checks that every other part has a place.
func (c *Column) fitTime(text []byte) ([]byte, error) {
	m := parseMoment(text)
	zone, beforeChrist := bytes.CutSuffix(m.rest, []byte(" BC"))
	switch {
	case c.Rules.OnlyFinite && (beforeChrist || len(m.date) > len("9999-12-31") || bytes.HasSuffix(text, []byte("infinity"))):
		return nil, errors.New("MySQL has no such date")
	case c.Rules.NoZeroDate && (bytes.Contains(m.date, []byte("-00")) || bytes.HasPrefix(m.date, []byte("0000"))):
		return nil, errors.New("PostgreSQL has no such date")
	case m.date == nil && string(bytes.TrimPrefix(text, []byte("-"))) == "infinity":
		return text, nil
	case m.date == nil && c.Kind != TimeKind, m.clock == nil && (c.Kind == TimeKind || len(zone) > 0):
		return nil, errNotISO
	case c.Kind == DateKind && len(bytes.Trim(m.clock, "0:"))+len(bytes.Trim(m.fraction, "0")) > 0, c.Kind == TimeKind && m.date != nil:
		return nil, errCut
	case c.rounds(m.fraction):
		return nil, errRounded
	case c.Zoned, len(zone) == 0:
		return text, nil
	case string(zone) != "+00" && !utcZone.Match(zone):
		return nil, errors.New("its time zone would be lost")
	case beforeChrist:
		return text, nil
	}
	return text[:len(text)-len(zone)], nil
}

// finerParts finds what an interval drops, by the last field that it keeps.
var finerParts = map[string]*regexp.Regexp{
	"year":   regexp.MustCompile(`mon|day|[1-9]\d*:|:.*[1-9]`),
	"month":  regexp.MustCompile(`day|[1-9]\d*:|:.*[1-9]`),
	"day":    regexp.MustCompile(`[1-9]\d*:|:.*[1-9]`),
	"hour":   regexp.MustCompile(`:.*[1-9]`),
	"minute": regexp.MustCompile(`:.*:.*[1-9]`),
}

func (c *Column) checkInterval(text []byte) error {
	if c.Finest != "" && finerParts[c.Finest].Match(text) {
		return errCut
	}
	_, decimals, _ := bytes.Cut(text, []byte("."))
	if fraction, _ := leadingDigits(decimals); c.rounds(fraction) {
		return errRounded
	}
	return nil
}
