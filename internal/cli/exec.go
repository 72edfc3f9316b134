package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

// The exit codes of exec, which few commands use. They are those of
// sysexits.h, and of env and timeout.
const (
	execWaiting    = 75
	execRefused    = 77
	execGateFailed = 125
	execCannotRun  = 126
	execNotFound   = 127
)

// execSchema keeps a reviewer from adding an argument that would be ignored.
const execSchema = `{"type":"object","properties":{"command":{"type":"string"}},"required":["command"],"additionalProperties":false}`

// An execution is one gated command.
type execution struct {
	*app
	request  call.Request
	wait     time.Duration
	argv     []string
	gate     sayso.Service
	child    child
	announce func(context.Context, *call.Call)
	// unrunnable is set once an edit has turned out to need a shell.
	unrunnable bool
}

func (a *app) execCommand() *cobra.Command {
	e := &execution{app: a}
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND…",
		Short: "Run a command once it is approved",
		Long: "Exec runs a command once the rules or people allow it. It asks at the terminal if there is one, and\n" +
			"otherwise waits. Its exit code is the command's, or 77 if that was refused, 75 if nobody decided\n" +
			"within --wait, and 125 if the gate failed.",
		RunE: func(cmd *cobra.Command, argv []string) error {
			if e.argv = argv; len(argv) == 0 {
				return usageError("give a command, as in: sayso exec -- terraform apply")
			}
			if e.wait < 0 {
				return usageError("--wait cannot be negative")
			}
			if e.wait == 0 && cmd.Flags().Changed("wait") {
				e.wait = sayso.NoWait
			}
			return e.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command's name is its own
	flags.StringVarP(&e.request.Context, "message", "m", "", "`text` that tells the reviewer why")
	flags.StringVar(&e.request.Key, "key", "", "a `name` for this run, under which a retry finds the same request and never runs twice")
	flags.DurationVar(&e.wait, "wait", 0, "how long to wait for people (default until the request's deadline)")
	flags.StringVar(&e.request.Requester, "requester", "", "the `person` who wants it run (default the OS user)")
	return cmd
}

func (e *execution) run(ctx context.Context) error {
	ctx, stop := e.child.listen(ctx)
	defer stop()
	c, err := e.submit(ctx)
	if e.child.ended {
		if err != nil {
			note("sayso: %s", display.Text(err.Error()))
		}
		return &exit{e.child.code, e.child.failure}
	}
	if code := e.child.interruption(); code != 0 {
		return &exit{code, errors.New("interrupted; the command was not run")}
	}
	if err != nil {
		return &exit{execGateFailed, err}
	}
	return e.verdict(c)
}

func (e *execution) submit(ctx context.Context) (_ *call.Call, err error) {
	// Also with a server: the config says which variables the command must not get.
	if _, err := e.config(); err != nil {
		return nil, err
	}
	e.announce = e.announcer(func() bool { return terminal.Controlling() != nil })
	if e.gate, err = e.service(ctx, call.Actor{Role: call.Agent, Name: "exec", Channel: "exec"}); err != nil {
		return nil, err
	}
	folder, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("find the working folder: %w", err)
	}
	req, args := e.request, map[string]any{"command": shell.Quote(e.argv)}
	req.Tool, req.Schema, req.Scope = "exec", json.RawMessage(execSchema), paths.Resolve(folder, ".")
	req.Conversation, req.Requester = "exec-"+rand.Text(), cmp.Or(req.Requester, config.OSUser())
	if req.Args, err = exact.Encode(args); err != nil {
		return nil, err
	}
	req.Reach = locate.Reach(req.Tool, req.Scope, args)
	if guard := e.remoteGuard(); guard != nil {
		req.Ask = locate.GuardedRequest(guard, &req, args)
	}
	return sayso.Run(ctx, e.gate, sayso.Attempt{
		Request: req, Wait: e.wait, OnPending: e.ask,
		Recheck: func(ctx context.Context, c *call.Call) (_ call.Claim, err error) {
			if _, obstacle := e.approved(c); obstacle != nil {
				e.unrunnable = true
				_, err = e.gate.Cancel(ctx, c.ID, obstacle.Error()) // the claim then fails, and says why
			}
			return call.Claim{}, err
		},
		Tool: func(ctx context.Context, c *call.Call) (json.RawMessage, error) {
			argv, err := e.approved(c)
			if err != nil {
				return e.child.fail(execRefused, err)
			}
			if c.Edit != nil {
				note("sayso: %s", display.Line(c.Edit.By+" changed the command to: "+shell.Quote(argv)))
			}
			return e.child.run(ctx, argv, c.ID)
		},
	})
}

// approved returns the words to run.
func (e *execution) approved(c *call.Call) ([]string, error) {
	if c.Edit == nil {
		return e.argv, nil
	}
	line, _ := locate.Decode(c.Args)["command"].(string)
	argv, ok := shell.Split(line)
	if !ok {
		return nil, fmt.Errorf("the edited command needs a shell, and exec runs plain words only: %.2000s", line)
	}
	return argv, nil
}

// ask puts the question to the person at the terminal, if it is theirs to
// answer, and otherwise says how to.
func (e *execution) ask(ctx context.Context, c *call.Call) {
	e.announce(ctx, c)
	if term := terminal.Controlling(); term != nil {
		if reviewer := e.decider(ctx, c); reviewer != nil {
			if _, err := term.Ask(ctx, reviewer, c); err == nil || ctx.Err() != nil {
				return
			}
		}
	}
	note("sayso: waiting for a decision on %s: %s\nTo approve: %s\nTo deny:    %s", c.ID, display.Summary(c, 200),
		e.commandLine("approve", c.ID), e.commandLine("deny", c.ID))
}

// decider returns the gate as the person at the terminal, or nil if they may not
// approve. At a server they are whoever submitted the call, which is an agent.
func (e *execution) decider(ctx context.Context, c *call.Call) sayso.Service {
	reviewer, err := e.reviewer(ctx, "terminal")
	local, ok := reviewer.(*sayso.Gate)
	if err != nil || !ok || local.Actor().Role != call.Reviewer {
		return nil
	}
	if rights, err := local.Rights(ctx, c); err != nil || !rights.Approve {
		return nil
	}
	return local
}

// verdict explains a call that this process did not run.
func (e *execution) verdict(c *call.Call) error {
	end := func(code int, then string) error {
		return &exit{code, fmt.Errorf("call %s %s; %s", c.ID, c.Status(), then)}
	}
	switch c.State {
	case call.Succeeded:
		return end(0, "the command was not run again")
	case call.Failed:
		var earlier commandOutput
		_ = json.Unmarshal(c.Output, &earlier) // there is none if a person settled the call
		return end(cmp.Or(earlier.Code, exitFailure), "the command was not run again")
	case call.Running, call.Unknown:
		return end(execGateFailed, "the command was not run again")
	case call.Pending, call.Approved:
		return end(execWaiting, "the command was not run. Try again with the same --key")
	case call.Cancelled:
		if !e.unrunnable && e.request.Key == "" && c.DecidedBy == c.Agent { // by Run, at the end of the wait
			return end(execWaiting, "the command was not run")
		}
	default:
	}
	return end(execRefused, "the command was not run")
}
