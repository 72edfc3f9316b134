package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/token"
)

const (
	hostNames = "claude, codex or gemini"
	// longestHookWait is well within what the hosts' timers can count.
	longestHookWait = 7 * 24 * time.Hour
)

func (a *app) hookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hook",
		Short: "Gate the tools of Claude Code, Codex or Gemini CLI",
		Long:  "`sayso hook install HOST` sets a coding agent up to run `sayso hook HOST` before each tool.",
		// Help would exit with 0, which a host takes as leave to run the tool.
		RunE: func(*cobra.Command, []string) error {
			return &exit{hook.ExitBlock, fmt.Errorf("name a host (%s), or install or uninstall; see `sayso hook --help`", hostNames)}
		},
	}
	cmd.AddCommand(a.hookInstallCommand(), a.hookUninstallCommand())
	for _, host := range hook.Hosts {
		cmd.AddCommand(a.hostCommand(host))
	}
	return cmd
}

func (a *app) hostCommand(host *hook.Host) *cobra.Command {
	h := hook.Hook{Host: host, In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	end := func(code int) error {
		if code == 0 {
			return nil
		}
		return &exit{code: code}
	}
	cmd := &cobra.Command{
		Use:   host.Name,
		Short: fmt.Sprintf("Answer one %s event of %s, read from standard input", host.Event, host.Title),
		RunE: func(cmd *cobra.Command, extra []string) error {
			if len(extra) > 0 {
				return end(h.Refuse(fmt.Errorf("the hook takes no argument, but got %q", extra[0])))
			}
			if err := checkHookWait(h.Wait); err != nil {
				return end(h.Refuse(err))
			}
			return end(a.serveHook(cmd.Context(), h))
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return end(h.Refuse(err)) })
	cmd.Flags().DurationVar(&h.Wait, "wait", host.Timeout-hook.Margin,
		fmt.Sprintf("how long to wait for people; the host's timeout must be %s longer", hook.Margin))
	cmd.Flags().BoolVar(&h.SoleGate, "sole-gate", false, "lift the host's own prompt also for calls that a rule allows")
	return cmd
}

func checkHookWait(wait time.Duration) error {
	if wait < 0 || wait > longestHookWait {
		return usageError("--wait must be from 0s to %dh", longestHookWait/time.Hour)
	}
	return nil
}

func (a *app) serveHook(ctx context.Context, h hook.Hook) int {
	// Dying of a signal is no denial.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGQUIT)
	a.onClose(stop)
	// A write to a host that has gone, or to a dropped connection, is then only an error.
	signal.Ignore(syscall.SIGPIPE)
	// An allowed call is then over before the first collection, a fifth of its time.
	debug.SetGCPercent(800)
	// Hosts read standard error as part of the answer.
	a.logger = slog.New(slog.DiscardHandler)
	h.Requester, h.OnPending = config.OSUser(), a.announcer(nil)
	h.Open = func(ctx context.Context) (sayso.Service, *paths.Guard, error) {
		gate, err := a.service(ctx, call.Actor{Role: call.Agent, Name: h.Host.Name, Channel: "hook"})
		if local, ok := gate.(*sayso.Gate); ok && err == nil && hasToken() {
			err = refuseReviewerToken(ctx, local)
		}
		return gate, a.remoteGuard(), err
	}
	code, abandoned := h.Serve(ctx)
	if abandoned {
		os.Exit(code)
	}
	// The host waits for the exit, so closing the database must not hang either.
	limit := time.Second
	if a.notifier != nil {
		limit += lastNotices
	}
	time.AfterFunc(limit, func() { os.Exit(code) })
	return code
}

// refuseReviewerToken keeps a host's commands from approving their own calls.
// The hook has no use for the token here, so one that cannot decide is let be.
func refuseReviewerToken(ctx context.Context, g *sayso.Gate) error {
	switch _, err := token.Check(ctx, g, os.Getenv("SAYSO_TOKEN"), token.Reviewer); {
	case err == nil:
		return hook.ErrReviewerToken
	case errors.Is(err, call.ErrUnauthorized):
		return nil
	default:
		return err
	}
}

// remoteGuard returns the guard of this machine's files if the gate is a
// server, which cannot know them, and otherwise nil.
func (a *app) remoteGuard() *paths.Guard {
	if a.serverURL() == "" {
		return nil
	}
	return paths.NewGuard(a.ownFiles()...)
}
