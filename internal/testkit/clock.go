package testkit

import (
	"sync/atomic"
	"time"
)

// A Clock runs with real time, and can be moved ahead.
type Clock struct{ ahead atomic.Int64 }

// Now is for a gate's Clock option.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance moves the clock ahead.
func (c *Clock) Advance(d time.Duration) { c.ahead.Add(int64(d)) }
