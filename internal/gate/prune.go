package gate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
)

// pruneAtOnce is how many records share a commit.
const pruneAtOnce = 64

// PruneOptions say what to prune.
type PruneOptions struct {
	// Before spares whatever was last active at or after it.
	Before time.Time
	// DryRun counts, and changes nothing.
	DryRun bool
	// Progress, if set, gets the counts so far.
	Progress func(PruneReport)
}

// A PruneReport counts what was pruned, or would be.
type PruneReport struct {
	Calls   int `json:"calls"`
	Threads int `json:"threads"`
	// KeptCalls and KeptThreads began before the date, but are not settled or
	// were active since. A thread's calls are not counted apart from it.
	KeptCalls   int `json:"kept_calls"`
	KeptThreads int `json:"kept_threads"`
	// Damaged records are left as they are: pruning would hide the damage.
	Damaged int `json:"damaged"`
}

// A ThreadJudge reports whether a thread is at rest, and lists its calls.
type ThreadJudge func(r store.Record, events []call.Event) (calls []string, atRest bool, err error)

// errUntouched ends a Tx without a commit, not even of a deadline that has passed.
var errUntouched = errors.New("nothing to write")

// Prune erases the content of settled work. Each call, and each thread with its
// calls, goes in one commit, so a run that is interrupted can simply be repeated.
func Prune(ctx context.Context, g *Gate, opts PruneOptions, judge ThreadJudge) (PruneReport, error) {
	p := &pruner{PruneOptions: opts, judge: judge}
	if err := g.require("prune", call.Admin); err != nil {
		return p.report, err
	}
	err := p.walk(ctx, g, store.Thread, p.thread)
	if err == nil {
		err = p.walk(ctx, g, store.Call, p.call)
	}
	if err == nil && !opts.DryRun {
		err = g.store.Scrub(ctx)
	}
	return p.report, err
}

type pruner struct {
	PruneOptions
	judge  ThreadJudge
	mu     sync.Mutex
	report PruneReport
}

func (p *pruner) walk(ctx context.Context, g *Gate, kind store.Kind, prune func(*Tx, string) (PruneReport, error)) error {
	q := store.Query{Prefix: string(kind), Before: store.FirstID(kind, p.Before), Limit: pruneAtOnce}
	for {
		records, err := g.store.Find(ctx, q)
		if err != nil || len(records) == 0 {
			return err
		}
		var group errgroup.Group
		for _, r := range records {
			q.After = r.ID
			group.Go(func() error {
				var done PruneReport
				err := Update(ctx, g, func(tx *Tx) (err error) {
					tx.Fresh()
					if done, err = prune(tx, r.ID); err == nil && (p.DryRun || done.Calls+done.Threads == 0) {
						err = errUntouched
					}
					return err
				})
				if errors.Is(err, call.ErrDamaged) || errors.Is(err, call.ErrNotFound) {
					done = PruneReport{Damaged: 1}
				} else if err != nil && !errors.Is(err, errUntouched) {
					return err
				}
				p.count(done)
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		if p.Progress != nil {
			p.Progress(p.report)
		}
	}
}

func (p *pruner) count(done PruneReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.report
	r.Calls, r.Threads, r.Damaged = r.Calls+done.Calls, r.Threads+done.Threads, r.Damaged+done.Damaged
	r.KeptCalls, r.KeptThreads = r.KeptCalls+done.KeptCalls, r.KeptThreads+done.KeptThreads
}

func (p *pruner) call(tx *Tx, id string) (PruneReport, error) {
	it, err := tx.callItem(id)
	switch {
	case err != nil || it.call.Pruned || it.call.Thread != "":
		return PruneReport{}, err
	case !p.settled(tx, it):
		return PruneReport{KeptCalls: 1}, nil
	}
	return PruneReport{Calls: 1}, tx.eraseCall(it)
}

// settled leaves out a call whose outcome a caller's retry may still come for.
func (p *pruner) settled(tx *Tx, it *item) bool {
	c := it.call
	awaited := c.Ledger.Join && it.record.Held != delivered && c.State != call.Released && tx.now.Sub(c.Updated) < call.RepeatWindow
	return c.State.Final() && c.Updated.Before(p.Before) && !awaited
}

func (p *pruner) thread(tx *Tx, id string) (done PruneReport, err error) {
	r, err := tx.Record(id)
	if err != nil {
		return done, err
	}
	events, err := tx.Events(id, 0)
	if err != nil || len(events) == 0 || events[len(events)-1].Type == call.EventPruned {
		return done, err
	}
	kept := PruneReport{KeptThreads: 1}
	calls, atRest, err := p.judge(r, events)
	if err != nil || !atRest || !events[len(events)-1].Time.Before(p.Before) {
		return kept, err
	}
	for _, id := range calls {
		it, err := tx.callItem(id)
		if err != nil || !p.settled(tx, it) {
			return kept, err
		}
		if err := tx.eraseCall(it); err != nil {
			return kept, err
		}
	}
	r.State, r.Due, r.Holder, r.Held = "thread.stopped", 0, "", 0
	tx.Put(r, pruning(events))
	tx.byID[id].change.Erase = true
	return PruneReport{Threads: 1, Calls: len(calls)}, nil
}

func (tx *Tx) eraseCall(it *item) error {
	events, err := tx.Events(it.record.ID, 0)
	if err != nil {
		return err
	}
	e := pruning(events)
	e.Subject, e.N, e.Time, e.Tool, e.State = it.record.ID, len(events)+1, tx.now, it.call.Tool, it.call.State
	e.Actor, e.Role, e.Channel = tx.who.Name, tx.who.Role, tx.who.Channel
	events = slices.Clone(events)
	for i := range events {
		events[i].Content = call.Content{}
	}
	c, err := life.Replay(append(events, e))
	if err != nil {
		return err
	}
	tx.putCall(it, c, []call.Event{e})
	it.change.Erase = true
	return nil
}

func pruning(events []call.Event) call.Event {
	var facts life.Pruning
	for _, e := range events {
		if e.ContentHash != "" {
			facts.Erased++
		}
	}
	data, _ := json.Marshal(facts) // a number always can be
	return call.Event{Type: call.EventPruned, Data: data}
}
