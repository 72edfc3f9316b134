package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

const (
	// lookEvery is how often lapsed leases and deadlines are looked for.
	lookEvery = time.Second
	// mostAdopted bounds the threads that one round of adoption starts.
	mostAdopted = 64
)

var (
	errShutDown  = call.Errorf(call.ErrUnavailable, "the agent is shutting down")
	errCancelled = errors.New("its thread was cancelled")
)

// drivers tracks the threads that this process is driving.
type drivers struct {
	mu       sync.Mutex
	byThread map[string]*driver
	running  sync.WaitGroup
	// closing ends when no more steps are to start, and life when those under way must end.
	closing, life   context.Context
	close, cutShort context.CancelFunc
}

func (ds *drivers) init() {
	ds.byThread = map[string]*driver{}
	ds.closing, ds.close = context.WithCancel(context.Background())
	ds.life, ds.cutShort = context.WithCancel(context.Background())
}

func (ds *drivers) enter() bool {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.closing.Err() != nil {
		return false
	}
	ds.running.Add(1)
	return true
}

func (ds *drivers) get(thread string) *driver {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.byThread[thread]
}

func (ds *drivers) track(d *driver) (untrack func()) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.byThread[d.thread] = d
	return func() {
		ds.mu.Lock()
		defer ds.mu.Unlock()
		if ds.byThread[d.thread] == d {
			delete(ds.byThread, d.thread)
		}
		close(d.done)
	}
}

func (ds *drivers) interrupt(thread string) {
	if d := ds.get(thread); d != nil {
		d.cancel(errCancelled)
	}
}

// run commits an input and drives the thread on, here or in the background.
func (a *Agent) run(ctx context.Context, id string, load func(*gate.Tx) (*work, error), input func(*work) error) (*Thread, error) {
	if !a.drivers.enter() {
		return nil, errShutDown
	}
	d := &driver{Agent: a, thread: id, holder: rand.Text(), done: make(chan struct{})}
	err := d.commit(ctx, load, input)
	accepted := d.view
	if err != nil || !d.leased {
		a.drivers.running.Done()
		if err != nil || a.async || accepted.Status != Running {
			return accepted, err
		}
		return a.settle(ctx, accepted)
	}
	driving := ctx
	if a.async {
		driving = context.WithoutCancel(ctx)
	}
	driving, d.cancel = context.WithCancelCause(driving)
	untrack := a.drivers.track(d)
	drive := func() {
		defer a.drivers.running.Done()
		defer untrack()
		defer d.cancel(nil)
		defer context.AfterFunc(a.drivers.life, func() { d.cancel(errShutDown) })()
		if d.err = d.drive(driving); errors.Is(d.err, errFenced) || errors.Is(d.err, errCancelled) {
			d.err = nil
		}
		d.abandoned = !a.async && ctx.Err() != nil
	}
	if a.async {
		go func() {
			if drive(); d.err != nil && !errors.Is(d.err, errShutDown) {
				gate.LoggerOf(a.gate).Warn("a thread was interrupted", "thread", id, "error", d.err)
			}
		}()
		return accepted, nil
	}
	if drive(); d.err != nil || d.view.Status != Running {
		return d.view, d.err
	}
	return a.settle(ctx, d.view)
}

// settle is Wait that returns the last known thread beside an error.
func (a *Agent) settle(ctx context.Context, known *Thread) (*Thread, error) {
	t, err := a.Wait(ctx, known.ID)
	if err != nil {
		return known, err
	}
	return t, nil
}

// Wait returns a thread as soon as it is not running. If nobody drives it, as
// after a crash, this agent takes it over.
func (a *Agent) Wait(ctx context.Context, id string) (*Thread, error) {
	for {
		if d := a.drivers.get(id); d != nil {
			select {
			case <-d.done:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			// Its view may be out of date, and the end of its context is its own caller's affair.
			if d.err != nil && !d.abandoned && gate.Sees(a.gate, d.owner.Name) {
				return nil, d.err
			}
		}
		if t, err := a.await(ctx, id); t != nil || err != nil {
			return t, err
		}
	}
}

// await returns nothing if the thread is worth another look.
func (a *Agent) await(ctx context.Context, id string) (*Thread, error) {
	s := gate.StoreOf(a.gate)
	changed, stop := s.Watch(id)
	defer stop()
	t, err := a.Get(ctx, id)
	if err != nil || t.Status != Running {
		return t, err
	}
	r, err := s.Record(ctx, id)
	if err != nil {
		return nil, err
	}
	if r.Held <= s.Now().UnixMilli() && t.Name == a.config.Name {
		return nil, a.adopt(ctx, id)
	}
	select {
	case <-changed:
	case <-time.After(lookEvery / 4):
	case <-a.drivers.closing.Done():
		return nil, errShutDown
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return nil, nil
}

// adopt drives a thread on in the background. Unlike Resume it leaves a failure be.
func (a *Agent) adopt(ctx context.Context, id string) error {
	_, err := a.Async().carryOn(ctx, id, func(*work, *Thread) error { return nil })
	return err
}

// Run carries this agent's threads on, until ctx ends, whenever they are
// decided elsewhere, pass a deadline or lose their driver. Call Shutdown after it.
func (a *Agent) Run(ctx context.Context) {
	a = a.As(call.Actor{Role: call.Admin, Name: a.agentName})
	due, stop := gate.StoreOf(a.gate).Watch(gate.ThreadRunning, store.ForeignEvent)
	defer stop()
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for err := a.gate.Sweep(ctx); ctx.Err() == nil && a.drivers.closing.Err() == nil; {
		if err = errors.Join(err, a.adoptDue(ctx)); err != nil && ctx.Err() == nil && !errors.Is(err, errShutDown) {
			gate.LoggerOf(a.gate).Warn("could not carry threads on", "error", err)
		}
		select {
		case <-due:
			err = nil
		case <-ticker.C:
			err = a.gate.Sweep(ctx)
		case <-a.drivers.closing.Done():
		case <-ctx.Done():
		}
	}
}

func (a *Agent) adoptDue(ctx context.Context) error {
	s := gate.StoreOf(a.gate)
	q, now := store.Query{State: gate.ThreadRunning, Tool: a.config.Name, Limit: mostAdopted}, s.Now().UnixMilli()
	for from := (store.Record{}); ; {
		records, err := s.Due(ctx, q, now, from)
		errs := make([]error, len(records))
		var group sync.WaitGroup
		for i, r := range records {
			from = r
			group.Go(func() {
				if errs[i] = a.adopt(ctx, r.ID); errors.Is(errs[i], call.ErrDamaged) || errors.Is(errs[i], call.ErrNotFound) {
					errs[i] = a.setAside(ctx, r.ID, errs[i])
				}
			})
		}
		group.Wait()
		if err = errors.Join(err, errors.Join(errs...)); err != nil || len(records) < mostAdopted {
			return err
		}
	}
}

// setAside keeps a thread that cannot be read from being tried for ever.
func (a *Agent) setAside(ctx context.Context, id string, cause error) error {
	gate.LoggerOf(a.gate).Error("a thread cannot go on", "thread", id, "error", cause)
	return gate.Update(ctx, a.gate, func(tx *gate.Tx) error {
		r, err := tx.Record(id)
		if err == nil {
			r.State, r.Due = "thread."+string(Failed), 0
			tx.Put(r)
		}
		return err
	})
}

// Shutdown starts nothing more and waits for the tools that are running. When
// ctx ends they are interrupted, and their calls become unknown. Any other
// process with this agent can then carry the threads on.
func (a *Agent) Shutdown(ctx context.Context) {
	a.drivers.mu.Lock()
	a.drivers.close()
	a.drivers.mu.Unlock()
	defer context.AfterFunc(ctx, a.drivers.cutShort)()
	a.drivers.running.Wait()
}
