package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

func (a *app) logCommand() *cobra.Command {
	var limit int
	var follow bool
	cmd := a.withJSON(&cobra.Command{
		Use:               "log [ID]",
		Short:             "Print the log of every request, vote, refusal, start and result",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeIDs(""),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 0 || limit > 1000 {
				return usageError("--limit must be from 1 to 1000, or 0 for the whole log")
			}
			return a.log(cmd.Context(), strings.Join(args, ""), limit, follow)
		},
	})
	cmd.Flags().IntVarP(&limit, "limit", "n", 200, "only the last so many events; 0 for all")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new events; JSON is then one event a line")
	return cmd
}

func (a *app) log(ctx context.Context, prefix string, limit int, follow bool) error {
	gate, err := a.service(ctx, admin())
	if err != nil {
		return err
	}
	filter := call.EventFilter{Limit: cmp.Or(limit, 1000), Last: limit > 0}
	if prefix != "" {
		if filter.Subject, err = gate.Complete(ctx, prefix); err != nil {
			return err
		}
	}
	var items jsonList
	for {
		events, err := gate.Events(ctx, filter)
		if err != nil {
			return err
		}
		if filter.Last && len(events) == limit && !follow {
			defer note("These are the last %d events; --limit 0 prints all.", limit)
		}
		for _, e := range events {
			switch filter.After = e.Seq; {
			case !a.json:
				_, err = fmt.Println(eventLine(e, true))
			case follow:
				err = display.JSONLine(os.Stdout, e)
			default:
				err = items.add(e)
			}
			if err != nil {
				return err
			}
		}
		if !follow && (filter.Last || len(events) == 0) {
			break
		}
		filter.Last, filter.Wait, filter.Limit = false, follow, 1000
	}
	if a.json {
		return items.end()
	}
	return nil
}

func printEvents(events []call.Event) error {
	for _, e := range events {
		if _, err := fmt.Println(eventLine(e, false)); err != nil {
			return err
		}
	}
	return nil
}

// eventLine says when, what, who, by which channel and under which rule.
func eventLine(e call.Event, withSubject bool) string {
	who := cmp.Or(e.Actor, "the gate")
	if e.Channel != "" {
		who += " (" + e.Channel + ")"
	}
	var details []string
	if len(e.Args) > 0 {
		details = append(details, display.Summary(&call.Call{Tool: e.Tool, Args: e.Args}, 100))
	} else if e.Tool != "" {
		details = append(details, display.Line(e.Tool))
	}
	add := func(label, text string) {
		if text != "" {
			details = append(details, label+display.Brief(text, 160))
		}
	}
	switch e.Type {
	case call.EventRequested, call.EventFinished, call.EventResolved:
		add("", string(e.State))
	case call.EventExpired, call.EventUnknown, call.EventDenied:
		add("cause: ", string(e.Cause))
	}
	if e.Reason == "" {
		add("rule: ", strings.Join(e.Rules, ", "))
	}
	add("", e.Reason)
	add("comment: ", e.Comment)
	add("output: ", call.Text(e.Output))
	add("", e.Text)
	if e.Pruned {
		add("", "(pruned)")
	}
	subject := ""
	if withSubject {
		subject = fmt.Sprintf("%-17.17s  ", display.Line(e.Subject))
	}
	line := fmt.Sprintf("%s  %s%-17s  %-16s  %s", localTime(e.Time), subject, display.Line(e.Type), display.Line(who), strings.Join(details, " · "))
	return strings.TrimRight(line, " ")
}
