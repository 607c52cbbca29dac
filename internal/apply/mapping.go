package apply

import (
	"regexp"
	"strings"

	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/schema"
)

// name is a table's name. An empty Schema is the destination's default.
type name = schema.Name

func nameOf(source *destination.Table) name { return name{Schema: source.Schema, Name: source.Name} }

// rule is one --map. A name of one word on the left may mean a table or a schema.
type rule struct{ from, to name }

type mapping []rule

const (
	wordPattern = `\s*("(?:[^"]|"")+"|[^".=,\s](?:[^".=,]*[^".=,\s])?)\s*`
	namePattern = `(?:` + wordPattern + `\.)?` + wordPattern
)

var rulePattern = regexp.MustCompile(`^` + namePattern + `=` + namePattern + `(?:,|$)`)

func parseMapping(flags []string) (mapping, error) {
	var rules mapping
	for _, flag := range flags {
		for rest, first := flag, true; first || rest != ""; first = false {
			words := rulePattern.FindStringSubmatch(rest)
			if words == nil {
				return nil, fault.New(fault.Usage, "--map %q is not FROM=TO; write a name that has a dot in double quotes", flag).
					Hint("--map public.orders=archive.orders for a table, --map public=archive for a schema")
			}
			rest = rest[len(words[0]):]
			next := rule{name{Schema: unquote(words[1]), Name: unquote(words[2])}, name{Schema: unquote(words[3]), Name: unquote(words[4])}}
			for _, earlier := range rules {
				if earlier.from == next.from && earlier.to != next.to {
					return nil, fault.New(fault.Usage, "--map gives %s two names: %s and %s", next.from, earlier.to, next.to).Hint("run one cdc apply for each")
				}
			}
			rules = append(rules, next)
		}
	}
	return rules, nil
}

func unquote(word string) string {
	if strings.HasPrefix(word, `"`) {
		return strings.ReplaceAll(word[1:len(word)-1], `""`, `"`)
	}
	return word
}

// find prefers a rule with the same letter case.
func (m mapping) find(from name) (to name, found bool) {
	for _, rule := range m {
		if rule.from == from {
			return rule.to, true
		}
		if !found && strings.EqualFold(rule.from.Schema, from.Schema) && strings.EqualFold(rule.from.Name, from.Name) {
			to, found = rule.to, true
		}
	}
	return to, found
}

// target names the table that source is written to, and reports whether a rule chose it.
func (m mapping) target(source *destination.Table, keepSchema bool) (to name, mapped bool, err error) {
	to = name{Name: source.Name}
	if keepSchema {
		to.Schema = source.Schema
	}
	space, schemaMapped := m.find(name{Name: source.Schema})
	if schemaMapped = schemaMapped && space.Schema == ""; schemaMapped {
		to.Schema = space.Name
	}
	table, tableMapped := m.find(nameOf(source))
	if !tableMapped {
		table, tableMapped = m.find(name{Name: source.Name})
		if tableMapped && schemaMapped && table == space {
			return to, false, fault.New(fault.Usage, "--map %s=%s could mean the schema or the table of %s", source.Name, table, source).
				Hint("name the table in full: --map %s=SCHEMA.TABLE", source)
		}
	}
	if tableMapped {
		to.Name = table.Name
		if table.Schema != "" {
			to.Schema = table.Schema
		}
	}
	return to, schemaMapped || tableMapped, nil
}
