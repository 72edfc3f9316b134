package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/gate"
)

func (a *app) backupCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite database, while it is in use, to a new file",
		Long:  "Backup never overwrites. The copy does not hold the audit key; keep that apart.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			g, err := a.existingGate(cmd.Context())
			if err != nil {
				return err
			}
			bar := newProgress()
			stop := bar.tick("Copying")
			err = gate.StoreOf(g).Backup(cmd.Context(), args[0])
			stop()
			if bar.clear(); err != nil {
				return err
			}
			info, err := os.Stat(args[0])
			if err != nil {
				return err
			}
			return a.result(map[string]any{"file": args[0], "bytes": info.Size()}, "Backed up to %s (%d bytes).", args[0], info.Size())
		},
	})
}
