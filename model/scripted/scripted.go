// Package scripted stands in for a language model in tests.
//
//	m := scripted.New(
//		scripted.Call("refund", `{"order":"A7"}`),
//		scripted.Say("Refunded."),
//	)
//
// A scripted model keeps no state: it picks its reply from the history in the
// request. One value therefore serves many threads at once, and a thread goes
// on where it stopped after a restart.
package scripted

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sayso/sayso/model"
)

// New returns a model that answers with turns[n] when the thread already
// holds n turns of the model. Past the last turn it returns an error.
func New(turns ...model.Turn) model.Model {
	script := make([]*model.Turn, len(turns))
	for i := range turns {
		script[i] = clone(&turns[i])
	}
	return Func(func(_ context.Context, req *model.Request) (*model.Turn, error) {
		n := 0
		for _, m := range req.Messages {
			if m.Turn != nil {
				n++
			}
		}
		if n >= len(script) {
			return nil, fmt.Errorf("scripted model: asked for turn %d, but the script has %d", n+1, len(script))
		}
		return script[n], nil
	})
}

// Say is a turn of plain text.
func Say(text string) model.Turn {
	return model.Turn{Text: text}
}

// Call is a turn that calls one tool. The arguments are passed on as written,
// so a test can also send broken ones.
func Call(tool, argsJSON string) model.Turn {
	return model.Turn{Calls: []model.ToolCall{{Name: tool, Args: argsJSON}}}
}

// Together is one turn with the text and calls of all the given turns, in
// order. Each text starts on a new line.
func Together(turns ...model.Turn) model.Turn {
	var all model.Turn
	for _, t := range turns {
		if all.Text != "" && t.Text != "" {
			all.Text += "\n"
		}
		all.Text += t.Text
		all.Calls = append(all.Calls, t.Calls...)
		if t.Stop != model.Complete {
			all.Stop, all.Detail = t.Stop, t.Detail
		}
	}
	return all
}

// Func is a model made of a function, for replies that depend on what was
// said. The function only returns the turn; Generate streams its text.
type Func func(ctx context.Context, req *model.Request) (*model.Turn, error)

// Generate calls f, passes the text of its turn to req.OnText and returns a
// copy of the turn.
func (f Func) Generate(ctx context.Context, req *model.Request) (*model.Turn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// f may wrap another model, whose text must not be streamed twice.
	quiet := *req
	quiet.OnText = func(string) {}
	turn, err := f(ctx, &quiet)
	if err != nil {
		return nil, err
	}
	if turn == nil {
		return nil, errors.New("scripted model: the function returned no turn and no error")
	}
	if req.OnText != nil && turn.Text != "" {
		req.OnText(turn.Text)
	}
	return clone(turn), nil
}

func clone(t *model.Turn) *model.Turn {
	c := *t
	c.Calls = slices.Clone(t.Calls)
	c.Raw = slices.Clone(t.Raw)
	return &c
}
