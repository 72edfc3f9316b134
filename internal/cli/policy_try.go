package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/attention"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

func (a *app) policyTestCommand() *cobra.Command {
	var one config.Case
	var args string
	cmd := a.withJSON(&cobra.Command{
		Use:   "test (--tool NAME [--args JSON] | FILE)",
		Short: "Judge one call, or a file of calls with expected verdicts",
		Long: "Test prints which rules match and why. It stores nothing, and exits with 1 if a verdict is not the expected one.\n" +
			"FILE is a YAML or JSON list of {tool, args, expect}, each with name, agent, requester and scope if need be.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, files []string) error {
			if (len(files) == 0) == (one.Tool == "") {
				return usageError("give either --tool NAME or a file of cases")
			}
			if len(files) == 0 {
				one.Args = []byte(args)
				if err := one.Check(); err != nil {
					return &exit{exitUsage, err}
				}
				return a.testCases([]config.Case{one})
			}
			data, err := os.ReadFile(files[0])
			if err != nil {
				return &exit{exitUsage, err}
			}
			cases, err := config.ParseCases(files[0], data)
			if err != nil {
				return err
			}
			return a.testCases(cases)
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&one.Tool, "tool", "", "the tool's `name`")
	flags.StringVar(&args, "args", "{}", "its arguments, as `JSON`")
	flags.StringVar(&one.Agent, "agent", "", "the agent's `name`")
	flags.StringVar(&one.Requester, "requester", "", "the `person` whom it acts for")
	flags.StringVar(&one.Scope, "scope", "", "the working `folder`, or the MCP server")
	flags.StringVar((*string)(&one.Expect), "expect", "", "fail unless the `verdict` is allow, ask or deny")
	return cmd
}

type testedCase struct {
	config.Case
	Verdict policy.Action   `json:"verdict"`
	Passed  bool            `json:"passed"`
	Reason  string          `json:"reason"`
	Matches []ruleset.Match `json:"matches"`
	Needs   []call.Need     `json:"needs,omitempty"`
}

func (a *app) testCases(cases []config.Case) error {
	cfg, err := a.config()
	if err != nil {
		return err
	}
	guard := paths.NewGuard(a.ownFiles()...)
	var tested []testedCase
	failed := 0
	for _, c := range cases {
		t := judgeCase(cfg.Set, guard, c)
		if tested = append(tested, t); !t.Passed {
			failed++
		}
		if !a.json {
			printCase(t)
		}
	}
	if a.json {
		err = display.JSON(os.Stdout, tested)
	} else if len(cases) > 1 {
		fmt.Printf("\n%d of %d verdicts are as expected.\n", len(cases)-failed, len(cases))
	}
	if failed > 0 {
		return cmp.Or[error](err, &exit{code: exitFailure})
	}
	return err
}

func judgeCase(rules *ruleset.Set, guard *paths.Guard, c config.Case) testedCase {
	in := ruleset.Input{Tool: c.Tool, Args: c.Args, Agent: c.Agent, Requester: c.Requester, Scope: c.Scope, Decoded: locate.Decode(c.Args)}
	if filepath.IsAbs(c.Scope) {
		in.Paths, in.Links = locate.Resolve(c.Scope, in.Decoded, true)
		in.Reach = locate.Reach(c.Tool, c.Scope, in.Decoded, hook.Searches(c.Agent, c.Tool, in.Decoded)...)
	}
	j := rules.Judge(in)
	req := &call.Request{Tool: c.Tool, Scope: c.Scope, Paths: in.Paths, Links: in.Links, Reach: in.Reach}
	if reason := locate.GuardedRequest(guard, req, in.Decoded); reason != "" && j.Action != policy.Deny {
		j.Verdict, j.Action = rules.Hold(j.Verdict, reason), policy.Ask
	}
	return testedCase{c, j.Action, c.Expect == "" || c.Expect == j.Action, j.Reason, append([]ruleset.Match{}, j.Matches...), j.Needs}
}

func printCase(t testedCase) {
	title := fmt.Sprintf("%-5s  %s", t.Verdict, cmp.Or(display.Line(t.Name), display.Summary(&call.Call{Tool: t.Tool, Args: t.Args}, 100)))
	if !t.Passed {
		title += terminal.Red.For(os.Stdout, fmt.Sprintf("  FAILED: expected %s", t.Expect))
		if t.Line > 0 {
			title += fmt.Sprintf(" (line %d)", t.Line)
		}
	}
	fmt.Printf("%s\n       %s\n", title, display.Line(t.Reason))
	for _, m := range t.Matches {
		if m.Action != t.Verdict {
			fmt.Println(terminal.Dim.For(os.Stdout, display.Line(fmt.Sprintf("       %q matches too, but %s loses: %s", m.Rule, m.Action, m.Why))))
		}
	}
	for _, need := range display.Of(&call.Call{State: call.Pending, Needs: t.Needs}).Needs {
		fmt.Println("       needs", need)
	}
}

func (a *app) policyReplayCommand() *cobra.Command {
	var filter call.Filter
	cmd := a.withJSON(&cobra.Command{
		Use:   "replay NEW.yaml",
		Short: "Show what other rules would have done to the calls on record",
		Long:  "Replay lists loosened verdicts first. It exits with 1 if a call that a person denied or edited would now be allowed.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			cfg, err := config.Load(files[0])
			if err != nil {
				return err
			}
			g, err := a.existingGate(cmd.Context())
			if err != nil {
				return err
			}
			replayed, err := attention.Replay(cmd.Context(), g, cfg.Set, filter, func(calls int) {
				if calls%20000 == 0 {
					note("%d calls so far", calls)
				}
			})
			if err != nil {
				return err
			}
			if a.json {
				err = display.JSON(os.Stdout, replayed)
			} else {
				printReplay(replayed)
			}
			if err == nil && replayed.Overruled > 0 {
				err = fmt.Errorf("the new rules would allow %d of the calls that people denied or edited", replayed.Overruled)
			}
			return err
		},
	})
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "only calls to this `tool`")
	return cmd
}

func printReplay(r *attention.Replayed) {
	changed := 0
	for _, c := range r.Changes {
		direction := "Tightened"
		if changed += c.Calls; c.Loosened {
			direction = terminal.Yellow.For(os.Stdout, "Loosened")
		}
		move := fmt.Sprintf("%s → %s", c.From, c.To)
		if c.From == c.To {
			move = "who must approve changes"
		}
		fmt.Printf("%s: %s, %s, under %s (calls: %d)\n", direction, display.Line(c.Tool), move, display.Line(c.Rule), c.Calls)
		for _, e := range c.Examples {
			if e.Overruled {
				e.Call += terminal.Red.For(os.Stdout, "  REFUSED BY A PERSON")
			}
			fmt.Println(" ", e.ID, e.Call)
		}
	}
	fmt.Printf("%d of %d calls would get another verdict.\n", changed, r.Calls)
	if r.Damaged > 0 {
		fmt.Printf("%d more are damaged, and cannot be judged; `sayso audit verify` says more.\n", r.Damaged)
	}
	if r.Pruned > 0 {
		fmt.Printf("%d more have been pruned, and cannot be judged.\n", r.Pruned)
	}
}
