package main

import (
	"bytes"
	"os/exec"
	"sync"
	"syscall"

	"cdc/internal/dbtest/child"
)

// process is a running command, with the exit statuses that the faults done to it explain.
type process struct {
	cmd        *exec.Cmd
	stderr     bytes.Buffer
	exited     chan struct{}
	diskFaults int64 // the pipeline's count at the start
	excuses    sync.Map
}

func startProcess(cmd *exec.Cmd, diskFaults int64) (p *process, err error) {
	p = &process{cmd: cmd, diskFaults: diskFaults}
	cmd.Stderr = &p.stderr
	p.exited, err = child.Start(cmd)
	return p, err
}

func (p *process) excuse(status int) { p.excuses.Store(status, true) }

func (p *process) excused(status int) bool {
	_, excused := p.excuses.Load(status)
	return excused
}

// signal reports whether the process was still there. It leaves the process's children alone.
func (p *process) signal(signal syscall.Signal) bool {
	if p == nil {
		return false
	}
	p.excuse(128 + int(signal))
	return p.cmd.Process.Signal(signal) == nil
}

func (p *process) kill() { p.signal(syscall.SIGKILL) }
