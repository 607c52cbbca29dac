package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/inspect"
	"cdc/internal/peek"
)

// borrowFlag is -c for a command that needs no capture. It does not read CDC_CAPTURE, which --exec
// sets for every script, and which would change what such a script's own flags mean.
func borrowFlag(usage string, target *string) cli.Flag {
	return &cli.StringFlag{Name: "capture", Aliases: []string{"c"}, Usage: usage, Destination: target}
}

// borrowForInspect fills in from a capture what the command line leaves open.
func borrowForInspect(opts *inspect.Options, name string) error {
	c, err := capture.Open(opts.Dir, name)
	if err != nil {
		return err
	}
	if opts.DSN == "" {
		opts.Driver, opts.DSN = c.Config.Driver, c.Config.DSN
	} else {
		opts.CheckSource = c.CheckGiven
	}
	settings := c.Config.Settings
	opts.Slot, opts.Publication = cmp.Or(opts.Slot, settings.Slot), cmp.Or(opts.Publication, settings.Publication)
	if len(opts.Tables) == 0 && opts.Schema == "" && settings.Table != "" {
		opts.Schema, opts.Tables = settings.Schema, []string{settings.Table}
	}
	return nil
}

// borrowForPeek is borrowForInspect for peek.
func borrowForPeek(options *peek.Options, dir, name string) error {
	c, err := capture.Open(dir, name)
	if err != nil {
		return err
	}
	settings := c.Config.Settings
	switch {
	case options.Slot != "":
		return fault.New(fault.Usage, "-c names a slot, and so does --slot").Hint("give one of them")
	case settings.Slot == "":
		return fault.New(fault.Usage, "capture %s has no slot to look into", name).Hint("for what waits in its journal: %s", c.Command("status"))
	case !options.Summary && (len(settings.ExcludeColumns) > 0 || c.HasMasks()):
		return fault.New(fault.Usage, "capture %s keeps values out of its output, and its slot has them all", name).
			Hint("to count the changes without showing them: %s --summary", c.Command("peek")).
			Hint("to see them with every value: --dsn and --slot %s in place of -c", settings.Slot)
	}
	options.DSN, options.Slot, options.CheckSource = cmp.Or(options.DSN, c.Config.DSN), settings.Slot, c.CheckGiven
	if len(options.Publications) == 0 {
		options.Publications = []string{settings.Publication}
	}
	return nil
}
