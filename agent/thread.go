package agent

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/model"
)

// Status is where a thread stands.
type Status string

// The statuses of a thread.
const (
	Running          Status = "running"
	AwaitingApproval Status = "awaiting_approval"
	// AwaitingResponse follows a question, and also the model's final text.
	AwaitingResponse Status = "awaiting_response"
	// Stopped is final.
	Stopped Status = "stopped"
	// Failed follows a failure of the model or of a source of tools. Resume goes on.
	Failed Status = "failed"
)

// A Thread is one conversation, as it stood at one moment.
type Thread struct {
	ID     string
	Status Status
	// Pending lists the calls that wait for people, in the model's order.
	Pending []*call.Call
	// Question is the model's question, and Answer its final text, while the
	// thread awaits a response.
	Question, Answer string
	// Reason says why the thread stopped or failed.
	Reason string
	// Name is that of the agent that can carry the thread on.
	Name string
	// Position grows as the thread goes on. Respond takes it, to make sure that
	// an answer goes to the question that it was written for.
	Position int

	past []Event
	turn turn
}

// AwaitingHumanApproval reports whether the thread is paused at a pending call.
func (t *Thread) AwaitingHumanApproval() bool { return t.Status == AwaitingApproval }

// AwaitingHumanResponse reports whether the thread is paused for a person's text.
func (t *Thread) AwaitingHumanResponse() bool { return t.Status == AwaitingResponse }

// An Event is one step of a thread, for people and clients.
//
// Type is user_input or human_response (Data is the text), tool_call (Data is
// an object of "intent" and the arguments) or tool_response (Data is the
// result, or words on why there is none).
type Event struct {
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
	// Call is the id of the gated call that the event is about, if any.
	Call string `json:"call,omitempty"`
	// IsError marks the response to a call that did not succeed.
	IsError bool `json:"is_error,omitempty"`
}

// Events returns the thread so far. At a pause, the last event is the one that
// waits; calls that are queued behind it appear when they are reached.
func (t *Thread) Events() []Event {
	events := slices.Clip(t.past)
	for i := range t.turn.Slots {
		events = append(events, t.turn.callEvent(i))
		if t.turn.settled(i) {
			events = append(events, t.turn.resultEvent(i, t.turn.result(i)))
		} else if t.Status != Stopped {
			break
		}
	}
	return events
}

func quote(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it replaces invalid UTF-8, and then says so
	return dst
}

func textEvent(eventType, text string) Event { return Event{Type: eventType, Data: quote(nil, text)} }

func intentEvent(intent, message string) Event {
	data := append(quote([]byte(`{"intent":`), intent), `,"message":`...)
	return Event{Type: "tool_call", Data: append(quote(data, message), '}')}
}

func (t turn) callEvent(i int) Event {
	asked := t.Turn.Calls[i]
	var args []byte
	if c := t.calls[i]; c != nil {
		args = c.Args
	} else {
		args, _ = exact.Freeze([]byte(asked.Args)) // what does not parse is left out
	}
	data := quote(append(make([]byte, 0, len(args)+len(asked.Name)+16), `{"intent":`...), asked.Name)
	dec := jsontext.NewDecoder(bytes.NewBuffer(args))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		var name, value jsontext.Value
		name, _ = dec.ReadValue() // frozen arguments are valid
		// A model must not be able to forge these, also for a client that ignores case.
		folded := exact.FoldKey(call.Text(json.RawMessage(name)))
		member := append(append(append(data, ','), name...), ':')
		if value, err = dec.ReadValue(); folded != "intent" && folded != "response_url" {
			data = append(member, value...)
		}
	}
	return Event{Type: "tool_call", Data: append(data, '}'), Call: t.Slots[i].Call}
}

func (t turn) resultEvent(i int, told model.Result) Event {
	if t.Slots[i].Question != "" {
		return textEvent("human_response", told.Text)
	}
	e := Event{Type: "tool_response", Call: t.Slots[i].Call, IsError: told.IsError}
	if c := t.calls[i]; c != nil && !told.IsError && len(c.Output) > 0 {
		e.Data = c.Output
	} else {
		e.Data = quote(nil, told.Text)
	}
	return e
}
