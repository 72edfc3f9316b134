package scripted_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

func history(turns int) *model.Request {
	req := &model.Request{Messages: []model.Message{{User: "go"}}}
	for range turns {
		req.Messages = append(req.Messages, model.Message{Turn: &model.Turn{}}, model.Message{User: "more"})
	}
	return req
}

func TestHistoryAloneChoosesTheTurn(t *testing.T) {
	want := []string{"one", "two", "three"}
	m := scripted.New(scripted.Say("one"), scripted.Say("two"), scripted.Say("three"))
	for _, n := range []int{2, 0, 0, 1} {
		turn, err := m.Generate(t.Context(), history(n))
		if err != nil || turn.Text != want[n] {
			t.Errorf("after %d turns: %v, %v", n, turn, err)
		}
	}
	if _, err := m.Generate(t.Context(), history(3)); err == nil || !strings.Contains(err.Error(), "turn 4, but the script has 3") {
		t.Errorf("past the end: %v", err)
	}
}

func TestChangingAReplyLeavesTheScriptAlone(t *testing.T) {
	m := scripted.New(scripted.Together(scripted.Say("a"), scripted.Call("x", "{}"), scripted.Say("b"), scripted.Call("y", "{")))
	want := &model.Turn{Text: "a\nb", Calls: []model.ToolCall{{Name: "x", Args: "{}"}, {Name: "y", Args: "{"}}}
	for range 2 {
		turn, err := m.Generate(t.Context(), history(0))
		if err != nil || !reflect.DeepEqual(turn, want) {
			t.Fatalf("got %+v, %v", turn, err)
		}
		turn.Calls[0].Name = "changed"
	}
}

func TestTextIsStreamedOnceThroughAWrapper(t *testing.T) {
	var got string
	req := history(0)
	req.OnText = func(s string) { got += s }
	if _, err := scripted.Func(scripted.New(scripted.Say("hi")).Generate).Generate(t.Context(), req); err != nil || got != "hi" {
		t.Errorf("streamed %q, %v", got, err)
	}
}

func TestACancelledContextGetsNoTurn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := scripted.New(scripted.Say("hi")).Generate(ctx, history(0)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
