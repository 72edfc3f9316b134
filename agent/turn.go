package agent

import (
	"slices"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/model"
)

// mostDenials in a row stop a thread.
const mostDenials = 3

// A turn is a stored turn with its calls as they stand.
type turn struct {
	*storedTurn
	calls []*call.Call // by slot; nil where there is no call
}

func loadTurn(tx *gate.Tx, stored *storedTurn) (t turn, err error) {
	if stored == nil {
		stored = new(storedTurn)
	}
	t = turn{stored, make([]*call.Call, len(stored.Slots))}
	for i, s := range stored.Slots {
		if s.Call == "" {
			continue
		}
		if t.calls[i], err = tx.Call(s.Call); err != nil {
			return t, err
		}
	}
	return t, nil
}

func (t turn) settled(i int) bool {
	if c := t.calls[i]; c != nil {
		return c.State.Final() || c.State == call.Unknown
	}
	return t.Slots[i].Question == "" || t.Slots[i].answer != ""
}

// next returns the first slot that has no result yet, or -1. Later ones wait behind it.
func (t turn) next() int {
	for i := range t.Slots {
		if !t.settled(i) {
			return i
		}
	}
	return -1
}

func (t turn) results() []model.Result {
	results := make([]model.Result, len(t.Slots))
	for i := range results {
		results[i] = t.result(i)
	}
	return results
}

func (t turn) result(i int) model.Result {
	if c := t.calls[i]; c != nil {
		return model.Result{Text: c.Outcome(), IsError: c.State != call.Succeeded}
	}
	if s := t.Slots[i]; s.Invalid != "" {
		return model.Result{Text: s.Invalid, IsError: true}
	}
	return model.Result{Text: t.Slots[i].answer}
}

// told returns the results that could not be derived again later.
func (t turn) told() []*model.Result {
	var told []*model.Result
	for i, c := range t.calls {
		if c != nil && (!c.Plain() || call.Text(c.Output) == "") {
			told = append(told, make([]*model.Result, i-len(told))...)
			told = append(told, new(t.result(i)))
		}
	}
	return told
}

// withArgs returns the turn as the model gave it.
func (t turn) withArgs() *model.Turn {
	whole := t.Turn
	whole.Calls = slices.Clone(whole.Calls)
	for i, c := range t.calls {
		if c != nil {
			args, _ := c.Proposed()
			whole.Calls[i].Args = string(args)
		}
	}
	return &whole
}

// denialsAfter carries the count of denials in a row through the turn.
func (t turn) denialsAfter(denials int) int {
	for i, c := range t.calls {
		switch {
		case c != nil && c.State == call.Denied && c.Cause != call.ByChange:
			denials++
		case t.Slots[i].Invalid == "":
			denials = 0
		}
	}
	return denials
}

// stopReason returns why a call of the turn ends the run, or "".
func (t turn) stopReason() string {
	for _, c := range t.calls {
		if c != nil && c.Stop {
			return "call " + c.ID + " " + c.Status()
		}
	}
	return ""
}
