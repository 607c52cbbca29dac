package main

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

func momentFlag(name, usage string, target *time.Time) *cli.GenericFlag {
	return parsedFlag(name, usage, target, func(text string) (time.Time, error) { return parseMoment(text, time.Now()) }, time.Time.String)
}

var toTheMillisecond = regexp.MustCompile(`:\d\d\.\d{3}(\D|$)`)

// parseUntil reads the last moment of a span. The format diff cuts a commit's time to the millisecond, so such a time takes in all of it.
func parseUntil(text string) (time.Time, error) {
	moment, err := parseMoment(text, time.Now())
	if err == nil && toTheMillisecond.MatchString(text) {
		moment = moment.Add(time.Millisecond - time.Microsecond)
	}
	return moment, err
}

// dateAndTime has the groups date, hour and minute, seconds, and zone.
var dateAndTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)?[t ]*(?:(\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)? *(z|utc|[+-]\d\d(?::?\d\d)?)?$`)

// parseMoment reads a time as a duration back from now, or as a date and a time of day. Without a zone it is in that of now.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if minutesOrMegabyte.MatchString(text) {
		return time.Time{}, errors.New("the unit M could be minutes or months; write it as in 30min or 90d")
	}
	switch text = strings.ToLower(text); text {
	case "now":
		return now, nil
	case "today":
		text = now.Format(time.DateOnly)
	case "yesterday":
		text = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	if ago, err := parseDuration(strings.TrimSpace(strings.TrimSuffix(text, "ago"))); err == nil && text != "0" {
		return now.Add(-ago), nil
	}
	malformed := errors.New(`want a time ago, such as 90m or 2d; a date and time, such as 2026-03-01, "2026-03-01 14:30" or 2026-03-01T14:30:00Z; or today, yesterday or now`)
	part := dateAndTime.FindStringSubmatch(text)
	if part == nil || part[1]+part[2] == "" {
		return time.Time{}, malformed
	}
	zone := now.Location()
	switch offset := strings.ReplaceAll(part[4], ":", ""); offset {
	case "":
	case "z", "utc":
		zone = time.UTC
	default:
		zoned, err := time.Parse("-0700", (offset + "00")[:5])
		if err != nil {
			return time.Time{}, malformed
		}
		_, east := zoned.Zone()
		zone = time.FixedZone("", east)
	}
	spelt := cmp.Or(part[1], now.In(zone).Format(time.DateOnly)) + " " + cmp.Or(part[2], "00:00") + cmp.Or(part[3], ":00")
	moment, err := time.ParseInLocation(time.DateTime, spelt, zone)
	if err != nil || moment.Year() < 1900 {
		return time.Time{}, malformed
	}
	return moment, nil
}
