package deliver

import (
	"cmp"
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/console"
	"cdc/internal/destination"
	"cdc/internal/fault"
	"cdc/internal/format"
)

// Options are the delivery flags. A zero limit is no limit.
type Options struct {
	Consumer      string
	Format        codec.Format
	FormatOptions []string // each NAME=VALUE
	Once          bool
	Exec          string
	Retries       int
	ExecTimeout   time.Duration
	DeadLetter    string
	Narrow        bool // set aside only the transactions of a batch that the command refuses
	AutoAck       bool
	Window        int
	MaxBatches    int
	BatchEvents   int
	BatchBytes    int64
	Linger        time.Duration

	Destination destination.Destination // takes the batches in place of standard output, for cdc sync
}

func (o Options) preferredSize() size {
	if o.Destination != nil {
		return size{o.BatchEvents, o.BatchBytes, storeValues}
	}
	return size{o.BatchEvents, o.BatchBytes, unlimited.values}
}

func (o Options) newFormat() (format.Format, error) {
	return format.New(format.Spec{Name: cmp.Or(o.Format, codec.Batch), Options: o.FormatOptions})
}

// Plugin returns what a consumer of wal2json expects of the source, or nil for any other format.
func (o Options) Plugin() *capture.Plugin {
	if o.Format != format.Wal2json {
		return nil
	}
	return &capture.Plugin{Prefixes: format.Wal2jsonPrefixes(o.FormatOptions)}
}

// Check refuses flags that contradict one another.
func (o Options) Check() error {
	if _, err := o.newFormat(); err != nil {
		return err
	}
	switch {
	case o.Exec != "" && o.AutoAck:
		return fault.New(fault.Usage, "--auto-ack cannot go with --exec, which acknowledges a batch when its command exits 0").Hint("leave out --auto-ack")
	case o.Exec == "" && (o.ExecTimeout != 0 || o.DeadLetter != ""):
		return fault.New(fault.Usage, "--exec-timeout and --dead-letter need --exec")
	case o.DeadLetter != "" && o.Format == format.Diff:
		return fault.New(fault.Usage, "--dead-letter cannot go with --format diff, which cuts values, so the file could not stand for its batch").Hint("use --format rows")
	case o.Narrow && o.DeadLetter == "":
		return fault.New(fault.Usage, "--narrow needs --dead-letter")
	case o.AutoAck && console.StdoutClosed():
		return fault.New(fault.Usage, "standard output is closed, so --auto-ack would acknowledge batches that nobody gets").
			Hint("send them to a file or a pipe; to discard them on purpose: > /dev/null")
	}
	return capture.CheckName("consumer", o.Consumer)
}
