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
	"github.com/sayso/sayso/internal/wire"
)

// Framed sets a model's text off, so that it cannot pass for the program's.
func Framed(text string) string {
	return "  │ " + strings.ReplaceAll(display.Text(text), "\n", "\n  │ ") + "\n"
}

// questions are the built-in agent's, here or on a server.
type questions interface {
	Questions(ctx context.Context) ([]wire.Question, error)
	Answer(ctx context.Context, q wire.Question, text string) error
}

func questionsOf(gate sayso.Service) questions {
	if local, ok := gate.(*sayso.Gate); ok {
		return localQuestions{local}
	}
	return gate.(questions)
}

type localQuestions struct{ gate *sayso.Gate }

func (l localQuestions) Questions(ctx context.Context) (list []wire.Question, err error) {
	threads, err := agent.Questions(ctx, l.gate)
	for _, t := range threads {
		list = append(list, wire.Question{Thread: t.ID, Program: t.Name, Text: t.Question, Position: t.Position})
	}
	return list, err
}

func (l localQuestions) Answer(ctx context.Context, q wire.Question, text string) error {
	_, err := agent.Respond(ctx, l.gate, q.Thread, text, q.Position)
	return err
}

// nextQuestion returns the oldest that the person has not passed over.
func (r review) nextQuestion(ctx context.Context) (*wire.Question, error) {
	list, err := questionsOf(r.gate).Questions(ctx)
	for _, q := range list {
		if r.passed[q.Thread] != strconv.Itoa(q.Position) {
			return &q, nil
		}
	}
	return nil, err
}

func (r review) answer(ctx context.Context, q wire.Question) error {
	r.passed[q.Thread] = strconv.Itoa(q.Position)
	shown := "\n" + Bold.For(r.out, "── The agent asks, in thread "+display.Line(q.Thread)) + "\n" + Framed(q.Text) + "\n"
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
		news := "The answer is stored, for " + q.Program + " to go on with."
		if err = questionsOf(r.gate).Answer(ctx, q, strings.TrimSpace(text)); errors.Is(err, call.ErrConflict) {
			news, err = "Your answer came too late: "+err.Error()+".", nil
		}
		if err == nil {
			fmt.Fprintln(r.out, display.Line(news))
		}
		return err
	}
}
