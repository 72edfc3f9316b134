package adaptertest

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/anthropic"
	"github.com/sayso/sayso/model/openai"
	"github.com/sayso/sayso/model/scripted"
)

type protocol = modelserver.Protocol

func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	t.Parallel()
	for _, p := range modelserver.Protocols {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// A thread drives one adapter as the agent would.
type thread struct {
	t        *testing.T
	protocol protocol
	server   *modelserver.Server
	options  openai.Options
	req      model.Request
	streamed string
}

// start serves the turns in order of arrival, then "done" for ever.
func start(t *testing.T, p protocol, turns ...model.Turn) *thread {
	queue := make(chan model.Turn, len(turns))
	for _, turn := range turns {
		queue <- turn
	}
	close(queue)
	s := modelserver.Start(t, p, scripted.Func(func(context.Context, *model.Request) (*model.Turn, error) {
		turn, ok := <-queue
		if !ok {
			turn = scripted.Say("done")
		}
		return &turn, nil
	}))
	return &thread{
		t: t, protocol: p, server: s,
		options: openai.Options{Model: "test-model", BaseURL: s.URL, APIKey: modelserver.Key, Timeout: 20 * time.Second},
		req: model.Request{
			System:   "Be brief.",
			Tools:    []model.Tool{{Name: "pay", Description: "Pays.", Schema: json.RawMessage(`{"type":"object","properties":{"z":{"maximum":9007199254740993},"a":{}}}`)}},
			Messages: []model.Message{{User: "go"}},
		},
	}
}

func build(p protocol, o openai.Options) (model.Model, error) {
	switch p {
	case modelserver.Anthropic:
		return anthropic.New(anthropic.Options(o))
	case modelserver.Responses:
		return openai.New(o)
	}
	return openai.NewCompatible(o)
}

// try uses a new adapter each time, as a restart would.
func (th *thread) try(ctx context.Context) (*model.Turn, error) {
	th.t.Helper()
	m, err := build(th.protocol, th.options)
	if err != nil {
		th.t.Fatal(err)
	}
	th.streamed = ""
	before, _ := json.Marshal(th.req.Messages)
	req := th.req
	req.OnText = func(s string) { th.streamed += s }
	turn, err := m.Generate(ctx, &req)
	if after, _ := json.Marshal(th.req.Messages); string(after) != string(before) {
		th.t.Errorf("the request changed to %s", after)
	}
	return turn, err
}

// next gets a turn, and appends it as it comes back from storage, with its results.
func (th *thread) next(results ...model.Result) *model.Turn {
	th.t.Helper()
	turn, err := th.try(th.t.Context())
	if err != nil {
		th.t.Fatal(err)
	}
	stored, err := json.Marshal(turn)
	if err != nil {
		th.t.Fatal(err)
	}
	var loaded model.Turn
	if err := json.Unmarshal(stored, &loaded); err != nil {
		th.t.Fatal(err)
	}
	th.req.Messages = append(th.req.Messages, model.Message{Turn: &loaded})
	for len(results) < len(turn.Calls) {
		results = append(results, model.Result{Text: "ok"})
	}
	if len(results) > 0 {
		th.req.Messages = append(th.req.Messages, model.Message{Results: results})
	}
	return turn
}

func (th *thread) say(text string) {
	th.req.Messages = append(th.req.Messages, model.Message{User: text})
}

// fails expects an error with all the given words, and returns its text.
func (th *thread) fails(want ...string) string {
	th.t.Helper()
	turn, err := th.try(th.t.Context())
	if err == nil {
		th.t.Fatalf("got turn %+v, want an error", turn)
	}
	for _, w := range want {
		if !strings.Contains(err.Error(), w) {
			th.t.Errorf("error %q lacks %q", err, w)
		}
	}
	if inner := errors.Unwrap(err); inner != nil {
		th.t.Errorf("the error wraps a %T, which may hold the key", inner)
	}
	return err.Error()
}

func (th *thread) last() modelserver.Request {
	all := th.server.Requests()
	return all[len(all)-1]
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}
