package cli

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/config"
)

//go:embed starter.yaml
var starter string

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a commented starter config",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path := cmp.Or(a.configPath(), config.DefaultPath())
			if path == "" {
				return usageError("there is no config folder; set HOME, or name a file with --config")
			}
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				return err
			}
			f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists already, and was left as it is", path)
			}
			if err != nil {
				return err
			}
			_, err = f.WriteString(starter)
			if err := errors.Join(err, f.Close()); err != nil {
				return err
			}
			_, err = fmt.Printf("Wrote %s\nEdit it, then check it with: %s\n", path, a.commandLine("policy", "check"))
			return err
		},
	}
}
