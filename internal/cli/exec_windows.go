package cli

import (
	"os"
	"syscall"
)

var (
	passedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}
	stopSignal    = os.Kill // the only one that can be sent
)
