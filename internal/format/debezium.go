package format

import (
	"regexp"
	"strings"

	"cdc/codec"
	"cdc/internal/debezium"
	"cdc/internal/fault"
)

// Debezium is one of Debezium's values a line.
const Debezium codec.Format = "debezium"

type debeziumLines struct {
	DebeziumCheck
	encoder *debezium.Encoder
	err     error
}

func newDebezium(o *Options) Format {
	settings := DebeziumSettings(o, false)
	return &debeziumLines{encoder: debezium.NewEncoder(settings)}
}

func (d *debeziumLines) Open(dst []byte, _ codec.Heading) []byte {
	d.err = nil
	return dst
}

func (d *debeziumLines) Append(dst []byte, change *codec.Change) []byte {
	if d.err == nil {
		dst, d.err = d.encoder.AppendLines(dst, change)
	}
	return dst
}

func (d *debeziumLines) Close(dst []byte) []byte { return dst }

func (d *debeziumLines) Err() error { return d.err }

// DebeziumCheck is the Checker of that format.
type DebeziumCheck struct{}

// Check refuses what did not come from a log.
func (DebeziumCheck) Check(origin *codec.Origin, table *codec.Table) error {
	if origin.Type == "sqlite" {
		return fault.New(fault.Usage, "--format debezium is for what cdc listen reads from PostgreSQL or MySQL").Hint("take polled rows with --format batch or rows")
	}
	return NeedDeclared(Debezium, table)
}

var topicPrefix = regexp.MustCompile(`^([\w-]+(\.[\w-]+)*)?$`)

// DebeziumSettings reads the options of that format. A broker gets keys and tombstones too, and schemas unless they are turned off.
func DebeziumSettings(o *Options, forBroker bool) debezium.Settings {
	s := debezium.Settings{
		Prefix:          strings.TrimSpace(o.Text("topic.prefix", "")),
		ValueSchemas:    o.Bool("value.converter.schemas.enable", forBroker),
		NullAsDefault:   o.Bool("value.converter.replace.null.with.default", true),
		Skipped:         skippedOperations(o),
		UnknownTypes:    o.Bool("include.unknown.datatypes", false),
		Placeholder:     o.Text("unavailable.value.placeholder", "__debezium_unavailable_value"),
		Decimals:        o.Choice("decimal.handling.mode", "precise", "string", "double"),
		Times:           o.Choice("time.precision.mode", "adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds"),
		Intervals:       o.Choice("interval.handling.mode", "numeric", "string"),
		Binaries:        o.Choice("binary.handling.mode", "bytes", "base64", "base64-url-safe", "hex"),
		UnsignedBigints: o.Choice("bigint.unsigned.handling.mode", "long", "precise"),
	}
	if forBroker {
		s.KeySchemas, s.Tombstones = o.Bool("key.converter.schemas.enable", true), o.Bool("tombstones.on.delete", true)
	}
	if !topicPrefix.MatchString(s.Prefix) {
		o.Refuse("topic.prefix", "it must be letters, digits, underscores and hyphens, with single dots between them")
	}
	if s.Placeholder == "" || strings.HasPrefix(s.Placeholder, "hex:") {
		o.Refuse("unavailable.value.placeholder", "it must be some text, and cannot be given in hex")
	}
	return s
}

func skippedOperations(o *Options) (letters string) {
	for word := range strings.SplitSeq(strings.ToLower(o.Text("skipped.operations", "t")), ",") {
		switch word = strings.TrimSpace(word); word {
		case "c", "u", "d", "t":
			letters += word
		case "none", "":
		default:
			o.Refuse("skipped.operations", "it must be none, or any of c, u, d and t with commas between them")
		}
	}
	return letters
}
