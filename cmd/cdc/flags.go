package main

import "github.com/urfave/cli/v2"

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
