package cli

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/attention"
	"github.com/sayso/sayso/internal/channel/terminal"
	"github.com/sayso/sayso/internal/display"
)

func (a *app) statsCommand() *cobra.Command {
	var days, limit int
	cmd := a.withJSON(&cobra.Command{
		Use:   "stats",
		Short: "Report how often rules ask and how people answer, and propose rules",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if days < 1 || limit < 1 {
				return usageError("--days and --limit must be 1 or more")
			}
			cfg, err := a.config()
			if err != nil {
				return err
			}
			gate, err := a.service(cmd.Context(), admin())
			if err != nil {
				return err
			}
			report, err := attention.Stats(cmd.Context(), gate, cfg.Set, time.Now().AddDate(0, 0, -days), limit)
			if err != nil {
				return err
			}
			if a.json {
				return display.JSON(os.Stdout, report)
			}
			return printStats(report)
		},
	})
	cmd.Flags().IntVar(&days, "days", 30, "how far to look back")
	cmd.Flags().IntVarP(&limit, "limit", "n", 20000, "look at no more than this many of the newest calls")
	return cmd
}

func printStats(r *attention.Report) error {
	fmt.Printf("%d calls since %s; %d of them asked.\n", r.Total.Calls, localTime(r.Since), r.Total.Asked)
	if r.Truncated {
		fmt.Println("There are older ones in the period; raise --limit to include them.")
	}
	if r.Total.Calls == 0 {
		return nil
	}
	var rows [][]string
	for _, row := range r.Rows {
		rows = append(rows, []string{
			display.Line(row.Rule), display.Line(row.Tool), strconv.Itoa(row.Calls), strconv.Itoa(row.Asked), row.YesRate(),
			strconv.Itoa(row.Denied), strconv.Itoa(row.Expired), row.Time(row.MedianMS), row.Time(row.P90MS),
		})
	}
	fmt.Println()
	if err := printTable([]string{"RULE", "TOOL", "CALLS", "ASKED", "YES", "DENIED", "EXPIRED", "MEDIAN", "P90"}, rows); err != nil {
		return err
	}
	for _, s := range r.Stampers {
		fmt.Printf("\n%s %s\n", terminal.Yellow.For(os.Stdout, "Rubber-stamping:"), s.Finding())
	}
	for _, p := range r.Proposals {
		fmt.Printf("\n%s %s\n\n%s", terminal.Bold.For(os.Stdout, "Proposed rule."), p.Effect(), p.YAML)
	}
	if len(r.Proposals) > 0 {
		fmt.Println("\nNothing was changed. To take one up, add it under rules in a copy of the config, and try `sayso policy replay COPY`.")
	}
	return nil
}
