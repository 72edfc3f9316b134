package cli

import (
	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/channel/terminal"
)

func (a *app) reviewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "review",
		Short: "Work through what waits for you, live, in this terminal",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			term := terminal.Standard()
			if term == nil {
				return usageError("review needs a terminal; scripts use list, approve and deny")
			}
			reviewer, err := a.reviewer(cmd.Context(), "terminal")
			if err != nil {
				return err
			}
			if err := term.Review(cmd.Context(), reviewer); cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
}
