//go:build !unix

package main

import "time"

// usage is measured only on Unix.
func usage() (cpu time.Duration, peak int64) { return 0, 0 }
