package agent

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/model"
)

const (
	mostCallsInTurn = 128
	// contextBytes is how much of the user's message each call shows its reviewer.
	contextBytes = 1000
)

// takeTurn asks the model, then stores its turn and submits its calls in one commit.
func (d *driver) takeTurn(ctx context.Context) error {
	stored, at := storedTurn{Told: d.view.turn.told()}, d.state.events
	var proposals []*gate.Proposal
	failure := d.interruptible(ctx, func(ctx context.Context) error {
		p, err := prompts.Load(ctx, d.gate, d.state.Prompt)
		if err != nil {
			return err
		}
		if stored.Turn, err = d.generate(ctx, d.request(p)); err == nil {
			stored.Slots, proposals, err = d.propose(ctx, p, stored.Turn.Calls)
		}
		return err
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(failure, errShutDown) || errors.Is(failure, call.ErrUnavailable) {
		return failure
	}
	store := func(w *work) error {
		if w.record.Holder != d.holder || w.state.events != at {
			return errFenced
		}
		defer w.tx.For(w.owner())()
		if failure != nil {
			return w.appendText(eventFailed, display.Start(failure.Error(), 2000))
		}
		return w.appendTurn(stored, proposals)
	}
	err := d.commit(ctx, d.load, store)
	if errors.Is(err, call.ErrTooMany) {
		failure = err
		err = d.commit(ctx, d.load, store)
	}
	return err
}

func (d *driver) request(p *prompt) *model.Request {
	req := &model.Request{System: p.System, Tools: p.Tools, Messages: slices.Clip(d.state.messages)}
	if last := d.view.turn; len(last.Slots) > 0 {
		req.Messages = append(req.Messages, model.Message{Turn: last.withArgs()}, model.Message{Results: last.results()})
	}
	if d.config.OnText != nil {
		req.OnText = func(text string) { d.config.OnText(d.thread, text) }
	}
	return req
}

func (d *driver) generate(ctx context.Context, req *model.Request) (t model.Turn, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the model panicked: %v", p)
		}
	}()
	reply, err := d.config.Model.Generate(ctx, req)
	switch {
	case err != nil:
		return t, fmt.Errorf("the model failed: %v", err) //nolint:errorlint // its errors must not pass for the gate's
	case reply == nil:
		return t, errors.New("the model gave no reply")
	case len(reply.Raw) > 0 && !stdjson.Valid(reply.Raw):
		return t, errors.New("the model's raw turn is not JSON, so nothing in it was run")
	case reply.Stop == model.CutOff:
		return t, fmt.Errorf("the model's reply was cut off (%s), so nothing in it was run", cmp.Or(reply.Detail, "out of tokens"))
	case reply.Stop == model.Paused:
		t = *reply
		t.Calls = nil
		return t, nil
	case reply.Stop != model.Complete:
		return t, fmt.Errorf("the model declined to go on (%s), so nothing was run", cmp.Or(reply.Detail, string(reply.Stop)))
	}
	return *reply, nil
}

// propose checks each call of a turn. What is invalid gets its result here, and
// never reaches a person.
func (d *driver) propose(ctx context.Context, p *prompt, calls []model.ToolCall) ([]slot, []*gate.Proposal, error) {
	slots := make([]slot, len(calls))
	var proposals []*gate.Proposal
	for i, asked := range calls {
		var proposal *gate.Proposal
		var err error
		switch {
		case i >= mostCallsInTurn:
			err = call.Errorf(call.ErrTooLarge, "one turn can make at most %d calls", mostCallsInTurn)
		case asked.Name == AskUser:
			slots[i].Question, err = question(asked.Args)
		case !slices.ContainsFunc(p.Tools, func(t model.Tool) bool { return t.Name == asked.Name }):
			err = call.Errorf(call.ErrInvalid, "there is no such tool")
		default:
			if proposal, err = d.prepare(ctx, asked); err == nil {
				proposals = append(proposals, proposal)
			}
		}
		if errors.Is(err, call.ErrInvalid) || errors.Is(err, call.ErrTooLarge) {
			slots[i].Invalid = fmt.Sprintf("invalid call: %v; %s was not executed", err, display.Start(asked.Name, 128))
		} else if err != nil {
			return nil, nil, err
		}
	}
	return slots, proposals, nil
}

func question(args string) (string, error) {
	var q struct {
		Message string `json:"message"`
	}
	if json.Unmarshal([]byte(args), &q) != nil || strings.TrimSpace(q.Message) == "" {
		return "", call.Errorf(call.ErrInvalid, `the arguments must be {"message": "your question"}`)
	}
	return q.Message, nil
}

func (d *driver) prepare(ctx context.Context, asked model.ToolCall) (*gate.Proposal, error) {
	t, found, err := d.lookup(ctx, asked.Name)
	if err != nil {
		return nil, fmt.Errorf("list the tools: %v", err) //nolint:errorlint // its errors must not pass for the gate's
	}
	if !found {
		return nil, call.Errorf(call.ErrInvalid, "the tool is no longer available")
	}
	req := call.Request{
		Tool: t.Name, Args: []byte(asked.Args), Scope: t.Scope, Schema: t.Schema, Description: t.Description, Annotations: t.Annotations,
		Conversation: d.thread,
		Requester:    d.state.Requester, Context: display.Start(d.state.request, contextBytes),
		FolderUnknown: !filepath.IsAbs(t.Scope),
	}
	args := locate.Decode(req.Args)
	req.Paths, req.Links = d.locate(t.Scope, args)
	req.Reach = locate.Reach(t.Name, d.folderOf(t.Scope), args)
	return gate.Prepare(ctx, d.gate.As(d.owner), req, gate.Turn{Thread: d.thread, Epoch: d.state.epoch, Question: t.Name == AskManager})
}

func (d *driver) locate(scope string, args map[string]any) (paths []string, links map[string]string) {
	return locate.ResolveFor(scope, d.folderOf(scope), args, gate.Rules(d.gate).NamesPathArgs())
}

// folderOf returns where a call's paths start: its scope if that is a folder,
// and otherwise this process's working folder.
func (d *driver) folderOf(scope string) string {
	if filepath.IsAbs(scope) {
		return scope
	}
	return d.folder
}

func (w *work) appendTurn(t storedTurn, proposals []*gate.Proposal) error {
	calls, err := w.tx.Submit(proposals...)
	if err != nil {
		return err
	}
	t.Slots, t.Turn.Calls = slices.Clone(t.Slots), slices.Clone(t.Turn.Calls)
	for i, s := range t.Slots {
		if s.Invalid == "" && s.Question == "" {
			t.Slots[i].Call, t.Turn.Calls[i].Args, calls = calls[0].ID, "", calls[1:]
		}
	}
	t.Raw, t.Turn.Raw = string(t.Turn.Raw), nil
	value, err := json.Marshal(&t, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("store the model's turn: %w", err)
	}
	return w.append(call.Event{Type: eventTurn, Content: call.Content{Value: value}})
}
