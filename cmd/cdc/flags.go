package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"cdc/internal/fault"
)

func dirFlag(target *string) cli.Flag {
	return &cli.StringFlag{
		Name: "dir", Usage: "keep captures in `DIR`", EnvVars: []string{"CDC_DIR"}, Destination: target,
		DefaultText: "$XDG_STATE_HOME/cdc, else ~/.local/state/cdc",
	}
}

func captureFlag(target *string) cli.Flag {
	return &cli.StringFlag{Name: "capture", Aliases: []string{"c"}, Usage: "the capture's `NAME`", EnvVars: []string{"CDC_CAPTURE"}, Destination: target}
}

func dsnFlag(target *string) cli.Flag {
	return &cli.StringFlag{Name: "dsn", Usage: "connect to `DSN`", EnvVars: []string{"CDC_DSN"}, Destination: target}
}

func driverFlag(target *string) cli.Flag {
	return &cli.StringFlag{Name: "driver", Usage: "`NAME` of the driver: pgx, mysql or sqlite", DefaultText: "follows from the DSN", Destination: target}
}

func switchFlag(name, usage string, target *bool) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Destination: target, DisableDefaultText: true}
}

// maxLineFlag bounds a line of standard input.
func maxLineFlag(target *int64) cli.Flag {
	*target = 256 << 20
	return sizeFlag("max-line", "refuse an input line over `SIZE`", target)
}

// retryForFlag bounds the wait for a destination that has gone away.
func retryForFlag(target *time.Duration) cli.Flag {
	*target = time.Minute
	return durationFlag("retry-for", "when the destination fails for a passing reason, keep trying for `DURATION`", target)
}

func destinationFlag(usage string, target *string) cli.Flag {
	return soleFlag("to", usage, target, "feed each destination from a cdc read with a --consumer of its own")
}

// soleFlag refuses a second value. If the last one won, as it does for other flags,
// changes would be acknowledged that the first was to get.
func soleFlag(name, usage string, target *string, instead string) cli.Flag {
	given := &soleValue{target: target}
	return &cli.GenericFlag{Name: name, Usage: usage, Value: given, Action: func(*cli.Context, any) error {
		if given.conflicts {
			return fault.New(fault.Usage, "--%s takes one value, and was given several", name).Hint("%s", instead)
		}
		return nil
	}}
}

// soleValue only notes a conflict, since the library would quote a value that Set refuses, with its password.
type soleValue struct {
	target         *string
	set, conflicts bool
}

func (v *soleValue) Set(text string) error {
	v.conflicts = v.conflicts || v.set && text != *v.target
	*v.target, v.set = text, true
	return nil
}

func (v *soleValue) String() string {
	if v.target == nil {
		return ""
	}
	return *v.target
}
