package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/agent"
)

func (a *app) pruneCommand() *cobra.Command {
	var before string
	var opts agent.PruneOptions
	cmd := a.withJSON(&cobra.Command{
		Use:   "prune --before DATE",
		Short: "Erase arguments, results, comments and thread text of settled work",
		Long: "Prune cannot be undone. Who decided what stays, and the audit log still verifies.\n" +
			"A thread goes together with its calls, and cannot go on afterwards.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Before, err = parseCutOff(before); err != nil {
				return err
			}
			g, err := a.existingGate(cmd.Context())
			if err != nil {
				return err
			}
			bar := newProgress()
			opts.Progress = func(r agent.PruneReport) { bar.show("Calls: %d, threads: %d", r.Calls, r.Threads) }
			r, err := agent.Prune(cmd.Context(), g, opts)
			if bar.clear(); err != nil {
				if !opts.DryRun {
					note("Stopped after %s; the same command goes on from there.", callsAndThreads(r.Calls, r.Threads))
				}
				return err
			}
			if r.Damaged > 0 {
				defer note("Damaged records were left as they are: %d; `sayso audit verify` says more.", r.Damaged)
			}
			text := fmt.Sprintf("%s from before %s.", callsAndThreads(r.Calls, r.Threads), opts.Before.Format(time.RFC3339))
			if r.KeptCalls+r.KeptThreads > 0 {
				text += fmt.Sprintf(" Kept, as not settled by then: %s.", callsAndThreads(r.KeptCalls, r.KeptThreads))
			}
			verb := "Pruned"
			if opts.DryRun {
				verb = "Would prune"
			}
			return a.result(struct {
				agent.PruneReport
				Before time.Time `json:"before"`
				DryRun bool      `json:"dry_run"`
			}{r, opts.Before, opts.DryRun}, "%s %s", verb, text)
		},
	})
	cmd.Flags().StringVar(&before, "before", "", "a `date` such as 2026-01-31 (local midnight) or 2026-01-31T12:00:00Z")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "count, and change nothing")
	return cmd
}

func parseCutOff(text string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, usageError("--before takes a date such as 2026-01-31 or 2026-01-31T12:00:00Z, not %.40q", text)
}

func callsAndThreads(calls, threads int) string {
	count := func(n int, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprint(n, " ", noun)
	}
	return count(calls, "call") + " and " + count(threads, "thread")
}
