package agent

import (
	"context"
	"errors"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

// These act on the threads of any agent, for a program that has no model.

// Get returns a thread of any agent.
func Get(ctx context.Context, g *sayso.Gate, id string) (*Thread, error) {
	return read(ctx, g, new(stateCache), id)
}

// Questions is [Agent.Questions] for the threads of every agent.
func Questions(ctx context.Context, g *sayso.Gate) ([]*Thread, error) {
	return questions(ctx, g, new(stateCache), "")
}

func questions(ctx context.Context, g *sayso.Gate, cache *stateCache, name string) ([]*Thread, error) {
	records, err := gate.StoreOf(g).Find(ctx, store.Query{Prefix: string(store.Thread), State: threadAsking, Tool: name, Limit: 100})
	if err != nil {
		return nil, err
	}
	var threads []*Thread
	for _, r := range records {
		t, err := read(ctx, g, cache, r.ID)
		if err != nil && !errors.Is(err, call.ErrDamaged) && !errors.Is(err, call.ErrNotFound) {
			return nil, err
		}
		if err == nil && t.Question != "" {
			threads = append(threads, t)
		}
	}
	return threads, nil
}

// Respond stores an answer to a thread of any agent, and leaves it to that agent to go on.
func Respond(ctx context.Context, g *sayso.Gate, id, text string, position int) (*Thread, error) {
	return amend(ctx, g, id, func(w *work) error {
		t, err := w.thread()
		if err != nil {
			return err
		}
		return w.respond(t, text, position)
	})
}

// Cancel stops a thread of any agent.
func Cancel(ctx context.Context, g *sayso.Gate, id, comment string) (*Thread, error) {
	if err := gate.CheckComment(comment); err != nil {
		return nil, err
	}
	if comment != "" {
		comment = ": " + comment
	}
	return amend(ctx, g, id, func(w *work) error {
		if w.state.stopReason != "" {
			return nil
		}
		return w.stop("it was cancelled by "+g.Actor().Name+comment, "its thread was cancelled"+comment)
	})
}

// amend stores an input, and leaves the thread with no driver.
func amend(ctx context.Context, g *sayso.Gate, id string, input func(*work) error) (t *Thread, err error) {
	err = gate.Update(ctx, g, func(tx *gate.Tx) error {
		w, err := open(tx, new(stateCache), id)
		if err != nil {
			return err
		}
		if err := input(w); err != nil {
			return err
		}
		if t, err = w.thread(); err == nil {
			w.save(t, "")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}
