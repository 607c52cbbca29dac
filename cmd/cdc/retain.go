package main

import (
	"errors"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
)

// retention is the value of --retain. At most one of its fields is set.
type retention struct {
	age  capture.Duration
	size int64
}

func retainFlag(settings *capture.Settings) cli.Flag {
	var given retention
	flag := parsedFlag("retain", "keep acknowledged changes for cdc log, for a time or up to a size: `LIMIT` is such as 7d or 10GiB, or off", &given, parseRetention,
		func(retention) string { return "" })
	flag.DefaultText = "off"
	flag.Action = func(*cli.Context, any) error {
		settings.RetainFor, settings.RetainSize = given.age, given.size
		return nil
	}
	return flag
}

var (
	withoutUnit       = regexp.MustCompile(`^[0-9.]*$`)
	minutesOrMegabyte = regexp.MustCompile(`^[0-9.]+ *M$`)
)

func parseRetention(text string) (retention, error) {
	switch {
	case strings.EqualFold(text, "off") || text == "0":
		return retention{}, nil
	case minutesOrMegabyte.MatchString(text):
		return retention{}, errors.New("the unit M could be minutes, months or megabytes; write it as in 30min, 90d or 500MB")
	case withoutUnit.MatchString(text):
		return retention{}, errors.New("want a unit, as in 7d or 10GiB")
	}
	if age, err := parseDuration(text); err == nil {
		return retention{age: capture.Duration(age)}, nil
	}
	size, err := parseSize(text)
	if err != nil {
		return retention{}, errors.New("want one time, such as 12h or 7d; or one size, such as 500MB or 1.5GiB; or off")
	}
	return retention{size: size}, nil
}
