package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/store"
)

func (a *app) listCommand() *cobra.Command {
	var filter call.Filter
	var limit int
	cmd := a.withJSON(&cobra.Command{
		Use:   "list",
		Short: "List calls, newest first",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.list(cmd.Context(), filter, limit) },
	})
	var states []string
	for _, s := range call.States {
		states = append(states, string(s))
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&filter.State), "state", "", "only calls in this `state`: "+strings.Join(states, ", "))
	flags.StringVar(&filter.Tool, "tool", "", "only calls to this `tool`")
	flags.StringVar(&filter.Agent, "agent", "", "only calls by this `agent`")
	flags.StringVar(&filter.Person, "person", "", "only calls that this `reviewer` decided")
	flags.IntVarP(&limit, "limit", "n", 100, "at most this many; 0 for all")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

func (a *app) list(ctx context.Context, filter call.Filter, limit int) error {
	if limit < 0 {
		return usageError("--limit cannot be negative")
	}
	gate, err := a.service(ctx, admin())
	if err != nil {
		return err
	}
	var rows [][]string
	var items jsonList
	for n := 0; n == 0 && filter.Cursor == "" || filter.Cursor != "" && (limit == 0 || n < limit); {
		if filter.Limit = 1000; limit > 0 {
			filter.Limit = min(limit-n, 1000)
		}
		page, err := gate.List(ctx, filter)
		if err != nil {
			return err
		}
		for _, id := range page.Damaged {
			note("%s is damaged, and is left out; `sayso audit verify` says more.", display.Line(id))
		}
		for _, c := range page.Calls {
			if !a.json {
				rows = append(rows, callRow(c))
			} else if err := items.add(c); err != nil {
				return err
			}
		}
		if n, filter.Cursor = n+len(page.Calls), page.NextCursor; filter.Cursor == "" {
			break
		}
	}
	if filter.Cursor != "" {
		defer note("There are more; --limit 0 lists all.")
	}
	if a.json {
		return items.end()
	}
	if len(rows) == 0 {
		note("No calls.")
		return nil
	}
	return printTable([]string{"ID", "STATE", "AGE", "AGENT", "CALL"}, rows)
}

func callRow(c *call.Call) []string {
	return []string{c.ID, string(c.State), display.Span(time.Since(c.Created)), display.Line(c.Agent), display.Summary(c, columnsLeft(54))}
}

func (a *app) showCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:               "show ID",
		Short:             "Show a call in full, or a thread",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeIDs(""),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			gate, err := a.service(ctx, admin())
			if err != nil {
				return err
			}
			id, err := gate.Complete(ctx, args[0])
			if err != nil {
				return err
			}
			if store.Thread.Has(id) {
				return a.showThread(ctx, gate, id)
			}
			c, err := gate.Get(ctx, id)
			if err != nil {
				return err
			}
			if a.json {
				return display.JSON(os.Stdout, c)
			}
			events, err := gate.Events(ctx, call.EventFilter{Subject: id, Limit: 1000})
			if err != nil {
				return err
			}
			fmt.Println(terminal.Render(ctx, os.Stdout, gate, c))
			return printEvents(events)
		},
	})
}

// findCall returns the call whose id starts with prefix.
func findCall(ctx context.Context, gate sayso.Service, prefix string) (*call.Call, error) {
	c, err := gate.Get(ctx, prefix)
	if !errors.Is(err, call.ErrNotFound) {
		return c, err
	}
	id, err := gate.Complete(ctx, prefix)
	if err != nil {
		return nil, err
	}
	if store.Thread.Has(id) {
		return nil, usageError("%s is a thread; a decision names one call, and `sayso show %s` lists them", id, id)
	}
	return gate.Get(ctx, id)
}

// completeIDs offers the ids of recent calls in a state to the shell.
func (a *app) completeIDs(state call.State) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		if gate, err := a.service(cmd.Context(), admin()); err == nil && len(args) == 0 {
			page, _ := gate.List(cmd.Context(), call.Filter{State: state, Limit: 30}) // a shell has no place for an error
			for _, c := range page.Calls {
				ids = append(ids, c.ID+"\t"+display.Summary(c, 60))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
