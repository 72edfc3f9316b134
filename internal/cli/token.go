package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/token"
)

func (a *app) tokenCommand() *cobra.Command {
	return parent("token", "Create, list and revoke tokens",
		a.tokenCreateCommand(),
		a.tokenLinkCommand(),
		a.withJSON(&cobra.Command{
			Use: "list", Short: "List tokens", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return a.listTokens(cmd.Context()) },
		}),
		a.withJSON(&cobra.Command{
			Use:   "revoke ID|NAME",
			Short: "Revoke one token, or all of a name's tokens and sign-ins",
			Args:  cobra.ExactArgs(1),
			RunE:  func(cmd *cobra.Command, args []string) error { return a.revokeTokens(cmd.Context(), args[0]) },
		}),
	)
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var reviewer, agent string
	cmd := &cobra.Command{
		Use:   "create (--reviewer NAME | --agent NAME)",
		Short: "Print a new token; only its hash is stored",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (reviewer == "") == (agent == "") {
				return usageError("give one of --reviewer NAME and --agent NAME")
			}
			g, err := a.localGate(cmd.Context())
			if err != nil {
				return err
			}
			kind := token.Agent
			if reviewer != "" {
				kind = token.Reviewer
			}
			secret, _, err := token.Create(cmd.Context(), g, kind, cmp.Or(reviewer, agent), 0)
			if err == nil {
				_, err = fmt.Println(secret)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&reviewer, "reviewer", "", "for a person, who can decide calls")
	cmd.Flags().StringVar(&agent, "agent", "", "for an agent, which can submit calls and see its own")
	return cmd
}

func (a *app) listTokens(ctx context.Context) error {
	g, err := a.localGate(ctx)
	if err != nil {
		return err
	}
	tokens, err := token.List(ctx, g)
	if err != nil {
		return err
	}
	if a.json {
		return display.JSON(os.Stdout, tokens)
	}
	var rows [][]string
	for _, t := range tokens {
		state := "active"
		if t.Revoked {
			state = "revoked"
		} else if !t.Expires.IsZero() {
			state = "until " + localTime(t.Expires)
		}
		rows = append(rows, []string{t.ID, string(t.Kind), display.Line(t.Name), localTime(t.Created), state})
	}
	return printTable([]string{"ID", "KIND", "NAME", "CREATED", "STATE"}, rows)
}

func (a *app) revokeTokens(ctx context.Context, which string) error {
	g, err := a.localGate(ctx)
	if err != nil {
		return err
	}
	tokens, err := token.All(ctx, g)
	if err != nil {
		return err
	}
	chosen := func(t token.Token) bool { return t.Name == which }
	if !slices.ContainsFunc(tokens, chosen) {
		var id string
		if strings.HasPrefix(which, "sayso_") { // the token itself, as when it has leaked
			var t token.Token
			t, err = token.Check(ctx, g, which, token.Agent, token.Reviewer, token.Link, token.Launch, token.Session, token.Mail)
			id = t.ID
		} else {
			id, err = g.Complete(ctx, which)
		}
		chosen = func(t token.Token) bool { return t.ID == id }
		if errors.Is(err, call.ErrNotFound) || err == nil && !slices.ContainsFunc(tokens, chosen) {
			return call.Errorf(call.ErrNotFound, "no token has the id or name %q", which)
		}
		if err != nil {
			return err
		}
	}
	revoked := []string{}
	for _, t := range tokens {
		if !chosen(t) || t.Revoked {
			continue
		}
		if err := token.Revoke(ctx, g, t.ID); err != nil && !errors.Is(err, call.ErrUnauthorized) {
			return err
		}
		revoked = append(revoked, t.ID)
	}
	return a.result(map[string]any{"revoked": revoked}, "Revoked %s.", cmp.Or(strings.Join(revoked, ", "), "nothing that was not revoked already"))
}
