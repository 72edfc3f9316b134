// Package runner runs the tool of a claimed call under its lease, and says how
// it ended. Every door uses it.
package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/wire"
	"github.com/sayso/sayso/tool"
)

// reportPatience is how long a result is offered to a gate that does not answer.
const reportPatience = time.Minute

// A Job is a claimed call and the means to run it.
type Job struct {
	Call  *call.Call
	Claim string
	// Asked is when the claim was sent; its lease began no earlier.
	Asked time.Time
	// Timeout, if set, ends the wait for the tool, even one that ignores its context.
	Timeout time.Duration
	Tool    func(ctx context.Context) (json.RawMessage, error)
	// Renew repeats the claim.
	Renew func(ctx context.Context) error
	// Late gets the result of a tool that returns after it was given up.
	Late func(call.Result)
}

// Run runs the tool and returns the result to report.
func Run(ctx context.Context, job Job) call.Result {
	lease := time.Duration(job.Call.LeaseMS) * time.Millisecond
	// After a long stall the call may be unknown already, and someone may have acted on that.
	if time.Since(job.Asked) > lease/2 {
		if err := job.Renew(ctx); err != nil {
			return call.Result{Claim: job.Claim, Unstarted: true, Output: quote("its claim could not be renewed: " + err.Error())}
		}
	}
	steady := context.WithoutCancel(ctx)
	ctx, cancel := context.WithCancelCause(tool.WithCallID(ctx, job.Call.ID))
	defer cancel(nil)
	defer Every(lease/3, func() {
		// A lease that merely lapsed is no reason to stop: the result can still settle it.
		if e, ok := errors.AsType[*call.Error](job.Renew(steady)); ok && e.Call != nil && e.Call.Cause == call.ByCaller {
			cancel(errors.New("the call was cancelled"))
		}
	})()
	if job.Timeout == 0 {
		return job.invoke(ctx)
	}
	limit := time.AfterFunc(job.Timeout, func() { cancel(fmt.Errorf("it took longer than its limit of %s", job.Timeout)) })
	defer limit.Stop()
	done, givenUp := make(chan call.Result), make(chan struct{})
	go func() {
		result := call.Result{Claim: job.Claim, Unknown: true}
		defer func() { // also after runtime.Goexit
			select {
			case done <- result:
			case <-givenUp:
				if !result.Unknown {
					job.Late(result)
				}
			}
		}()
		result = job.invoke(ctx)
	}()
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
		close(givenUp)
		return call.Result{Claim: job.Claim, Unknown: true, Output: quote(context.Cause(ctx).Error())}
	}
}

func (job Job) invoke(ctx context.Context) (result call.Result) {
	result.Claim = job.Claim
	defer func() {
		if p := recover(); p != nil {
			result.Output = quote(fmt.Sprintf("the tool panicked: %.2000v", p))
		}
	}()
	output, err := job.Tool(ctx)
	result.OK, result.Output = err == nil, output
	if err != nil {
		// A time-out, the tool's own too, says nothing about what the other side did.
		result.Unknown = ctx.Err() != nil || errors.Is(err, tool.ErrUnknown) ||
			errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = context.Cause(ctx) // says why
		}
		if len(output) == 0 {
			result.Output = quote(err.Error())
		}
	}
	// The tool has run, so whatever it returned must be fit to store.
	if size := len(result.Output); size > call.MaxOutput {
		result.Output = quote(fmt.Sprintf("its result was %d bytes, past the limit of 16 MiB, and was not kept", size))
	} else if size > 0 && (!jsontext.Value(result.Output).IsValid(wire.Lenient) || wire.NestsDeeper(result.Output, wire.MaxDepth-1)) {
		result.Output = quote(string(result.Output[:min(size, call.MaxOutput/8)]))
	}
	return result
}

func quote(text string) json.RawMessage {
	quoted, _ := exact.Encode(text) // a string always encodes
	return quoted
}

// Every calls fn at intervals until stop, which waits for a call under way.
// It costs no goroutine in between.
func Every(interval time.Duration, fn func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(max(interval, time.Millisecond), func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			fn()
			timer.Reset(max(interval, time.Millisecond))
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
	}
}

// Persist repeats the storing of a result while the gate is unavailable, since
// losing it leaves the call unknown. It tries at least once, and stops repeating
// when ctx ends.
func Persist(ctx context.Context, store func(ctx context.Context) error) error {
	steady := context.WithoutCancel(ctx)
	for start, pause := time.Now(), 50*time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := store(steady)
		if !errors.Is(err, call.ErrUnavailable) || errors.Is(err, call.ErrClosed) || time.Since(start) > reportPatience {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
