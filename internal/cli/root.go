// Package cli is the sayso command: it wires the config to the gate, its doors
// and its channels.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
)

// The exit codes; docs/cli.md lists them.
const (
	exitFailure     = 1
	exitUsage       = 2 // also a mistake in the config
	exitWaiting     = 3
	exitRefused     = 4
	exitInterrupted = 130
)

// version is set when a release is built.
var version string

// An exit ends the command with a code, and with err's message if there is one.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string {
	if e.err == nil {
		return fmt.Sprint("exit ", e.code)
	}
	return e.err.Error()
}

func (e *exit) Unwrap() error { return e.err }

func usageError(format string, args ...any) error {
	return &exit{exitUsage, fmt.Errorf(format, args...)}
}

// Main runs the command line and returns the exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	a := new(app)
	defer a.close()
	root := a.root()
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	e := exitOf(ctx, err)
	if !a.parsed {
		e = &exit{exitUsage, fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())}
	}
	if e.err != nil {
		fmt.Fprintln(os.Stderr, "sayso:", display.Text(e.err.Error()))
	}
	return e.code
}

func exitOf(ctx context.Context, err error) *exit {
	if e, ok := errors.AsType[*exit](err); ok {
		return e
	}
	_, isConfig := errors.AsType[*config.Error](err)
	switch {
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return &exit{code: exitInterrupted}
	case isConfig || errors.Is(err, call.ErrInvalid) || errors.Is(err, call.ErrTooLarge):
		return &exit{exitUsage, err}
	case errors.Is(err, call.ErrConflict) || errors.Is(err, call.ErrForbidden) || errors.Is(err, call.ErrUnauthorized):
		return &exit{exitRefused, err}
	}
	return &exit{exitFailure, err}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "sayso",
		Short: "A human approval gate for AI agents",
		Long: "sayso lets an agent's tool call through, refuses it, or holds it until a person decides.\n" +
			"Try `sayso demo`: it needs no key and no config.",
		Version:          versionText(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.parsed = true },
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.configFlag, "config", "", "the config `file` (or SAYSO_CONFIG)")
	flags.StringVar(&a.dbFlag, "db", "", "a SQLite `path` or postgres:// URL (or SAYSO_DB)")

	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Get started",
		a.demoCommand(),
		a.initCommand(),
	)
	group("Gate an agent",
		a.runCommand(),
		a.serveCommand(),
		a.hookCommand(),
		a.execCommand(),
		a.mcpCommand(),
	)
	group("Decide",
		a.openCommand(),
		a.reviewCommand(),
		a.listCommand(),
		a.showCommand(),
		a.approveCommand(),
		a.denyCommand(),
		a.cancelCommand(),
		a.resolveCommand(),
	)
	group("Look back",
		a.logCommand(),
		a.auditCommand(),
		a.statsCommand(),
	)
	group("Administer",
		a.policyCommand(),
		a.tokenCommand(),
		a.grantCommand(),
		a.backupCommand(),
		a.pruneCommand(),
		a.notifyCommand(),
	)
	root.AddCommand(a.childCommand())
	return root
}

// parent returns a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

func versionText() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
