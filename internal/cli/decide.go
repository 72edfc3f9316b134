package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/store"
)

// A decider is a reviewer at the command line, with the call that they named.
type decider struct {
	gate sayso.Service
	call *call.Call
	term *terminal.Terminal
}

func (a *app) decider(ctx context.Context, prefix string) (d decider, err error) {
	channel := "cli"
	if d.term = terminal.Standard(); d.term != nil {
		channel = "terminal"
	}
	if d.gate, err = a.reviewer(ctx, channel); err == nil {
		d.call, err = findCall(ctx, d.gate, prefix)
	}
	return d, err
}

// needPerson keeps a script or an agent's shell from acting as the OS user.
func (d decider) needPerson(command string) error {
	if d.term == nil && !hasToken() {
		return call.Errorf(call.ErrForbidden, "%s needs a terminal to show the call on, or a reviewer's token in SAYSO_TOKEN", command)
	}
	return nil
}

// confirm shows the call at the terminal, if there is one, and takes only yes.
func (d decider) confirm(ctx context.Context, question string) error {
	if d.term == nil {
		return nil
	}
	out := d.term.Out()
	answer, err := d.term.Prompt(ctx, terminal.Render(ctx, out, d.gate, d.call)+"\n"+question+" Type yes: ")
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !terminal.IsYes(answer) {
		return &exit{exitRefused, fmt.Errorf("that is not a yes, so call %s is still %s", d.call.ID, d.call.State)}
	}
	return nil
}

func (a *app) reportCall(c *call.Call, err error) error {
	if err != nil {
		return err
	}
	if c.State == call.Pending {
		return a.result(c, "Your approval of call %s (%s) is recorded; it waits for more.", c.ID, c.Tool)
	}
	return a.result(c, "Call %s (%s) %s.", c.ID, c.Tool, c.Status())
}

// onCall has a command take the id of a call in some state, a comment and --json.
func (a *app) onCall(cmd *cobra.Command, state call.State, comment *string, usage string, run func(ctx context.Context, prefix string) error) {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), a.completeIDs(state)
	cmd.RunE = func(cmd *cobra.Command, ids []string) error { return run(cmd.Context(), ids[0]) }
	cmd.Flags().StringVarP(comment, "message", "m", "", usage)
	a.withJSON(cmd)
}

// deciding returns what has a reviewer act on the call that they name, and reports on it.
func (a *app) deciding(act func(context.Context, decider) (*call.Call, error)) func(context.Context, string) error {
	return func(ctx context.Context, prefix string) error {
		d, err := a.decider(ctx, prefix)
		if err != nil {
			return err
		}
		return a.reportCall(act(ctx, d))
	}
}

func (a *app) approveCommand() *cobra.Command {
	decision := call.Decision{Approved: true}
	var args string
	var grant grantFlags
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Approve a pending call",
		Long:  "Approve shows the call and asks you to type yes. Without a terminal it needs a reviewer's SAYSO_TOKEN.",
	}
	a.onCall(cmd, call.Pending, &decision.Comment, "a comment for the log", a.deciding(func(ctx context.Context, d decider) (_ *call.Call, err error) {
		if cmd.Flags().Changed("args") {
			if decision.Args, err = exact.Freeze([]byte(args)); err != nil {
				return nil, err
			}
		}
		if decision.Grant, err = grant.terms(); err != nil {
			return nil, err
		}
		return d.approve(ctx, decision)
	}))
	cmd.Flags().StringVar(&decision.Digest, "digest", "", "approve only if the arguments have this `digest`; needed after an edit, without a terminal")
	cmd.Flags().StringVar(&args, "args", "", "run with these `JSON` arguments in place of the agent's")
	grant.register(cmd)
	return cmd
}

func (d decider) approve(ctx context.Context, decision call.Decision) (*call.Call, error) {
	if err := d.needPerson("approve"); err != nil {
		return nil, err
	}
	if decision.Digest == "" {
		if d.term == nil && d.call.Edit != nil && d.call.State == call.Pending {
			return nil, call.Errorf(call.ErrConflict, "%s edited call %s; look at it with `sayso show`, and pass its --digest", d.call.Edit.By, d.call.ID)
		}
		decision.Digest = d.call.Digest
	}
	if d.call.State == call.Pending {
		if err := d.confirm(ctx, terminal.Extras(d.call, decision)+"Approve?"); err != nil {
			return nil, err
		}
	}
	return d.gate.Decide(ctx, d.call.ID, decision)
}

func (a *app) denyCommand() *cobra.Command {
	var decision call.Decision
	cmd := &cobra.Command{Use: "deny ID", Short: "Deny a pending call"}
	a.onCall(cmd, call.Pending, &decision.Comment, "a comment, which the model is told", a.deciding(func(ctx context.Context, d decider) (*call.Call, error) {
		return d.gate.Decide(ctx, d.call.ID, decision)
	}))
	cmd.Flags().BoolVar(&decision.Stop, "stop", false, "also end the agent's run")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var comment string
	cmd := &cobra.Command{Use: "cancel ID", Short: "Withdraw a call, or stop a thread"}
	a.onCall(cmd, call.Pending, &comment, "the reason, for the model and the log", func(ctx context.Context, prefix string) error {
		gate, err := a.service(ctx, admin())
		if err != nil {
			return err
		}
		id, err := gate.Complete(ctx, prefix)
		if err != nil {
			return err
		}
		if !store.Thread.Has(id) {
			return a.reportCall(gate.Cancel(ctx, id, comment))
		}
		t, err := cancelThread(ctx, gate, id, comment)
		if err != nil {
			return err
		}
		return a.result(t, "Thread %s has stopped: %s.", t.ID, t.Reason)
	})
	return cmd
}

func (a *app) resolveCommand() *cobra.Command {
	var resolution call.Resolution
	var failed bool
	cmd := &cobra.Command{
		Use:   "resolve ID (--ok | --failed)",
		Short: "Say how a call with an unknown outcome really ended",
		Long:  "Resolve records what you found out. It never runs the tool again.",
		PreRunE: func(*cobra.Command, []string) error {
			if resolution.OK == failed {
				return usageError("give --ok if the tool took effect, or --failed if it did not")
			}
			return nil
		},
	}
	a.onCall(cmd, call.Unknown, &resolution.Comment, "how you know", a.deciding(func(ctx context.Context, d decider) (*call.Call, error) {
		return d.resolve(ctx, resolution)
	}))
	cmd.Flags().BoolVar(&resolution.OK, "ok", false, "the tool took effect")
	cmd.Flags().BoolVar(&failed, "failed", false, "the tool did not take effect")
	return cmd
}

func (d decider) resolve(ctx context.Context, resolution call.Resolution) (*call.Call, error) {
	err := d.needPerson("resolve")
	if err == nil && d.call.State == call.Unknown {
		err = d.confirm(ctx, map[bool]string{true: "Record that it took effect?", false: "Record that it did not take effect?"}[resolution.OK])
	}
	if err != nil {
		return nil, err
	}
	return d.gate.Resolve(ctx, d.call.ID, resolution)
}
