package main

import (
	"testing"
	"time"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{
		"1GiB": 1 << 30, "1gib": 1 << 30, "1 GB": 1e9, "1g": 1e9, "1.5MiB": 3 << 19, "010": 10, "512Ki": 512 << 10,
		"1,5GB": 0, "0": 0, "-1": 0, "": 0, "big": 0, "16EiB": 0,
	} {
		if got, err := parseSize(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "1h30m": 90 * time.Minute, "1H 30 min": 90 * time.Minute, "2 days": 48 * time.Hour, ".5s": 500 * time.Millisecond, "250MS": 250 * time.Millisecond,
		"5": refused, "-1s": refused, "1 month": refused, "": refused, "1.2.3s": refused, "99999999w": refused,
	} {
		if got, err := parseDuration(text); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}
