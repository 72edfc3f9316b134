package agent

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

// PruneOptions say what to prune.
//
//	Before   time.Time          spares whatever was last active at or after it
//	DryRun   bool               counts, and changes nothing
//	Progress func(PruneReport)  gets the counts so far
type PruneOptions = gate.PruneOptions

// A PruneReport counts the Calls and Threads that were pruned, the KeptCalls and
// KeptThreads that were not settled, and the Damaged records that were left alone.
type PruneReport = gate.PruneReport

// Prune erases the arguments, results, comments and thread text of settled
// work, for an administrator. The audit log still verifies, and says that it
// was done. A thread goes together with its calls, and is stopped for good.
func Prune(ctx context.Context, g *sayso.Gate, opts PruneOptions) (PruneReport, error) {
	return gate.Prune(ctx, g, opts, atRest)
}

// atRest is true of a thread that has stopped, failed or given its final text.
func atRest(r store.Record, events []call.Event) (calls []string, ok bool, err error) {
	switch r.State {
	case "thread." + string(Stopped), "thread." + string(Failed), "thread." + string(AwaitingResponse):
	default:
		return nil, false, nil
	}
	for _, e := range events {
		if e.Type != eventTurn {
			continue
		}
		var t storedTurn
		if err := json.Unmarshal(e.Value, &t); err != nil {
			return nil, false, call.Errorf(call.ErrDamaged, "thread %s is damaged: event %d is not a turn", r.ID, e.N)
		}
		for _, s := range t.Slots {
			if s.Call != "" {
				calls = append(calls, s.Call)
			}
		}
	}
	return calls, true, nil
}
