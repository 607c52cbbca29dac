package main

import (
	"time"

	"github.com/urfave/cli/v2"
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
	flag := sizeFlag("max-line", "refuse an input line over `SIZE`", target)
	flag.DefaultText = "768MiB, with at most 256MiB of it in memory"
	return flag
}

func maxBacklogFlag(target *int64) cli.Flag {
	*target = 1 << 30
	return sizeFlag("max-backlog", "pause capture while `SIZE` of the journal is unacknowledged", target)
}

// retryForFlag bounds the wait for a destination that has gone away.
func retryForFlag(target *time.Duration) cli.Flag {
	*target = time.Minute
	return durationFlag("retry-for", "when the destination fails for a passing reason, keep trying for `DURATION`", target)
}

func destinationFlag(usage string, target *string) cli.Flag {
	return soleFlag("to", usage, target, "feed each destination from a cdc read with a --consumer of its own")
}
