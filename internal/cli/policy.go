package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

func (a *app) policyCommand() *cobra.Command {
	return parent("policy", "Check, test and replay rules",
		a.withJSON(&cobra.Command{
			Use:   "check",
			Short: "Validate the config, and list each tool with its verdict",
			Long:  "Check starts the config's MCP servers, to list their tools.",
			Args:  cobra.NoArgs,
			RunE:  func(cmd *cobra.Command, _ []string) error { return a.checkPolicy(cmd.Context()) },
		}),
		a.policyTestCommand(),
		a.policyReplayCommand(),
	)
}

// A toolVerdict is what the rules say of a tool before its arguments are known.
type toolVerdict struct {
	Tool string `json:"tool"`
	// Verdict applies unless one of the Conditional rules does.
	Verdict     policy.Action `json:"verdict"`
	Rules       []string      `json:"rules"`
	Conditional []string      `json:"conditional,omitempty"`
	// Named is false for a tool that no rule names.
	Named bool `json:"named"`
}

func (a *app) checkPolicy(ctx context.Context) error {
	cfg, err := a.config()
	if err != nil {
		return err
	}
	if err := cfg.Need(""); err != nil {
		return err
	}
	tools, sources, err := a.tools(ctx, cfg)
	if err != nil {
		return err
	}
	for _, source := range sources {
		more, err := source.Tools(ctx)
		if err != nil {
			return err
		}
		tools = append(tools, more...)
	}
	verdicts := []toolVerdict{}
	var names []string
	for _, t := range tools {
		names, verdicts = append(names, t.Name), append(verdicts, verdictOf(cfg, t.Name, &t.Scope))
	}
	// Rules also name the tools of hooks, proxies and other programs.
	for _, r := range cfg.Rules {
		for _, name := range r.Tools {
			if !slices.Contains(names, name) && !strings.ContainsAny(name, "*?[") && cfg.Found {
				names, verdicts = append(names, name), append(verdicts, verdictOf(cfg, name, nil))
			}
		}
	}
	if a.json {
		return display.JSON(os.Stdout, map[string]any{"config": cfg.Path, "found": cfg.Found, "rule_set": cfg.Set.Hash(), "tools": verdicts})
	}
	if cfg.Found {
		fmt.Printf("%s is valid.\n\n", display.Line(cfg.Path))
	} else {
		fmt.Print("There is no config, so the built-in rules apply. `sayso init` writes one.\n\n")
	}
	var rows [][]string
	for _, v := range verdicts {
		why := strings.Join(v.Rules, ", ")
		if !v.Named {
			why = "default: NO RULE NAMES THIS TOOL"
		}
		rows = append(rows, []string{display.Line(v.Tool), string(v.Verdict), display.Line(why)})
		for _, exception := range v.Conditional {
			rows = append(rows, []string{"", "", display.Line("but " + exception)})
		}
	}
	return printTable([]string{"TOOL", "VERDICT", "RULES"}, rows)
}

// verdictOf takes a scope only for the agent's own tools, where it is known.
func verdictOf(cfg *config.Config, tool string, scope *string) toolVerdict {
	rules, fallback := cfg.Set.Naming(tool)
	v := toolVerdict{Tool: tool, Named: slices.ContainsFunc(rules, func(r policy.Rule) bool { return len(r.Tools) > 0 })}
	if scope != nil {
		rules = settleConditions(cfg, rules, ruleset.Input{Tool: tool, Scope: *scope})
	}
	strictness := func(action policy.Action) int {
		return slices.Index([]policy.Action{policy.Allow, policy.Ask, policy.Deny}, action)
	}
	for _, r := range rules {
		switch {
		case conditionOf(r) != "":
		case strictness(r.Action) > strictness(v.Verdict):
			v.Verdict, v.Rules = r.Action, []string{r.Name}
		case r.Action == v.Verdict:
			v.Rules = append(v.Rules, r.Name)
		}
	}
	for _, r := range rules {
		if conditionOf(r) != "" && strictness(r.Action) >= strictness(v.Verdict) {
			v.Conditional = append(v.Conditional, fmt.Sprintf("%s if %s (%s)", r.Action, conditionOf(r), r.Name))
		}
	}
	if v.Verdict == "" {
		v.Verdict, v.Rules = fallback.Action, []string{fallback.Name}
	}
	return v
}

var variesByCall = regexp.MustCompile(`\b(args|agent|requester)\b`)

// settleConditions evaluates the conditions that are the same for every call of
// a tool, and drops the rules that then cannot match.
func settleConditions(cfg *config.Config, rules []policy.Rule, in ruleset.Input) (left []policy.Rule) {
	for _, r := range rules {
		switch {
		case !cfg.Found: // the built-in condition only picks out the built-in tools
			r.When = ""
		case r.When != "" && !variesByCall.MatchString(r.When):
			alone, err := ruleset.New(policy.Config{Rules: []policy.Rule{{When: r.When, Action: r.Action}}})
			if err != nil {
				break
			}
			if r.When = ""; len(alone.Judge(in).Matches) == 0 {
				continue
			}
		}
		left = append(left, r)
	}
	return left
}

func conditionOf(r policy.Rule) string {
	var parts []string
	if r.When != "" {
		parts = append(parts, strings.TrimSpace(r.When))
	}
	if len(r.Commands) > 0 {
		parts = append(parts, "the command is "+fewOf(r.Commands))
	}
	if len(r.Paths) > 0 {
		parts = append(parts, "the path is "+fewOf(r.Paths))
	}
	return strings.Join(parts, " and ")
}

func fewOf(patterns []string) string {
	const most = 4
	if len(patterns) > most+1 {
		return fmt.Sprintf("%s or one of %d more", strings.Join(patterns[:most], ", "), len(patterns)-most)
	}
	return strings.Join(patterns, ", ")
}
