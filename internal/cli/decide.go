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

func (a *app) approveCommand() *cobra.Command {
	decision := call.Decision{Approved: true}
	var args string
	var grant grantFlags
	cmd := a.withJSON(&cobra.Command{
		Use:               "approve ID",
		Short:             "Approve a pending call",
		Long:              "Approve shows the call and asks you to type yes. Without a terminal it needs a reviewer's SAYSO_TOKEN.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeIDs(call.Pending),
		RunE: func(cmd *cobra.Command, ids []string) error {
			d, err := a.decider(cmd.Context(), ids[0])
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("args") {
				if decision.Args, err = exact.Freeze([]byte(args)); err != nil {
					return err
				}
			}
			if decision.Grant, err = grant.terms(); err != nil {
				return err
			}
			return a.reportCall(d.approve(cmd.Context(), decision))
		},
	})
	cmd.Flags().StringVarP(&decision.Comment, "message", "m", "", "a comment for the log")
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
	cmd := a.withJSON(&cobra.Command{
		Use:               "deny ID",
		Short:             "Deny a pending call",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeIDs(call.Pending),
		RunE: func(cmd *cobra.Command, ids []string) error {
			d, err := a.decider(cmd.Context(), ids[0])
			if err != nil {
				return err
			}
			return a.reportCall(d.gate.Decide(cmd.Context(), d.call.ID, decision))
		},
	})
	cmd.Flags().StringVarP(&decision.Comment, "message", "m", "", "a comment, which the model is told")
	cmd.Flags().BoolVar(&decision.Stop, "stop", false, "also end the agent's run")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var comment string
	cmd := a.withJSON(&cobra.Command{
		Use:               "cancel ID",
		Short:             "Withdraw a call, or stop a thread",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeIDs(call.Pending),
		RunE: func(cmd *cobra.Command, ids []string) error {
			ctx := cmd.Context()
			gate, err := a.service(ctx, admin())
			if err != nil {
				return err
			}
			id, err := gate.Complete(ctx, ids[0])
			if err != nil {
				return err
			}
			if store.Thread.Has(id) {
				t, err := cancelThread(ctx, gate, id, comment)
				if err != nil {
					return err
				}
				return a.result(t, "Thread %s has stopped: %s.", t.ID, t.Reason)
			}
			return a.reportCall(gate.Cancel(ctx, id, comment))
		},
	})
	cmd.Flags().StringVarP(&comment, "message", "m", "", "the reason, for the model and the log")
	return cmd
}

func (a *app) resolveCommand() *cobra.Command {
	var resolution call.Resolution
	var failed bool
	cmd := a.withJSON(&cobra.Command{
		Use:               "resolve ID (--ok | --failed)",
		Short:             "Say how a call with an unknown outcome really ended",
		Long:              "Resolve records what you found out. It never runs the tool again.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeIDs(call.Unknown),
		RunE: func(cmd *cobra.Command, ids []string) error {
			ctx := cmd.Context()
			if resolution.OK == failed {
				return usageError("give --ok if the tool took effect, or --failed if it did not")
			}
			d, err := a.decider(ctx, ids[0])
			if err != nil {
				return err
			}
			if err = d.needPerson("resolve"); err == nil && d.call.State == call.Unknown {
				err = d.confirm(ctx, map[bool]string{true: "Record that it took effect?", false: "Record that it did not take effect?"}[resolution.OK])
			}
			if err != nil {
				return err
			}
			return a.reportCall(d.gate.Resolve(ctx, d.call.ID, resolution))
		},
	})
	cmd.Flags().BoolVar(&resolution.OK, "ok", false, "the tool took effect")
	cmd.Flags().BoolVar(&failed, "failed", false, "the tool did not take effect")
	cmd.Flags().StringVarP(&resolution.Comment, "message", "m", "", "how you know")
	return cmd
}
