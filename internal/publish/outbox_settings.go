package publish

import (
	"regexp"
	"strings"

	"cdc/internal/format"
)

// routedByValue stands in a topic's name for the value that a row is routed by.
const routedByValue = "${routedByValue}"

// outboxSettings are --outbox and its options, which have the names and the defaults of Debezium's outbox event router.
type outboxSettings struct {
	tables, notTables []string // as typed

	routedBy, key, payload outboxColumn
	headers                []outboxHeader
	topic                  string

	keyAsJSON, valueAsJSON bool
	expandsPayload         bool
	emptyIsTombstone       bool
	refusesUpdates         bool
}

type outboxHeader struct {
	name   string
	column outboxColumn
}

// readOutboxSettings leaves what is wrong for options.Err to report. Without --outbox it asks for no option.
func readOutboxSettings(options *format.Options, opts Options, kafka bool) outboxSettings {
	if len(opts.Outboxes) == 0 {
		return outboxSettings{}
	}
	column := func(option, otherwise string) outboxColumn {
		return outboxColumn{strings.TrimSpace(options.Text(option, otherwise)), option}
	}
	s := outboxSettings{
		tables: opts.Outboxes, notTables: opts.NotOutboxes,
		routedBy: column("route.by.field", "aggregatetype"), key: column("table.field.event.key", "aggregateid"), payload: column("table.field.event.payload", "payload"),
		headers: append([]outboxHeader{{"id", column("table.field.event.id", "id")}}, additionalHeaders(options)...),
		topic:   strings.TrimSpace(options.Text("route.topic.replacement", "outbox.event."+routedByValue)),

		keyAsJSON: convertsToJSON(options, "key.converter"), valueAsJSON: convertsToJSON(options, "value.converter"),
		expandsPayload:   options.Bool("table.expand.json.payload", false),
		emptyIsTombstone: options.Bool("route.tombstone.on.empty.payload", false),
		refusesUpdates:   options.Choice("table.op.invalid.behavior", "warn", "error", "fatal") == "fatal",
	}
	if valid, rule := nameRule(kafka); !valid.MatchString(strings.ReplaceAll(s.topic, routedByValue, "x")) {
		options.Refuse("route.topic.replacement", "it must be "+rule+", and "+routedByValue+" in single quotes")
	}
	return s
}

func convertsToJSON(options *format.Options, option string) bool {
	const jsonClass = "org.apache.kafka.connect.json.JsonConverter"
	chosen := options.Choice(option, "string", "json", "org.apache.kafka.connect.storage.StringConverter", jsonClass)
	return chosen == "json" || chosen == jsonClass
}

var placement = regexp.MustCompile(`^\s*([^:]*[^:\s])\s*:\s*(?i:header)\s*(?::\s*([^:\s]+)\s*)?$`)

var headerName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func additionalHeaders(options *format.Options) (headers []outboxHeader) {
	const option = "table.fields.additional.placement"
	for item := range strings.FieldsFuncSeq(options.Text(option, ""), func(char rune) bool { return char == ',' }) {
		parts := placement.FindStringSubmatch(item)
		if parts != nil && parts[2] == "" {
			parts[2] = parts[1]
		}
		if parts == nil || !headerName.MatchString(parts[2]) {
			options.Refuse(option, "each item must be COLUMN:header or COLUMN:header:NAME, with letters, digits, dots, underscores and hyphens in the name")
			return nil
		}
		headers = append(headers, outboxHeader{parts[2], outboxColumn{parts[1], option}})
	}
	return headers
}
