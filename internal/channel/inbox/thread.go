package inbox

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

// A story is the latest steps of a thread.
type story struct {
	Steps   []step
	Earlier int
}

// A step's Label and Text are safe text. Kind is person, agent, call or result.
type step struct{ Kind, Label, Text, Call string }

func storyOf(t *agent.Thread, steps, bytes int) story {
	events := t.Events()
	s := story{Earlier: max(len(events)-steps, 0)}
	for _, e := range events[s.Earlier:] {
		next, text := step{Kind: "person", Label: "User"}, call.Text(e.Data)
		switch e.Type {
		case "tool_call":
			var data struct{ Intent, Message json.RawMessage }
			_ = json.Unmarshal(e.Data, &data) // it is an object, and any value fits
			if intent := call.Text(data.Intent); intent == agent.AskUser || intent == agent.Done {
				next.Kind, next.Label, text = "agent", "Agent", call.Text(data.Message)
			} else {
				args := "{" + strings.TrimPrefix(text[len(`{"intent":`)+len(data.Intent):], ",")
				s.Steps = append(s.Steps, step{"call", display.Brief(intent, 80), summary([]byte(args)), e.Call})
				continue
			}
		case "tool_response":
			if next.Kind, next.Label = "result", "Result"; e.IsError {
				next.Label = "The agent was told"
			}
		}
		next.Text = display.Text(display.Start(text, bytes))
		s.Steps = append(s.Steps, next)
	}
	return s
}

// A question is a thread's wait for text. Text and Context are safe text.
type question struct {
	ID, Key, Text, Context string
	Position               int
	// Open is set while this inbox can take an answer, and Whole when Text is not cut.
	Open, Whole bool
}

func (v *visit) questionOf(t *agent.Thread) question {
	q := question{
		ID: t.ID, Key: v.person.FormKey, Position: t.Position, Text: display.Text(display.Start(t.Question, cardText)),
		Open: t.Question != "" && v.opts.Agent != nil, Whole: len(t.Question) <= cardText,
	}
	for _, e := range slices.Backward(t.Events()) {
		if e.Type == "user_input" {
			q.Context = display.Text(display.Start(call.Text(e.Data), 300))
			break
		}
	}
	return q
}

type threadPage struct {
	question
	Status, Reason, Answer string
	Story                  story
}

var threadStatus = map[agent.Status]string{
	agent.Running: "The agent is working", agent.AwaitingApproval: "Waiting for an approval",
	agent.AwaitingResponse: "The agent is done for now", agent.Stopped: "Stopped", agent.Failed: "Failed",
}

func (v *visit) thread() error { return v.showThread(nil) }

func (v *visit) showThread(refusal error) error {
	t, err := agent.Get(v.ctx, v.gate, v.subject)
	if err != nil {
		return err
	}
	p := threadPage{question: v.questionOf(t), Status: threadStatus[t.Status], Reason: t.Reason, Answer: v.posted("answer"), Story: storyOf(t, 200, 4000)}
	if t.Question != "" {
		p.Status, p.Text = "Waiting for an answer", display.Text(t.Question)
		p.Story.Steps = p.Story.Steps[:len(p.Story.Steps)-1] // the question is shown apart, and whole
	}
	return v.render("thread", page{Title: "Thread", Live: "/threads/" + t.ID, Refusal: refusal, Body: p})
}

func (v *visit) answer() error {
	position, err := strconv.Atoi(v.posted("position"))
	switch {
	case err != nil || position < 1:
		err = call.Errorf(call.ErrInvalid, "the form does not name its question, so nothing was done")
	case v.opts.Agent == nil:
		err = call.Errorf(call.ErrConflict, "this server has no agent to take the answer")
	default:
		_, err = v.opts.Agent.As(v.person.Actor).Async().Respond(v.ctx, v.subject, v.posted("answer"), position)
	}
	if errors.Is(err, agent.ErrWrongAnswer) {
		err = call.Errorf(call.ErrConflict, "%v", err)
	}
	if err != nil {
		return v.showThread(err)
	}
	return v.redirect("/threads/" + v.subject)
}
