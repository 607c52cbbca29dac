package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
)

// parsed is a flag's value, read as people type it. What target holds at first is the default.
type parsed[T comparable] struct {
	target *T
	parse  func(string) (T, error)
	show   func(T) string
}

func (p parsed[T]) Set(text string) error {
	value, err := p.parse(strings.TrimSpace(text))
	if err == nil {
		*p.target = value
	}
	return err
}

func (p parsed[T]) String() string {
	var zero T
	if p.target == nil || *p.target == zero {
		return ""
	}
	return p.show(*p.target)
}

func parsedFlag[T comparable](name, usage string, target *T, parse func(string) (T, error), show func(T) string) *cli.GenericFlag {
	return &cli.GenericFlag{Name: name, Usage: usage, Value: &parsed[T]{target, parse, show}}
}

// countFlag reads a decimal number, where the library would take 010 for 8.
func countFlag(name, usage string, target *int, least int) *cli.GenericFlag {
	return parsedFlag(name, usage, target, func(text string) (int, error) {
		count, err := strconv.Atoi(text)
		if err != nil || count < least {
			return 0, fmt.Errorf("want a whole number, in digits alone, of at least %d", least)
		}
		return count, nil
	}, strconv.Itoa)
}

func choiceFlag(name, usage string, target *string, choices ...string) *cli.GenericFlag {
	return parsedFlag(name, usage, target, func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("want %s", strings.Join(choices, " or "))
	}, func(choice string) string { return choice })
}

func sizeFlag(name, usage string, target *int64) *cli.GenericFlag {
	return parsedFlag(name, usage, target, parseSize, func(size int64) string {
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(size)))
	})
}

func parseSize(text string) (int64, error) {
	if strings.Contains(text, ",") {
		return 0, errors.New("a comma could mark thousands or a fraction; write a size such as 1500MiB or 1.5GiB")
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return 0, errors.New("want a size above zero, such as 512KiB, 64MB or 1GiB")
	}
	return int64(size), nil
}

func durationFlag(name, usage string, target *time.Duration) *cli.GenericFlag {
	return parsedFlag(name, usage, target, parseDuration, time.Duration.String)
}

var durationPart = regexp.MustCompile(`^([0-9.]+) *([a-zµ]+) *`)

var durationUnits = map[time.Duration][]string{
	time.Nanosecond:    {"ns"},
	time.Microsecond:   {"us", "µs"},
	time.Millisecond:   {"ms", "msec", "millisecond", "milliseconds"},
	time.Second:        {"s", "sec", "secs", "second", "seconds"},
	time.Minute:        {"m", "min", "mins", "minute", "minutes"},
	time.Hour:          {"h", "hr", "hrs", "hour", "hours"},
	24 * time.Hour:     {"d", "day", "days"},
	7 * 24 * time.Hour: {"w", "week", "weeks"},
}

// parseDuration reads Go's durations, and also days, spaces and units spelt out.
func parseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	malformed := errors.New("want a duration with its unit, such as 500ms, 30s, 5m, 2h or 1d")
	var total float64
	for rest := strings.ToLower(text); ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, malformed
		}
		amount, err := strconv.ParseFloat(part[1], 64)
		unit := durationUnit(part[2])
		if total += amount * float64(unit); err != nil || unit == 0 || total >= math.MaxInt64 {
			return 0, malformed
		}
		if rest = rest[len(part[0]):]; rest == "" {
			return time.Duration(math.Round(total)), nil
		}
	}
}

func durationUnit(name string) time.Duration {
	for unit, names := range durationUnits {
		if slices.Contains(names, name) {
			return unit
		}
	}
	return 0
}

// commaList splits the values of a repeatable flag at commas. An empty value gives an empty list.
func commaList(values []string) []string {
	var names []string
	for name := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if name = strings.TrimSpace(name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
