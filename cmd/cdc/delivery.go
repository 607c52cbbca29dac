package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/deliver"
	"cdc/internal/fault"
	"cdc/internal/format"
	"cdc/internal/run"
)

// deliveryFlags are shared by listen, poll and read.
func deliveryFlags(options *deliver.Options) []cli.Flag {
	*options = deliver.Options{Consumer: capture.DefaultConsumer, Format: codec.Batch, BatchEvents: 1000, BatchBytes: 1 << 20}
	retries := countFlag("retries", "retry a failed command `N` times, then exit 7", &options.Retries, 0)
	retries.DefaultText = "5; 0 with --once"
	return []cli.Flag{
		switchFlag("once", "hand out what is there now, then exit", &options.Once),
		choiceFlag("format", "print as `FORMAT`: batch (a batch a line, with its receipt), rows (an event a line), diff (for people), debezium or wal2json", (*string)(&options.Format), format.Names()...),
		optionFlag(&options.FormatOptions),
		soleFlag("exec", "run `CMD` with each batch on its standard input, and acknowledge when it exits 0", &options.Exec, "give each command a cdc read with a --consumer of its own"),
		retries,
		durationFlag("exec-timeout", "end the command after `DURATION`, and count it as failed", &options.ExecTimeout),
		&cli.StringFlag{Name: "dead-letter", Usage: "keep a batch in `DIR`, and acknowledge it, when the command exits 65", Destination: &options.DeadLetter},
		switchFlag("narrow", "with --dead-letter, run the command on parts of a refused batch, and keep only the transactions that fail", &options.Narrow),
		switchFlag("auto-ack", "acknowledge a batch once it is written: safe into a file, which is synced; at most once into a pipe", &options.AutoAck),
		countFlag("window", "hand out at most `N` unacknowledged batches", &options.Window, 1),
		countFlag("max-batches", "exit after `N` batches", &options.MaxBatches, 1),
		countFlag("batch-events", "prefer batches of `N` events; only a large transaction is ever split", &options.BatchEvents, 1),
		sizeFlag("batch-bytes", "prefer batches of `SIZE` in row data", &options.BatchBytes),
		durationFlag("linger", "wait `DURATION` to fill a batch", &options.Linger),
		soleFlag("consumer", "deliver to the consumer `NAME`, which has its own progress", &options.Consumer, "name several as --capture-only --consumer a,b"),
	}
}

func optionFlag(target *[]string) cli.Flag {
	return &cli.StringSliceFlag{
		Name: "option", Aliases: []string{"o"}, Usage: "give the format an option, as `NAME=VALUE`; repeat for more", KeepSpace: true,
		Action: func(_ *cli.Context, values []string) error {
			*target = values
			return nil
		},
	}
}

func checkDelivery(c *cli.Context, options *deliver.Options) error {
	// An empty command exits 0, and would acknowledge every batch unread.
	if c.IsSet("exec") && strings.TrimSpace(options.Exec) == "" {
		return fault.New(fault.Usage, "--exec names no command")
	}
	if !c.IsSet("retries") && !options.Once {
		options.Retries = 5
	}
	return options.Check()
}

// captureFlags are shared by listen and poll, which put their own before them.
func captureFlags(options *run.Options) []cli.Flag {
	request := &options.Request
	return append([]cli.Flag{
		dsnFlag(&request.DSN), driverFlag(&request.Driver), captureFlag(&request.Name), dirFlag(&request.Dir),
		maskFlag(&request.Masks), maxBacklogFlag(&request.Settings.MaxBacklog),
		switchFlag("capture-only", "fill the journal and print nothing; --consumer a,b names those it waits for", &options.CaptureOnly),
	}, deliveryFlags(&options.Delivery)...)
}

// runCapture runs listen or poll, whose settings are in options. A capture not named with -c takes defaultName.
func runCapture(c *cli.Context, options run.Options, defaultName string, source capture.Source) error {
	request := &options.Request
	request.Command, request.Given = c.Command.Name, c.IsSet
	if request.Name == "" {
		request.Name = defaultName
	}
	if !options.CaptureOnly {
		request.Consumers = []string{options.Delivery.Consumer}
		if err := checkDelivery(c, &options.Delivery); err != nil {
			return err
		}
		return run.Capture(c.Context, options, source)
	}
	for _, flag := range deliveryFlags(new(deliver.Options)) {
		if name := flag.Names()[0]; c.IsSet(name) && name != "once" && name != "consumer" {
			return fault.New(fault.Usage, "--capture-only delivers nothing, so --%s has no meaning", name).Hint("give it to cdc read")
		}
	}
	if c.IsSet("consumer") {
		request.Consumers = commaList([]string{options.Delivery.Consumer})
	}
	for _, name := range request.Consumers {
		if err := capture.CheckName("consumer", name); err != nil {
			return err
		}
	}
	return run.Capture(c.Context, options, source)
}
