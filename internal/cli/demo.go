package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/anonymous"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/demo"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/server"
)

// demoPerson is the one reviewer of the demo.
const demoPerson = "you"

func (a *app) demoCommand() *cobra.Command {
	var serve bool
	var listen string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See the gate at work: no key, no config, nothing real touched",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "sayso-demo")
			if err != nil {
				return err
			}
			a.onClose(func() { _ = os.RemoveAll(dir) }) // it is a temporary folder anyway
			g, err := sayso.Open(cmd.Context(), filepath.Join(dir, "sayso.db"), sayso.Options{Rules: demo.Rules, Agent: "demo"})
			if err != nil {
				return err
			}
			a.onClose(func() { _ = g.Close() })
			tools, err := demo.Tools(dir)
			if err != nil {
				return err
			}
			config := agent.Config{Model: demo.Model, Tools: tools}
			if serve {
				return serveDemo(cmd.Context(), g, config, listen)
			}
			return tellDemo(cmd.Context(), g, config)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "serve the inbox and the APIs, without sign-in")
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the loopback `address` for --serve")
	return cmd
}

func tellDemo(ctx context.Context, g *sayso.Gate, config agent.Config) error {
	story := newTranscript(os.Stdout)
	story.follow(&config)
	loop, err := agent.New(g, config)
	if err != nil {
		return err
	}
	term := terminal.Standard()
	if term == nil {
		term = terminal.Piped()
	}
	heading := func(text string) { fmt.Println(terminal.Bold.For(os.Stdout, text)) }
	heading("sayso demo")
	fmt.Printf("A scripted model, sandboxed tools and a throwaway database. The rules let sums through and hold e-mail.\n\nYou: %s\n\n", demo.Story)

	reviewer := g.As(call.Actor{Role: call.Reviewer, Name: demoPerson, Channel: "terminal"})
	t, err := loop.StartFor(ctx, demoPerson, demo.Story)
	for err == nil && t.AwaitingHumanApproval() {
		if _, err = term.Ask(ctx, reviewer, t.Pending[0]); errors.Is(err, io.EOF) {
			fmt.Println("No answer came, and the demo takes that as a no.")
			_, err = reviewer.Decide(ctx, t.Pending[0].ID, call.Decision{})
		}
		if err == nil {
			t, err = loop.Resume(ctx, t.ID)
		}
	}
	if err != nil {
		return err
	}
	if t.Reason != "" {
		fmt.Println("The thread has stopped:", t.Reason)
	}
	events, err := reviewer.Events(ctx, call.EventFilter{})
	if err != nil {
		return err
	}
	fmt.Println()
	heading("The log")
	for _, e := range events {
		if store.Call.Has(e.Subject) {
			fmt.Println(eventLine(e, false))
		}
	}
	fmt.Println("\nNext: `sayso demo --serve` for the inbox and the HTTP API, or `sayso init` to gate an agent of your own.")
	return nil
}

func serveDemo(ctx context.Context, g *sayso.Gate, config agent.Config, address string) error {
	listener, base, err := endpoint{address: address}.listen()
	if errors.Is(err, errNotLoopback) {
		return usageError("the demo has no sign-in, so it listens only on loopback")
	}
	if err != nil {
		return err
	}
	defer listener.Close()
	loop, err := agent.New(g, config)
	if err != nil {
		return err
	}
	s, err := server.New(g, server.Options{Agent: loop})
	if err != nil {
		return err
	}
	if err := demo.Seed(ctx, loop); err != nil {
		return err
	}
	fmt.Printf(`sayso demo is at %[1]s with no sign-in, a scripted model and sandboxed tools.

Open that address in a browser: a few requests are waiting in the inbox.

Or start a thread of your own:

  curl %[1]s/thread -d '{"message": "divide 3 by 4"}'

Then deny or approve it, with the thread_id of the answer:

  curl %[1]s/thread/THREAD_ID/response -d '{"type": "approval", "approved": false, "comment": "use 5 instead of 4"}'
  curl %[1]s/thread/THREAD_ID/response -d '{"type": "approval", "approved": true}'

Ctrl-C ends it, and deletes its database.
`, base)
	return serveUntilDone(ctx, listener, anonymous.Allow(s, demoPerson), s.Run, slog.New(slog.DiscardHandler))
}
