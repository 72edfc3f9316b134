//go:build unix

package main

import (
	"runtime"
	"syscall"
	"time"
)

// usage returns this process's CPU time and peak resident bytes.
func usage() (cpu time.Duration, peak int64) {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for bad arguments
	if peak = u.Maxrss; runtime.GOOS != "darwin" {
		peak <<= 10
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), peak
}
