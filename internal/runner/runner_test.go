package runner_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/runner"
)

func job(renew func() error, tool func() []byte) runner.Job {
	return runner.Job{
		Call: &call.Call{LeaseMS: 15000}, Claim: "x", Asked: time.Now(),
		Renew: func(context.Context) error { return renew() },
		Tool:  func(ctx context.Context) (json.RawMessage, error) { return tool(), ctx.Err() },
	}
}

func TestTheLeaseIsRenewedWhileTheToolRunsEvenThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var renewals atomic.Int32
		result := runner.Run(t.Context(), job(
			func() error { renewals.Add(1); return call.ErrUnavailable },
			func() []byte { time.Sleep(61 * time.Second); return nil }))
		if time.Sleep(time.Minute); !result.OK || renewals.Load() != 12 {
			t.Errorf("%+v after %d renewals", result, renewals.Load())
		}
	})
}

func TestAToolDoesNotStartOnAClaimThatMayHaveLapsed(t *testing.T) {
	j := job(func() error { return call.ErrConflict }, func() []byte { t.Error("it started"); return nil })
	j.Asked = j.Asked.Add(-time.Minute)
	if result := runner.Run(t.Context(), j); !result.Unstarted || result.OK {
		t.Errorf("%+v", result)
	}
}

func TestWhateverAToolReturnsCanBeStored(t *testing.T) {
	for output, want := range map[string]string{`{"n":1.0}`: `{"n":1.0}`, "plain text": "plain text", strings.Repeat("1", call.MaxOutput+1): "16 MiB"} {
		result := runner.Run(t.Context(), job(nil, func() []byte { return []byte(output) }))
		if !result.OK || !json.Valid(result.Output) || !strings.Contains(call.Text(result.Output), want) {
			t.Errorf("%.20s: %.100s", output, result.Output)
		}
	}
}

func TestAResultIsOfferedUntilTheGateIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for outage, stored := range map[time.Duration]bool{30 * time.Second: true, time.Hour: false} {
			back := time.Now().Add(outage)
			err := runner.Persist(t.Context(), func(context.Context) error {
				if time.Now().Before(back) {
					return call.ErrUnavailable
				}
				return nil
			})
			if (err == nil) != stored {
				t.Errorf("after an outage of %s: %v", outage, err)
			}
		}
	})
}

func TestAnInterruptedToolIsUnknownAndSaysWhy(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	result := runner.Run(ctx, job(nil, func() []byte { cancel(errors.New("shutting down")); return nil }))
	if !result.Unknown || call.Text(result.Output) != "shutting down" {
		t.Errorf("%+v", result)
	}
}
