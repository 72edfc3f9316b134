package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/display"
)

func (a *app) runCommand() *cobra.Command {
	var resume string
	var wait bool
	cmd := a.withJSON(&cobra.Command{
		Use:   "run [--resume ID] [--wait] MESSAGE",
		Short: "Run the agent, and ask at this terminal",
		Long: "Run sends a message to the agent and shows each risky call before it runs. Type yes to approve it;\n" +
			"anything else denies it, and the model is told what you typed. Ctrl-C leaves it pending.\n" +
			"Without a terminal, run prints how to approve and resume, and exits with 3.",
		RunE: func(cmd *cobra.Command, words []string) error {
			message := strings.Join(words, " ")
			if strings.TrimSpace(message) == "" && resume == "" {
				return usageError("give a message, as in: sayso run \"divide 3 by 4\"")
			}
			return a.run(cmd.Context(), resume, message, wait)
		},
	})
	cmd.Flags().StringVar(&resume, "resume", "", "carry on the thread with this `id`; a message answers or continues it")
	cmd.Flags().BoolVar(&wait, "wait", false, "without a terminal, wait for the decision in place of exiting")
	return cmd
}

// A conversation carries one thread on at the command line.
type conversation struct {
	*app
	threads    threads
	gate       sayso.Service
	transcript *transcript
	// term is nil if nobody is there to ask; reviewer acts for the person at it.
	term     *terminal.Terminal
	reviewer sayso.Service
	wait     bool
	announce func(context.Context, *call.Call)
}

func (a *app) run(ctx context.Context, resume, message string, wait bool) (err error) {
	c := &conversation{app: a, term: terminal.Standard(), wait: wait, transcript: newTranscript(os.Stdout)}
	if a.json {
		c.transcript = newTranscript(os.Stderr)
	}
	c.announce = a.announcer(func() bool { return c.term != nil || !wait })
	if err := c.connect(ctx); err != nil {
		return err
	}
	var t *thread
	if resume == "" {
		t, err = c.threads.StartThread(ctx, message)
	} else {
		t, err = c.reopen(ctx, resume, message)
	}
	t, err = c.converse(ctx, t, err)
	if a.json && t != nil {
		return cmp.Or(err, display.JSON(os.Stdout, t))
	}
	return err
}

func (c *conversation) connect(ctx context.Context) (err error) {
	if c.serverURL() != "" {
		if c.threads, err = c.remote(); err != nil {
			return err
		}
	} else {
		cfg, err := c.agentConfig(ctx, runAgent)
		if err != nil {
			return err
		}
		c.transcript.follow(&cfg)
		g, err := c.openGate(ctx)
		if err != nil {
			return err
		}
		loop, err := agent.New(g.As(call.Actor{Role: call.Agent, Name: agentActor}), cfg)
		if err != nil {
			return err
		}
		c.threads = localThreads{loop.As(admin())}
	}
	if c.gate, err = c.service(ctx, admin()); err == nil && c.term != nil {
		c.reviewer, err = c.app.reviewer(ctx, "terminal")
	}
	return err
}

func (c *conversation) reopen(ctx context.Context, prefix, message string) (*thread, error) {
	id, err := c.gate.Complete(ctx, prefix)
	if err != nil {
		return nil, err
	}
	if pending, err := c.gate.Get(ctx, id); err == nil && pending.Thread != "" {
		id = pending.Thread
	}
	t, err := getThread(ctx, c.gate, id)
	if err != nil {
		return nil, err
	}
	c.transcript.skipTo(t)
	if message != "" {
		return c.threads.RespondToThread(ctx, id, message)
	}
	return c.threads.ResumeThread(ctx, id)
}

// converse answers the thread's pauses for as long as that can be done here.
func (c *conversation) converse(ctx context.Context, t *thread, err error) (*thread, error) {
	for err == nil {
		c.transcript.step(t)
		var next *thread
		switch status := agent.Status(t.Status); {
		case status == agent.Stopped:
			return t, &exit{exitRefused, fmt.Errorf("the thread has stopped: %s", t.Reason)}
		case status == agent.Failed:
			return t, fmt.Errorf("%s\nNothing is lost. To try again: %s", t.Reason, c.resumeLine(t))
		case status == agent.AwaitingApproval:
			if err = c.settle(ctx, t); err == nil {
				next, err = c.threads.ResumeThread(ctx, t.ID)
			}
		case questionOf(t) != "":
			next, err = c.answer(ctx, t)
		default:
			return t, nil
		}
		t = cmp.Or(next, t)
	}
	c.transcript.endText()
	if _, planned := errors.AsType[*exit](err); planned || t == nil {
		return t, err
	}
	if ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return t, fmt.Errorf("%w\nTo carry on: %s", err, c.resumeLine(t))
	}
	if len(t.Pending) > 0 {
		note("Call %s is still pending.", t.Pending[0].ID)
	}
	note("To carry on: %s", c.resumeLine(t))
	if ctx.Err() == nil {
		return t, &exit{code: exitWaiting}
	}
	return t, &exit{code: exitInterrupted}
}

func (c *conversation) resumeLine(t *thread) string { return c.commandLine("run", "--resume", t.ID) }

// settle returns once the thread's first pending call has been decided.
func (c *conversation) settle(ctx context.Context, t *thread) error {
	for _, pending := range t.Pending {
		c.announce(ctx, pending)
	}
	if c.term != nil {
		_, err := c.term.Ask(ctx, c.reviewer, t.Pending[0])
		return err
	}
	out := c.transcript.out
	for _, pending := range t.Pending {
		if c.transcript.firstSight(pending.ID) {
			fmt.Fprintf(out, "\n%s\nTo approve: %s\nTo deny:    %s\n", terminal.Render(ctx, out, c.gate, pending),
				c.commandLine("approve", pending.ID), c.commandLine("deny", pending.ID))
		}
	}
	if !c.wait {
		fmt.Fprintf(out, "Then:       %s\n", c.resumeLine(t))
		return &exit{code: exitWaiting}
	}
	_, err := c.gate.Wait(ctx, t.Pending[0].ID, call.Pending)
	return err
}

func (c *conversation) answer(ctx context.Context, t *thread) (*thread, error) {
	question := "\nThe agent asks:\n" + terminal.Framed(questionOf(t))
	if c.term == nil {
		fmt.Fprintf(c.transcript.out, "%sTo answer: %s \"YOUR ANSWER\"\n", question, c.resumeLine(t))
		return nil, &exit{code: exitWaiting}
	}
	for {
		text, err := c.term.Prompt(ctx, question+"Your answer: ")
		if err != nil {
			return nil, err
		}
		if question = ""; text != "" {
			return c.threads.RespondToThread(ctx, t.ID, text)
		}
	}
}
