package e2e

import "syscall"

// A test binary that times out runs no clean-up, so its children must die with it.
func init() { childAttributes.Pdeathsig = syscall.SIGKILL }
