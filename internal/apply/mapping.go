package apply

import (
	"regexp"
	"strings"

	"cdc/internal/batchline"
	"cdc/internal/fault"
)

// name is a table's name. An empty schema is the destination's default.
type name struct{ schema, table string }

func (n name) String() string {
	if n.schema == "" {
		return n.table
	}
	return n.schema + "." + n.table
}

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
			next := rule{name{unquote(words[1]), unquote(words[2])}, name{unquote(words[3]), unquote(words[4])}}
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
		if !found && strings.EqualFold(rule.from.schema, from.schema) && strings.EqualFold(rule.from.table, from.table) {
			to, found = rule.to, true
		}
	}
	return to, found
}

// target names the table that source is written to, and reports whether a rule chose it.
func (m mapping) target(source *batchline.Table, keepSchema bool) (to name, mapped bool, err error) {
	to = name{table: source.Name}
	if keepSchema {
		to.schema = source.Schema
	}
	schema, schemaMapped := m.find(name{table: source.Schema})
	if schemaMapped = schemaMapped && schema.schema == ""; schemaMapped {
		to.schema = schema.table
	}
	table, tableMapped := m.find(name{source.Schema, source.Name})
	if !tableMapped {
		table, tableMapped = m.find(name{table: source.Name})
		if tableMapped && schemaMapped && table == schema {
			return to, false, fault.New(fault.Usage, "--map %s=%s could mean the schema or the table of %s", source.Name, table, source).
				Hint("name the table in full: --map %s=SCHEMA.TABLE", source)
		}
	}
	if tableMapped {
		to.table = table.table
		if table.schema != "" {
			to.schema = table.schema
		}
	}
	return to, schemaMapped || tableMapped, nil
}
