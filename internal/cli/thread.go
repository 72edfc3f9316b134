package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/client"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/display"
)

// A thread is in the thread API's form, whether it is here or on a server.
type thread = client.Thread

// threads is the built-in agent, here or on a server.
type threads interface {
	StartThread(ctx context.Context, message string) (*thread, error)
	RespondToThread(ctx context.Context, id, text string) (*thread, error)
	ResumeThread(ctx context.Context, id string) (*thread, error)
}

type localThreads struct{ agent *agent.Agent }

func (l localThreads) StartThread(ctx context.Context, message string) (*thread, error) {
	return threadOf(l.agent.Start(ctx, message))
}

func (l localThreads) RespondToThread(ctx context.Context, id, text string) (*thread, error) {
	return threadOf(l.agent.Respond(ctx, id, text, 0))
}

func (l localThreads) ResumeThread(ctx context.Context, id string) (*thread, error) {
	return threadOf(l.agent.Resume(ctx, id))
}

func threadOf(t *agent.Thread, err error) (*thread, error) {
	if t == nil {
		return nil, err
	}
	converted := &thread{ID: t.ID, Status: string(t.Status), Reason: t.Reason, Pending: t.Pending}
	for _, e := range t.Events() {
		converted.Events = append(converted.Events, client.ThreadEvent{Type: e.Type, Data: e.Data})
	}
	return converted, err
}

func getThread(ctx context.Context, gate sayso.Service, id string) (*thread, error) {
	if local, ok := gate.(*sayso.Gate); ok {
		return threadOf(agent.Get(ctx, local, id))
	}
	return gate.(*client.Client).Thread(ctx, id)
}

func cancelThread(ctx context.Context, gate sayso.Service, id, comment string) (*thread, error) {
	if local, ok := gate.(*sayso.Gate); ok {
		return threadOf(agent.Cancel(ctx, local, id, comment))
	}
	return gate.(*client.Client).CancelThread(ctx, id, comment)
}

func (a *app) showThread(ctx context.Context, gate sayso.Service, id string) error {
	t, err := getThread(ctx, gate, id)
	if err != nil {
		return err
	}
	if a.json {
		return display.JSON(os.Stdout, t)
	}
	fmt.Println(display.Line(fmt.Sprintf("Thread %s is %s. %s", t.ID, t.Status, t.Reason)))
	for _, e := range t.Events {
		switch intent, _ := intentOf(e); {
		case intent == agent.Done || intent == agent.AskUser:
			fmt.Print("Agent:\n", terminal.Framed(messageOf(e)))
		case e.Type == "tool_call" || e.Type == "tool_response":
			fmt.Println(toolLine(os.Stdout, e))
		default:
			fmt.Print("User:\n", terminal.Framed(call.Text(e.Data)))
		}
	}
	for _, c := range t.Pending {
		fmt.Println("Pending:", display.Line(c.ID), display.Summary(c, 100))
	}
	return nil
}
