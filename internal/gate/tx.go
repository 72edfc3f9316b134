package gate

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
)

// largestCached keeps big calls out of the cache, which is bounded by count.
const largestCached = 8 << 10

// A snapshot is one version of a record, with its call if it is one.
type snapshot struct {
	record store.Record
	call   *call.Call
}

// An item is a record that a Tx has read or made.
type item struct {
	snapshot
	read   snapshot // as stored; zero for a new record
	change store.Change
	dirty  bool
	cached bool
}

// A Tx gathers reads and writes for one commit. It holds no lock: the commit
// checks the version of each record that it writes.
type Tx struct {
	*Gate
	ctx   context.Context
	now   time.Time
	fresh bool
	items []*item
	byID  map[string]*item
	atEnd []func()
	// admitted counts the pending calls that the Tx opens.
	admitted int
	// refusal is returned after the commit.
	refusal error
}

// Update runs fn and commits what it wrote, again until no record has changed
// under it. fn must have no other effects. If it fails, nothing is written.
//
// The first run reads what this process wrote last. That is sound only where
// the commit checks the version, so in any other case fn runs again on fresh reads.
func Update(ctx context.Context, g *Gate, fn func(tx *Tx) error) error {
	for attempt := 0; ; attempt++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		tx := &Tx{Gate: g, ctx: ctx, now: g.store.Now(), fresh: attempt > 0, byID: map[string]*item{}}
		err := fn(tx)
		if tx.unchecked(err != nil) {
			err = store.ErrStale
		}
		if err == nil {
			err = tx.commit()
		}
		for _, fn := range tx.atEnd {
			fn()
		}
		if err == nil {
			return tx.refusal
		}
		if !errors.Is(err, store.ErrStale) {
			return err
		}
		if attempt > 200 {
			return call.Errorf(call.ErrUnavailable, "the record keeps changing; try again")
		}
		if attempt > 2 {
			time.Sleep(rand.N(time.Duration(attempt) * 200 * time.Microsecond))
		}
	}
}

func (tx *Tx) unchecked(failed bool) bool {
	return slices.ContainsFunc(tx.items, func(it *item) bool {
		return it.cached && (failed || !it.dirty && (it.call == nil || !it.call.State.Final()))
	})
}

// Now is the time of everything in the Tx.
func (tx *Tx) Now() time.Time { return tx.now }

// Fresh sends all further reads to the database, for a Tx that expects to write nothing.
func (tx *Tx) Fresh() { tx.fresh = true }

// Trust accepts a record as it was read, even from memory and with no check.
func (tx *Tx) Trust(id string) { tx.byID[id].cached = false }

// For makes the Tx act for someone else, until restore is called.
func (tx *Tx) For(who call.Actor) (restore func()) {
	before := tx.Gate
	tx.Gate = before.As(who)
	return func() { tx.Gate = before }
}

// Refuse makes Update return err after it has committed. It is for a refusal
// that leaves something to store, such as an expiry or the refusal itself.
func (tx *Tx) Refuse(err error) { tx.refusal = err }

func (tx *Tx) add(it *item) *item {
	tx.items = append(tx.items, it)
	tx.byID[it.record.ID] = it
	return it
}

func (tx *Tx) item(id string) (*item, error) {
	if it, ok := tx.byID[id]; ok {
		return it, nil
	}
	if !tx.fresh {
		if s, ok := tx.recent.Get(id); ok {
			return tx.add(&item{snapshot: s, read: s, cached: true}), nil
		}
	}
	r, err := tx.store.Record(tx.ctx, id)
	if err != nil {
		return nil, err
	}
	return tx.adopt(r)
}

// adopt takes in a record that a query has just returned.
func (tx *Tx) adopt(r store.Record) (*item, error) {
	if it, ok := tx.byID[r.ID]; ok {
		return it, nil
	}
	s := snapshot{record: r}
	if store.Call.Has(r.ID) {
		events, err := tx.store.Events(tx.ctx, r, 0)
		if err != nil {
			return nil, err
		}
		if s.call, err = life.Replay(events); err != nil {
			return nil, err
		}
		if string(s.call.State) != r.State || s.call.Agent != r.Agent || s.call.Tool != r.Tool {
			return nil, call.Errorf(call.ErrDamaged, "call %s is damaged: it disagrees with its events", r.ID)
		}
		if s.call.State == call.Running {
			s.call.Ledger.LeaseUntil = time.UnixMilli(r.Due).UTC()
		}
	}
	return tx.add(&item{snapshot: s, read: s}), nil
}

// Record returns a record that is not a call, with this Tx's writes, or call.ErrNotFound.
func (tx *Tx) Record(id string) (store.Record, error) {
	it, err := tx.item(id)
	if err != nil {
		return store.Record{}, err
	}
	return it.record, nil
}

// Events returns the events of a record that the Tx has read, after the first
// skip, with those that the Tx has added.
func (tx *Tx) Events(id string, skip int) ([]call.Event, error) {
	it := tx.byID[id]
	stored := it.read.record.Events
	if skip >= stored {
		return it.change.Events[min(skip-stored, len(it.change.Events)):], nil
	}
	events, err := tx.store.Events(tx.ctx, it.read.record, skip)
	return append(events, it.change.Events...), err
}

// Put writes a record that is not a call, which is new or was read in this Tx,
// and appends events by the Tx's actor. It returns them as they will be stored.
func (tx *Tx) Put(r store.Record, events ...call.Event) []call.Event {
	it, ok := tx.byID[r.ID]
	if !ok {
		it = tx.add(&item{snapshot: snapshot{record: store.Record{ID: r.ID}}})
	}
	r.Events = it.record.Events
	for i := range events {
		e := &events[i]
		r.Events++
		e.Subject, e.N, e.Time = r.ID, r.Events, tx.now
		e.Actor, e.Role, e.Channel = tx.who.Name, tx.who.Role, tx.who.Channel
	}
	it.record, it.dirty = r, true
	it.addEvents(events)
	it.change.Wake = ""
	return events
}

func (it *item) addEvents(events []call.Event) {
	if len(it.change.Events) == 0 {
		it.change.Events = slices.Clip(events) // events are large, and most items get only these
	} else {
		it.change.Events = append(it.change.Events, events...)
	}
}

// putCall takes the outcome of a step.
func (tx *Tx) putCall(it *item, c *call.Call, events []call.Event) {
	it.call = c
	it.addEvents(events)
	r := &it.record
	due := r.Due
	r.Events, r.State, r.Due = c.Ledger.Events, string(c.State), DueOf(c)
	it.dirty = it.dirty || len(events) > 0 || r.Due != due
}

// DueOf returns the due column of a call's record. A pending call always has
// one, so that the queue can be read in its order.
func DueOf(c *call.Call) int64 {
	if due := life.Due(c); !due.IsZero() {
		return due.UnixMilli()
	}
	if c.State == call.Pending {
		return store.Forever
	}
	return 0
}

func (tx *Tx) commit() error {
	var changes []*store.Change
	for _, it := range tx.items {
		if !it.dirty {
			continue
		}
		it.record.Version = it.read.record.Version + 1
		it.change.Record = it.record
		if it.call != nil {
			before, after := marksOf(it.read), marksOf(it.snapshot)
			it.change.Unmark, it.change.Mark = without(before, after), without(after, before)
			it.change.Call, it.change.Was = it.call, call.State(it.read.record.State)
		}
		changes = append(changes, &it.change)
	}
	if len(changes) == 0 {
		return nil
	}
	err := tx.store.Commit(changes...)
	for _, it := range tx.items {
		if !it.dirty {
			continue
		}
		if err == nil && it.cacheable() {
			tx.recent.Add(it.record.ID, it.snapshot)
		} else {
			tx.recent.Remove(it.record.ID)
		}
		if err == nil && it.call != nil {
			tx.committed(it)
		}
	}
	return err
}

func (it *item) cacheable() bool {
	if c := it.call; c != nil {
		// A final call is believed without a version check, but a joinable one's presence still changes.
		return c.Edit == nil && (!c.Ledger.Join || !c.State.Final()) &&
			len(c.Args)+len(c.Output)+len(c.Context)+len(c.Comment)+256*len(c.Paths) <= largestCached
	}
	return store.Thread.Has(it.record.ID)
}

func (tx *Tx) committed(it *item) {
	if observe := tx.observer.Load(); observe != nil {
		for _, e := range it.change.Events {
			(*observe)(it.call, e)
		}
	}
}

func without(marks, others []store.Mark) (rest []store.Mark) {
	for _, m := range marks {
		if !slices.Contains(others, m) {
			rest = append(rest, m)
		}
	}
	return rest
}
