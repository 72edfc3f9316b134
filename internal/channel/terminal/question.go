package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

// Framed sets a model's text off, so that it cannot pass for the program's.
func Framed(text string) string {
	return "  │ " + strings.ReplaceAll(display.Text(text), "\n", "\n  │ ") + "\n"
}

// nextQuestion returns the oldest thread that waits for an answer, if the gate is local.
func (r review) nextQuestion(ctx context.Context) (*agent.Thread, error) {
	local, ok := r.gate.(*sayso.Gate)
	if !ok {
		return nil, nil
	}
	threads, err := agent.Questions(ctx, local)
	for _, t := range threads {
		if r.passed[t.ID] != strconv.Itoa(t.Position) {
			return t, nil
		}
	}
	return nil, err
}

func (r review) answer(ctx context.Context, t *agent.Thread) error {
	r.passed[t.ID] = strconv.Itoa(t.Position)
	shown := "\n" + Bold.For(r.out, "── The agent asks, in thread "+t.ID) + "\n" + Framed(t.Question) + "\n"
	for ; ; shown = "" {
		line, err := r.Prompt(ctx, shown+"answer TEXT · skip · quit\n> ")
		verb, text, _ := strings.Cut(line, " ")
		switch verb = strings.ToLower(verb); {
		case err != nil || verb == "skip":
			return err
		case verb == "quit":
			return io.EOF
		case verb != "answer" || text == "":
			continue
		}
		news := "The answer is stored, for " + t.Name + " to go on with."
		if _, err = agent.Respond(ctx, r.gate.(*sayso.Gate), t.ID, strings.TrimSpace(text), t.Position); errors.Is(err, call.ErrConflict) {
			news, err = "Your answer came too late: "+err.Error()+".", nil
		}
		if err == nil {
			fmt.Fprintln(r.out, display.Line(news))
		}
		return err
	}
}
