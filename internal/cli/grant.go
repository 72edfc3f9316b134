package cli

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

// grantFlags let an approval also allow later calls.
type grantFlags struct {
	cover, pattern  string
	life            time.Duration
	uses            int
	anyConversation bool
}

func (g *grantFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&g.cover, "grant", "", "also allow later calls that are `exact`ly equal, or to this tool")
	flags.StringVar(&g.pattern, "grant-commands", "", "also allow later shell commands that match this `pattern`")
	flags.DurationVar(&g.life, "grant-for", call.GrantLife, "how long the grant lasts")
	flags.IntVar(&g.uses, "grant-uses", call.GrantUses, "how many calls the grant allows")
	flags.BoolVar(&g.anyConversation, "grant-agent", false, "for all of the agent's conversations, not just this one")
	cmd.MarkFlagsMutuallyExclusive("grant", "grant-commands")
}

func (g *grantFlags) terms() (*call.GrantTerms, error) {
	terms := &call.GrantTerms{
		Cover: call.Cover(g.cover), Pattern: g.pattern, AnyConversation: g.anyConversation, Seconds: int64(g.life.Seconds()), Uses: g.uses,
	}
	switch {
	case terms.Seconds < 1 || terms.Uses < 1:
		return nil, usageError("a grant needs at least a second and one use")
	case g.pattern != "":
		terms.Cover = call.CoverCommands
	case g.cover == "" && (g.anyConversation || g.life != call.GrantLife || g.uses != call.GrantUses):
		return nil, usageError("say what to grant, with --grant exact, --grant tool or --grant-commands")
	case g.cover == "":
		return nil, nil
	}
	return terms, nil
}

// grants is the part of a local or remote gate that keeps grants.
type grants interface {
	Grants(ctx context.Context) ([]*call.Grant, error)
	RevokeGrant(ctx context.Context, id string) (*call.Grant, error)
}

func (a *app) grantCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the grants that can still be used", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			gate, err := a.service(cmd.Context(), admin())
			if err != nil {
				return err
			}
			active, err := gate.(grants).Grants(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return display.JSON(os.Stdout, active)
			}
			var rows [][]string
			for _, g := range active {
				rows = append(rows, []string{g.ID, display.Line(g.By), strconv.Itoa(g.Used), display.Grant(g)})
			}
			return printTable([]string{"ID", "BY", "USED", "ALLOWS"}, rows)
		},
	}
	revoke := &cobra.Command{
		Use: "revoke ID", Short: "End a grant", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			gate, err := a.service(cmd.Context(), admin())
			if err != nil {
				return err
			}
			id, err := gate.Complete(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			g, err := gate.(grants).RevokeGrant(cmd.Context(), id)
			if err != nil {
				return err
			}
			return a.result(g, "Grant %s is %s.", g.ID, g.State)
		},
	}
	return parent("grant", "List and revoke standing approvals", a.withJSON(list), a.withJSON(revoke))
}
