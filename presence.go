package sayso

import (
	"context"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/runner"
)

// attending maps a channel that closes once the gate knows that a caller has
// left to that caller's context.
var attending sync.Map

// awaitDepartures lets callers whose context has ended say so first. A client
// that times out retries at once, and the retry must find its call free.
func awaitDepartures(ctx context.Context) {
	attending.Range(func(left, caller any) bool {
		if caller.(context.Context).Err() != nil {
			select {
			case <-left.(chan struct{}):
			case <-ctx.Done():
			}
		}
		return true
	})
}

// attend keeps a joinable call taken until ctx ends or leave is called with
// what the caller is being told. Failures are safe to ignore: presence lapses.
func attend(ctx context.Context, gate Service, c *call.Call, caller string) (leave func(told *call.Call)) {
	say := func(p call.Presence) {
		ctx, cancel := parting(ctx)
		defer cancel()
		_, _ = gate.Attend(ctx, c.ID, call.Attendance{Caller: caller, Presence: p})
	}
	left := make(chan struct{})
	attending.Store(left, ctx)
	stopRenewing := runner.Every(time.Duration(c.LeaseMS)*time.Millisecond/3, func() { say(call.Waiting) })
	var once sync.Once
	depart := func(told *call.Call) {
		once.Do(func() {
			stopRenewing()
			switch {
			case told == nil || ctx.Err() != nil || !told.State.Final() && told.State != call.Unknown:
				say(call.Gone)
			case told.State != call.Released:
				say(call.Delivered)
			}
			attending.Delete(left)
			close(left)
		})
	}
	unwatch := context.AfterFunc(ctx, func() { depart(nil) })
	return func(told *call.Call) {
		unwatch()
		depart(told)
	}
}
