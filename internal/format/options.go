package format

import (
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/fault"
)

// Options are the -o NAME=VALUE of a command line. A format asks for each option that it has, and Err refuses the rest.
// Of two with one name the last counts. A NAME alone turns a switch on, as with pg_recvlogical.
type Options struct {
	format codec.Format
	given  []option
	known  []string
	faults []error
}

type option struct {
	name, value string
	hasValue    bool
}

// ParseOptions reads the options that were typed for a format.
func ParseOptions(format codec.Format, typed []string) *Options {
	o := &Options{format: format}
	for _, text := range typed {
		name, value, hasValue := strings.Cut(text, "=")
		o.given = append(o.given, option{strings.TrimSpace(name), value, hasValue})
	}
	return o
}

func (o *Options) find(name string) (option, bool) {
	if !slices.Contains(o.known, name) {
		o.known = append(o.known, name)
	}
	for _, given := range slices.Backward(o.given) {
		if strings.EqualFold(given.name, name) {
			return given, true
		}
	}
	return option{}, false
}

// Has reports whether the option was given.
func (o *Options) Has(name string) bool {
	_, given := o.find(name)
	return given
}

// Text returns an option's value as it was typed.
func (o *Options) Text(name, otherwise string) string {
	found, given := o.find(name)
	if given && !found.hasValue {
		o.refuseBare(name)
	}
	if !found.hasValue {
		return otherwise
	}
	return found.value
}

// Texts returns every value of an option whose repetitions add up.
func (o *Options) Texts(name string) (values []string) {
	o.find(name)
	for _, given := range o.given {
		switch {
		case !strings.EqualFold(given.name, name):
		case given.hasValue:
			values = append(values, given.value)
		default:
			o.refuseBare(name)
		}
	}
	return values
}

func (o *Options) refuseBare(name string) {
	o.Refuse(name, "it needs a value, as in -o "+name+"=VALUE")
}

// Bool returns a switch.
func (o *Options) Bool(name string, otherwise bool) bool {
	found, given := o.find(name)
	if !given {
		return otherwise
	}
	on, isSwitch := found.asSwitch()
	if !isSwitch {
		o.Refuse(name, "it must be true or false")
	}
	return on
}

// asSwitch reads any of PostgreSQL's spellings.
func (o option) asSwitch() (on, isSwitch bool) {
	value := strings.ToLower(strings.TrimSpace(o.value))
	on = !o.hasValue || slices.Contains([]string{"1", "t", "true", "y", "yes", "on"}, value)
	return on, on || slices.Contains([]string{"0", "f", "false", "n", "no", "off"}, value)
}

// Tolerate lets a switch that the format lacks be given a setting that asks for what the format does anyway.
func (o *Options) Tolerate(setting bool, names ...string) {
	o.given = slices.DeleteFunc(o.given, func(given option) bool {
		on, isSwitch := given.asSwitch()
		return isSwitch && on == setting && slices.Contains(names, strings.ToLower(given.name))
	})
}

// Choice returns one of the choices, of which the first is the default.
func (o *Options) Choice(name string, choices ...string) string {
	value := strings.TrimSpace(o.Text(name, choices[0]))
	for _, choice := range choices {
		if strings.EqualFold(choice, value) {
			return choice
		}
	}
	o.Refuse(name, "it must be one of "+strings.Join(choices, ", "))
	return choices[0]
}

// Refuse has Err report what is wrong with an option.
func (o *Options) Refuse(name, why string) {
	o.faults = append(o.faults, fault.New(fault.Usage, "-o %s: %s", name, why))
}

// Err reports every bad value, and every option that the format has not asked for. It quotes no value, which might be a secret.
func (o *Options) Err() error {
	faults := slices.Clone(o.faults)
	for _, given := range o.given {
		if slices.ContainsFunc(o.known, func(name string) bool { return strings.EqualFold(name, given.name) }) {
			continue
		}
		unknown := fault.New(fault.Usage, "--format %s has no option %.80q", o.format, given.name)
		if len(o.known) == 0 {
			faults = append(faults, unknown.Hint("it takes none; -o is for the formats that stand in for another tool"))
		} else {
			faults = append(faults, unknown.Hint("it has: %s", strings.Join(slices.Sorted(slices.Values(o.known)), ", ")))
		}
	}
	return fault.Join(faults...)
}
