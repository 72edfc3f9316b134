package gate

import (
	"errors"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
)

// ThreadRunning is the state of a thread's record while it has work to do.
const ThreadRunning = "thread.running"

// Call returns a call that the actor may see, with due deadlines applied.
func (tx *Tx) Call(id string) (*call.Call, error) {
	it, err := tx.callItem(id)
	if err != nil {
		return nil, err
	}
	return it.call, nil
}

func (tx *Tx) callItem(id string) (*item, error) {
	var it *item
	err := call.ErrNotFound
	if store.Call.Has(id) {
		it, err = tx.item(id)
	}
	// Another agent's call looks like no call at all.
	if errors.Is(err, call.ErrNotFound) || err == nil && !Sees(tx.Gate, it.record.Agent) {
		return nil, call.Errorf(call.ErrNotFound, "there is no call %.60q", id)
	}
	if err != nil {
		return nil, err
	}
	_, err = tx.step(it, nil)
	return it, err
}

// Step applies a command to a call. A refusal by the life cycle is returned
// apart from a failure, since what came before it must still be committed.
func (tx *Tx) Step(id string, cmd life.Command) (c *call.Call, refusal, err error) {
	it, err := tx.callItem(id)
	if err != nil {
		return nil, nil, err
	}
	refusal, err = tx.step(it, cmd)
	return it.call, refusal, err
}

func (tx *Tx) step(it *item, cmd life.Command) (refusal, err error) {
	if it.call.State == call.Approved {
		if restored, err := tx.store.Restored(tx.ctx, it.call.ID); err != nil {
			return nil, err
		} else if restored {
			c, events := life.Restore(it.call, tx.now)
			tx.putCall(it, c, events)
		}
	}
	before := it.call
	c, events, refusal := life.Step(before, cmd, tx.now)
	tx.putCall(it, c, events)
	if c.State == before.State {
		return refusal, nil
	}
	if c.Stop {
		if err := tx.cancelSiblings(c); err != nil {
			return nil, err
		}
	}
	// Starting and finishing are the driver's own doing; it needs no telling.
	if c.Thread != "" && (before.State == call.Pending || c.Stop || c.State == call.Cancelled) {
		err = tx.nudge(c.Thread)
	}
	return refusal, err
}

func (tx *Tx) cancelSiblings(c *call.Call) error {
	for _, id := range c.Siblings {
		it, err := tx.item(id)
		if errors.Is(err, call.ErrDamaged) {
			continue
		}
		if err != nil {
			return err
		}
		if it.call.State == call.Pending || it.call.State == call.Approved {
			if _, err := tx.step(it, life.Cancel{Comment: "the run was stopped"}); err != nil {
				return err
			}
		}
	}
	return nil
}

// nudge writes a thread's record in the commit that settles one of its calls.
// A driver about to pause then fails its version check, and a paused thread is
// due for adoption whichever process made the decision, or dies right after.
func (tx *Tx) nudge(thread string) error {
	it, err := tx.item(thread)
	if errors.Is(err, call.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	it.dirty = true
	if r := &it.record; r.Held <= tx.now.UnixMilli() {
		r.State, r.Due, it.change.Wake = ThreadRunning, tx.now.UnixMilli(), ThreadRunning
	}
	return nil
}
