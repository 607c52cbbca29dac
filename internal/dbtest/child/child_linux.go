package child

import "syscall"

// SIGQUIT, unlike SIGKILL, lets PostgreSQL take its backends and shared memory with it.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGQUIT }
