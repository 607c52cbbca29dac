// Package child starts processes that, on Linux, do not outlive a killed test or script.
package child

import (
	"os/exec"
	"runtime"
	"syscall"
)

// Start runs cmd in a process group of its own. The channel closes once
// cmd.Wait has returned and cmd.ProcessState is set.
func Start(cmd *exec.Cmd) (exited chan struct{}, err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)

	started := make(chan error)
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The kernel takes the starting thread for the parent, so it must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // cmd.ProcessState tells the outcome
		}
	}()
	return done, <-started
}
