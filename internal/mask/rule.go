package mask

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cdc/internal/fault"
)

// Rule says what becomes of a value. It is spelt as in the flag: hash, null, keep:N or const:TEXT.
type Rule string

// The rules without an argument. None takes a mask off.
const (
	None Rule = "none"
	Null Rule = "null"
	Hash Rule = "hash"

	keep     Rule = "keep"
	constant Rule = "const"
)

func (r Rule) split() (kind Rule, argument string) {
	name, argument, _ := strings.Cut(string(r), ":")
	return Rule(name), argument
}

// length is the N of keep:N.
func (r Rule) length() int {
	_, argument := r.split()
	length, _ := strconv.Atoi(argument)
	return length
}

// stricter returns the rule that shows less of a value.
func stricter(a, b Rule) Rule {
	rank := func(rule Rule) int {
		kind, _ := rule.split()
		return slices.Index([]Rule{None, keep, Hash, constant, Null}, kind)
	}
	kind, _ := b.split()
	if rank(b) > rank(a) || kind == keep && rank(b) == rank(a) && b.length() < a.length() {
		return b
	}
	return a
}

func parseRule(typed string) (rule Rule, ok bool) {
	name, argument, hasArgument := strings.Cut(typed, ":")
	switch kind := Rule(strings.ToLower(strings.TrimSpace(name))); kind {
	case None, Null, Hash:
		return kind, !hasArgument
	case keep:
		length, err := strconv.ParseUint(strings.TrimSpace(argument), 10, 31)
		return keep + Rule(":"+strconv.FormatUint(length, 10)), err == nil
	case constant:
		return constant + Rule(":"+argument), hasArgument && utf8.ValidString(argument) && !strings.Contains(argument, "\x00")
	}
	return "", false
}

// Flag is one --mask.
type Flag struct {
	Column string // as typed: TABLE.COLUMN, with or without a schema
	Rule   Rule
}

// ParseFlags reads the values of --mask.
func ParseFlags(values []string) (flags []Flag, err error) {
	for _, value := range values {
		flag, ok := parseFlag(value)
		if !ok {
			return nil, fault.New(fault.Usage, "--mask %q is not TABLE.COLUMN=RULE", value).Hint("the rules are hash, null, keep:N and const:TEXT; none takes a mask off")
		}
		flags = append(flags, flag)
	}
	return flags, nil
}

// parseFlag cuts at the first = that a rule follows, since both a name and a constant may hold one.
func parseFlag(value string) (Flag, bool) {
	for at, char := range value {
		if char != '=' {
			continue
		}
		if rule, ok := parseRule(value[at+1:]); ok {
			column := strings.TrimSpace(value[:at])
			return Flag{column, rule}, strings.Contains(column, ".")
		}
	}
	return Flag{}, false
}
