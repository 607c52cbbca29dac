package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// scripts/package sets these through the linker. A plain build has what Go stamps from the checkout.
var release, commit string

func version() string {
	stamped := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			stamped[setting.Key] = setting.Value
		}
	}
	modified := ""
	if stamped["vcs.modified"] == "true" {
		modified = ", modified"
	}
	return fmt.Sprintf("%s (commit %.12s%s)", cmp.Or(release, "devel"), cmp.Or(commit, stamped["vcs.revision"], "unknown"), modified)
}
