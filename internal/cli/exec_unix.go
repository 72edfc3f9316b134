//go:build unix

package cli

import (
	"os"
	"syscall"
)

var (
	passedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
	stopSignal    = syscall.SIGTERM
)
