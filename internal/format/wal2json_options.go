package format

import (
	"regexp"
	"slices"
	"strings"

	"cdc/codec"
)

// walOptions are the plugin's options, with its defaults.
type walOptions struct {
	xids, timestamp, lsn, pk   bool
	types, typeOIDs, schemas   bool
	transaction                bool
	numbersAsStrings           bool
	actions                    [codec.Truncate + 1]bool
	added, filtered            []walPattern
	prefixes, filteredPrefixes []string
}

func readWalOptions(given *Options) walOptions {
	o := walOptions{
		xids: given.Bool("include-xids", false), timestamp: given.Bool("include-timestamp", false),
		lsn: given.Bool("include-lsn", false), pk: given.Bool("include-pk", false),
		types: given.Bool("include-types", true), typeOIDs: given.Bool("include-type-oids", false), schemas: given.Bool("include-schemas", true),
		transaction: given.Bool("include-transaction", true), numbersAsStrings: given.Bool("numeric-data-types-as-string", false),
	}
	// When the plugin is given a list twice, the last add-tables or actions counts, and the other lists add up.
	o.added = walPatterns(given, "add-tables", given.Text("add-tables", "*.*"))
	o.filtered = walPatterns(given, "filter-tables", given.Texts("filter-tables")...)
	o.prefixes = walList(given, "add-msg-prefixes", given.Texts("add-msg-prefixes")...)
	o.filteredPrefixes = walList(given, "filter-msg-prefixes", given.Texts("filter-msg-prefixes")...)
	for _, name := range walList(given, "actions", given.Text("actions", "insert,update,delete,truncate")) {
		operations := []codec.Operation{codec.Insert, codec.Update, codec.Delete, codec.Truncate}
		if index := slices.IndexFunc(operations, func(operation codec.Operation) bool { return strings.EqualFold(operation.String(), name) }); index >= 0 {
			o.actions[operations[index]] = true
		} else {
			given.Refuse("actions", "it must list some of insert, update, delete, truncate")
		}
	}
	o.actions[codec.Upsert] = o.actions[codec.Insert]
	return o
}

func (o *walOptions) wantsTable(table *codec.Table) bool {
	matches := func(pattern walPattern) bool {
		return pattern.schema.matches(table.Schema) && pattern.table.matches(table.Name)
	}
	return slices.ContainsFunc(o.added, matches) && !slices.ContainsFunc(o.filtered, matches)
}

func (o *walOptions) wantsMessage(prefix string) bool {
	return (len(o.prefixes) == 0 || slices.Contains(o.prefixes, prefix)) && !slices.Contains(o.filteredPrefixes, prefix)
}

// walPattern is an entry of add-tables or filter-tables.
type walPattern struct{ schema, table walName }

type walName struct {
	text string
	any  bool
}

func (n walName) matches(name string) bool { return n.any || n.text == name }

// In a list, a backslash takes the meaning from the character after it: a space, a comma, a full stop or a star.
var (
	walItem      = regexp.MustCompile(`(?s)(?:\\.|[^\\,\s])+`)
	walItems     = regexp.MustCompile(`^\s*(?:` + walItem.String() + `\s*(?:,\s*` + walItem.String() + `\s*)*)?$`)
	walQualified = regexp.MustCompile(`(?s)^((?:\\.|[^\\.])*)\.(.*)$`)
	walEscape    = regexp.MustCompile(`(?s)\\(.)`)
)

// walList parts an option's lists at their commas, and leaves the backslashes in.
func walList(given *Options, name string, lists ...string) (items []string) {
	for _, list := range lists {
		if !walItems.MatchString(list) {
			given.Refuse(name, `it must be names with commas between them; write a space or a comma in a name after a backslash`)
			return nil
		}
		items = append(items, walItem.FindAllString(list, -1)...)
	}
	return items
}

func walPatterns(given *Options, name string, lists ...string) (patterns []walPattern) {
	named := func(text string) walName { return walName{walEscape.ReplaceAllString(text, "$1"), text == "*"} }
	for _, item := range walList(given, name, lists...) {
		parts := walQualified.FindStringSubmatch(item)
		if parts == nil {
			given.Refuse(name, "each table needs its schema, as in public.orders or *.orders")
			return nil
		}
		patterns = append(patterns, walPattern{named(parts[1]), named(parts[2])})
	}
	return patterns
}
