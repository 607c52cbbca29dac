package main

import (
	"regexp"
	"strings"
	"testing"

	"cdc/internal/cdctest"
)

func TestMain(m *testing.M) { cdctest.Main(m) }

func TestTheSyncTourShowsACopyThatFollowsMigrations(t *testing.T) {
	t.Parallel()
	shown := regexp.MustCompile(`(?s)id\|name\|price\n1\|kettle\|24.5\n.*id\|title\|price\|stock\n1\|kettle\|2450\|0\n2\|teapot\|1800\|5\n.*\$ cdc drop`)
	var out strings.Builder
	if err := syncTour(&stage{out: &out, dir: t.TempDir(), binary: cdctest.Binary(t)}); err != nil || !shown.MatchString(out.String()) {
		t.Errorf("error: %v; want %v in:\n%s", err, shown, &out)
	}
}

func TestTheWatchTourShowsWhatChanged(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := watchTour(&stage{out: &out, dir: t.TempDir(), binary: cdctest.Binary(t)}); err != nil {
		t.Error(err)
	}
	cdctest.WantAll(t, out.String(), "insert public.visits  page: /signup", "update public.users id=7  plan: free → paid", "there is no capture")
}

func TestToursShowACopyAChangeAndAReplay(t *testing.T) {
	shown := regexp.MustCompile(`(?s)"name":"teapot".*"price":19\.9.*cdc: error:.*"Value":"mug".*\$ cdc ack.*wc -l\n *0\n\$ cdc status\n.*products`)
	for name, tour := range map[string]func(*stage) error{"poll": pollTour, "listen": listenTour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			err := tour(&stage{out: &out, dir: t.TempDir(), binary: cdctest.Binary(t)})
			if err != nil || !shown.MatchString(out.String()) {
				t.Errorf("error: %v; want %v in:\n%s", err, shown, &out)
			}
		})
	}
}
