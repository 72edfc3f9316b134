package agent

import (
	"errors"
	"fmt"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
)

// threadAsking is the state of a thread's record while the model's question is open.
const threadAsking = "thread.asking"

// work is one thread within one commit.
type work struct {
	tx     *gate.Tx
	record store.Record
	state  *state
}

// open reads a thread that the Tx's actor may see.
func open(tx *gate.Tx, cache *stateCache, id string) (*work, error) {
	var record store.Record
	err := call.ErrNotFound
	if store.Thread.Has(id) {
		record, err = tx.Record(id)
	}
	if errors.Is(err, call.ErrNotFound) || err == nil && !gate.Sees(tx.Gate, record.Agent) {
		return nil, call.Errorf(call.ErrNotFound, "there is no thread %.60q", id)
	}
	if err != nil {
		return nil, err
	}
	w := &work{tx, record, cache.get(id)}
	if w.state.events > record.Events {
		return nil, store.ErrStale // another goroutine has got further
	}
	events, err := tx.Events(id, w.state.events)
	if err == nil {
		w.state, err = w.state.extend(tx, events)
	}
	return w, err
}

// append adds an event by the Tx's actor.
func (w *work) append(e call.Event) (err error) {
	w.state, err = w.state.extend(w.tx, w.tx.Put(w.record, e))
	return err
}

func (w *work) appendText(eventType, text string) error {
	return w.append(call.Event{Type: eventType, Content: call.Content{Text: text}})
}

// owner is the actor of what the loop does.
func (w *work) owner() call.Actor {
	return call.Actor{Role: call.Agent, Name: w.record.Agent, Channel: "agent"}
}

// stop ends the thread, and closes its calls with the comment given.
func (w *work) stop(reason, comment string) error {
	t, err := loadTurn(w.tx, w.state.open)
	if err != nil {
		return err
	}
	for i, c := range t.calls {
		if c == nil || t.settled(i) {
			continue
		}
		if _, _, err := w.tx.Step(c.ID, life.Cancel{By: w.tx.Actor(), Comment: comment}); err != nil {
			return err
		}
	}
	return w.appendText(eventStopped, reason)
}

// thread derives where the thread stands from its events and calls.
func (w *work) thread() (*Thread, error) {
	s := w.state
	current, err := loadTurn(w.tx, s.open)
	if err != nil {
		return nil, err
	}
	t := &Thread{ID: s.id, Status: Running, Name: w.record.Tool, Position: s.events, past: s.shown, turn: current}
	for _, c := range current.calls {
		if c != nil && c.State == call.Pending {
			t.Pending = append(t.Pending, c)
		}
	}
	switch next := current.next(); {
	case s.stopReason != "":
		t.Status, t.Reason = Stopped, s.stopReason
	case current.stopReason() != "":
		t.Status, t.Reason = Stopped, current.stopReason()
	case s.failure != "":
		t.Status, t.Reason = Failed, s.failure
	case s.done:
		t.Status, t.Answer = AwaitingResponse, s.messages[len(s.messages)-1].Turn.Text
	case next < 0:
		if current.denialsAfter(s.denials) >= mostDenials {
			t.Status, t.Reason = Stopped, fmt.Sprintf("%d calls in a row were denied", mostDenials)
		}
	case current.calls[next] == nil:
		t.Status, t.Question = AwaitingResponse, current.Slots[next].Question
	case current.calls[next].State == call.Pending:
		t.Status = AwaitingApproval
	}
	return t, nil
}

// save writes the record: leased to holder if there is one, and otherwise
// paused, or due for adoption if it has work to do.
func (w *work) save(t *Thread, holder string) {
	r, now := &w.record, w.tx.Now()
	r.State, r.Holder, r.Held, r.Due = "thread."+string(t.Status), holder, 0, 0
	switch {
	case holder != "":
		r.Held = now.Add(gate.LeaseOf(w.tx.Gate)).UnixMilli()
		r.State, r.Due = gate.ThreadRunning, r.Held
	case t.Status == Running:
		r.Due = now.UnixMilli()
	case t.Question != "":
		r.State, r.Due = threadAsking, store.Forever
	}
	w.tx.Put(*r)
}

// hold is save for a driver that goes on to ask the model. A lease with most of
// its time left needs no write: the commit of the model's turn checks it.
func (w *work) hold(t *Thread, holder string) {
	if r := w.record; r.Holder == holder && r.Held > w.tx.Now().Add(gate.LeaseOf(w.tx.Gate)*2/3).UnixMilli() {
		w.tx.Trust(r.ID)
		return
	}
	w.save(t, holder)
}

// leasedByOther reports whether another driver is at work on the thread.
func (w *work) leasedByOther(me string) bool {
	return w.record.Holder != me && w.record.Held > w.tx.Now().UnixMilli()
}
