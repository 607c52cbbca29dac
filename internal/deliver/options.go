package deliver

import (
	"time"

	"cdc/codec"
	"cdc/internal/capture"
	"cdc/internal/fault"
)

// Options are the delivery flags. A zero limit is no limit.
type Options struct {
	Consumer    string
	Format      codec.Format
	Once        bool
	Exec        string
	Retries     int
	ExecTimeout time.Duration
	DeadLetter  string
	AutoAck     bool
	Window      int
	MaxBatches  int
	BatchEvents int
	BatchBytes  int64
	Linger      time.Duration
}

// Check refuses flags that contradict one another.
func (o Options) Check() error {
	switch {
	case o.Exec != "" && o.AutoAck:
		return fault.New(fault.Usage, "--auto-ack cannot go with --exec, which acknowledges a batch when its command exits 0").Hint("leave out --auto-ack")
	case o.Exec == "" && (o.ExecTimeout != 0 || o.DeadLetter != ""):
		return fault.New(fault.Usage, "--exec-timeout and --dead-letter need --exec")
	}
	return capture.CheckName("consumer", o.Consumer)
}
