package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

// MaxMessage limits the bytes of a person's message.
const MaxMessage = 1 << 20

// ErrWrongAnswer is the kind of an [Error] for text given to a thread that
// awaits an approval, or the other way round.
var ErrWrongAnswer = errors.New("the wrong kind of answer for this pause")

// An Error is the refusal of an answer because of where its thread stands.
type Error struct {
	// Kind is ErrWrongAnswer or call.ErrConflict.
	Kind   error
	Detail string
	Thread *Thread
}

func (e *Error) Error() string { return e.Detail }
func (e *Error) Unwrap() error { return e.Kind }

func checkMessage(text string) error {
	if len(text) > MaxMessage {
		return call.Errorf(call.ErrTooLarge, "the message is %d bytes; the limit is 1 MiB", len(text))
	}
	if strings.TrimSpace(text) == "" {
		return call.Errorf(call.ErrInvalid, "the message is empty")
	}
	return nil
}

// Start begins a thread with a user's message and runs it to its first pause.
// A reviewer who starts a thread is the requester of its calls.
//
// If the loop fails or ctx ends after the thread was stored, Start and the
// methods like it return the thread beside the error, and Resume goes on with it.
func (a *Agent) Start(ctx context.Context, message string) (*Thread, error) {
	return a.StartFor(ctx, "", message)
}

// StartFor is Start on behalf of a requester, for rules and exclude_requester.
func (a *Agent) StartFor(ctx context.Context, requester, message string) (*Thread, error) {
	if err := checkMessage(message); err != nil {
		return nil, err
	}
	who := a.gate.Actor()
	record := store.Record{ID: store.NewID(store.Thread, gate.StoreOf(a.gate).Now()), Agent: who.Name, Tool: a.config.Name}
	switch {
	case who.Name == "" || !gate.Sees(a.gate, who.Name):
		return nil, call.Errorf(call.ErrForbidden, "only an agent or a person can start a thread")
	case len(requester) > call.MaxName || !store.Storable(requester):
		return nil, call.Errorf(call.ErrInvalid, "the requester is not a name")
	case who.Role != call.Agent:
		record.Agent, requester = a.agentName, who.Name
	}
	hash, err := a.keepPrompt(ctx)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(origin{Requester: requester, Prompt: hash})
	if err != nil {
		return nil, err
	}
	create := func(tx *gate.Tx) (*work, error) { return &work{tx, record, &state{id: record.ID}}, nil }
	return a.run(ctx, record.ID, create, func(w *work) error {
		return w.append(call.Event{Type: eventStarted, Data: data, Content: call.Content{Text: message}})
	})
}

// carryOn stores an input to a thread of this agent, and runs it to its next pause.
func (a *Agent) carryOn(ctx context.Context, id string, input func(w *work, t *Thread) error) (*Thread, error) {
	load := func(tx *gate.Tx) (*work, error) { return open(tx, &a.states, id) }
	return a.run(ctx, id, load, func(w *work) error {
		t, err := w.thread()
		if err != nil {
			return err
		}
		if t.Name != a.config.Name {
			return &Error{call.ErrConflict, fmt.Sprintf("thread %s was started by %q, and goes on only there", id, t.Name), t}
		}
		return input(w, t)
	})
}

func notPaused(t *Thread) error {
	detail := fmt.Sprintf("thread %s is %s", t.ID, t.Status)
	if t.Reason != "" {
		detail += ": " + t.Reason
	}
	return &Error{call.ErrConflict, detail, t}
}

// Respond answers the model's question, or sends a further message after its
// final text. position, unless 0, is the Position of the thread that was read.
func (a *Agent) Respond(ctx context.Context, id, text string, position int) (*Thread, error) {
	return a.carryOn(ctx, id, func(w *work, t *Thread) error { return w.respond(t, text, position) })
}

func (w *work) respond(t *Thread, text string, position int) error {
	switch err := checkMessage(text); {
	case err != nil:
		return err
	case position != 0 && position != t.Position:
		return &Error{call.ErrConflict, "the thread has moved on since that question", t}
	case t.AwaitingHumanApproval():
		return &Error{ErrWrongAnswer, "the thread awaits an approval, not a response", t}
	case !t.AwaitingHumanResponse():
		return notPaused(t)
	}
	return w.appendText(eventMessage, text)
}

// Decide casts the actor's vote on one of the thread's calls, and runs the
// thread to its next pause. callID may be empty where that cannot mean another call.
func (a *Agent) Decide(ctx context.Context, id, callID string, decision call.Decision) (*Thread, error) {
	return a.carryOn(ctx, id, func(w *work, t *Thread) (err error) {
		if w.tx.Actor().Role != call.Reviewer {
			return call.Errorf(call.ErrForbidden, "only a reviewer can decide a call")
		}
		target := callID
		if target == "" {
			if target, err = w.onlyMeaning(t, decision.Approved); err != nil {
				return err
			}
		}
		if c, err := w.tx.Call(target); err != nil {
			return err
		} else if c.Thread != id {
			return call.Errorf(call.ErrNotFound, "call %s is not one of thread %s", target, id)
		}
		_, refusal, err := w.tx.Decide(target, decision)
		if refusal != nil && err == nil {
			w.tx.Refuse(refusal)
			return errRefused
		}
		return err
	})
}

// onlyMeaning returns the call that a decision without an id must be about. An
// approval could be a late or repeated one for any earlier call that asked,
// unless this very reviewer denied them all.
func (w *work) onlyMeaning(t *Thread, approved bool) (string, error) {
	earlier := *w.state
	for _, c := range t.turn.calls {
		if c != nil && !slices.Contains(t.Pending, c) {
			earlier.noteAsked(c)
		}
	}
	last := ""
	if earlier.lastAsked != "" {
		c, err := w.tx.Call(earlier.lastAsked)
		if err != nil {
			return "", err
		}
		last = "; call " + c.ID + " " + c.Status()
	}
	switch {
	case len(t.Pending) == 0 && t.AwaitingHumanResponse():
		return "", &Error{ErrWrongAnswer, "the thread awaits a response, not an approval" + last, t}
	case len(t.Pending) == 0:
		return "", &Error{call.ErrConflict, notPaused(t).Error() + last, t}
	case len(t.Pending) > 1:
		return "", &Error{call.ErrConflict, "several calls are pending; name the one that you mean", t}
	case approved && (earlier.mixed || earlier.denier != "" && earlier.denier != w.tx.Actor().Name):
		return "", &Error{call.ErrConflict, "this approval could be meant for an earlier call; name the one that you mean" + last, t}
	}
	return t.Pending[0].ID, nil
}

// Resume runs a thread to its next pause: after a failure, a restart, or a
// decision that was made elsewhere. A paused or stopped thread comes back as it is.
func (a *Agent) Resume(ctx context.Context, id string) (*Thread, error) {
	return a.carryOn(ctx, id, func(w *work, t *Thread) error {
		if t.Status == Failed {
			return w.append(call.Event{Type: eventResumed})
		}
		return nil
	})
}

// Cancel stops a thread for good and closes its calls. One that is running
// becomes unknown. The comment, which may be empty, is kept with the thread and those calls.
func (a *Agent) Cancel(ctx context.Context, id, comment string) (*Thread, error) {
	t, err := Cancel(ctx, a.gate, id, comment)
	if err == nil {
		a.drivers.interrupt(id)
	}
	return t, err
}

// Questions returns up to 100 threads, oldest first, in which this agent's
// model has asked something and waits for the answer.
func (a *Agent) Questions(ctx context.Context) ([]*Thread, error) {
	return questions(ctx, a.gate, &a.states, a.config.Name)
}
