package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

func (a *app) auditCommand() *cobra.Command {
	plain := func(use, short string, run func(context.Context) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) }}
	}
	return parent("audit", "Seal, verify and export the log",
		plain("checkpoint", "Seal the log now, and print the checkpoint to keep elsewhere", a.printCheckpoint),
		a.verifyCommand(),
		plain("export", "Seal the log, and print it as JSON Lines that verify offline", a.export),
		plain("key", "Print the public key that verifies checkpoints", a.printPublicKey),
	)
}

func (a *app) auditKeyPath() (string, error) {
	cfg, err := a.config()
	if err != nil {
		return "", err
	}
	if err := cfg.Need("audit_key"); err != nil || cfg.AuditKey != "" {
		return cfg.AuditKey, err
	}
	dir, err := a.dataDir()
	return filepath.Join(dir, store.AuditKeyName), err
}

// existingGate is localGate for a command that would mislead if it made an empty database.
func (a *app) existingGate(ctx context.Context) (*sayso.Gate, error) {
	location, err := a.database()
	if err != nil {
		return nil, err
	}
	if remote := a.serverURL() != "" && os.Getenv("SAYSO_DB") == ""; !remote && !strings.Contains(location, "://") {
		if info, err := os.Stat(location); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
			return nil, fmt.Errorf("there is no database at %s", location)
		}
	}
	return a.localGate(ctx)
}

func (a *app) auditKey(ctx context.Context, g *sayso.Gate) (*audit.Key, error) {
	path, err := a.auditKeyPath()
	if err != nil {
		return nil, err
	}
	return audit.OpenKey(ctx, gate.StoreOf(g), path)
}

func (a *app) seal(ctx context.Context, g *sayso.Gate) (key *audit.Key, checkpoint string, err error) {
	if key, err = a.auditKey(ctx, g); err != nil {
		return nil, "", err
	}
	bar := newProgress()
	defer bar.clear()
	checkpoint, err = audit.SealWith(ctx, gate.StoreOf(g), key, bar.percent("Sealing"))
	return key, checkpoint, err
}

func (a *app) printCheckpoint(ctx context.Context) error {
	g, err := a.localGate(ctx)
	if err != nil {
		return err
	}
	_, checkpoint, err := a.seal(ctx, g)
	if err == nil {
		_, err = fmt.Print(checkpoint)
	}
	return err
}

func (a *app) printPublicKey(ctx context.Context) error {
	g, err := a.localGate(ctx)
	if err != nil {
		return err
	}
	key, err := a.auditKey(ctx, g)
	if err == nil {
		_, err = fmt.Println(key.Public)
	}
	return err
}

func (a *app) export(ctx context.Context) error {
	g, err := a.existingGate(ctx)
	if err != nil {
		return err
	}
	key, checkpoint, err := a.seal(ctx, g)
	if err != nil {
		return err
	}
	bar := newProgress()
	bar.off = bar.off || term.IsTerminal(int(os.Stdout.Fd()))
	report, err := audit.Export(ctx, gate.StoreOf(g), key.Public, checkpoint, os.Stdout, bar.percent("Exporting"))
	bar.clear()
	if err == nil && !report.OK {
		err = fmt.Errorf("the export is written, but does not verify: %s; `sayso audit verify` says more", report.Problems[0].Detail)
	}
	return err
}

func (a *app) verifyCommand() *cobra.Command {
	var checkpointFile, key string
	cmd := a.withJSON(&cobra.Command{
		Use:   "verify [EXPORT_FILE]",
		Short: "Check the database, or an export, for tampering",
		Long:  "Verify changes nothing, and exits with 1 if it finds a problem. An EXPORT_FILE of - is standard input.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			bar := newProgress()
			opts := audit.Options{Progress: bar.percent("Verifying")}
			if cmd.Flags().Changed("checkpoint") {
				if opts.Checkpoint, err = audit.ReadText(checkpointFile); err != nil {
					return usageError("--checkpoint: %w", err)
				}
				if opts.Checkpoint == "" {
					return usageError("--checkpoint: %s is empty", checkpointFile)
				}
			}
			var public *audit.PublicKey
			if cmd.Flags().Changed("key") {
				public, err = publicKeyFlag(key)
			} else {
				public, err = a.ownPublicKey()
			}
			if err != nil {
				return err
			}
			report, err := a.verify(cmd.Context(), args, public, opts)
			if bar.clear(); errors.Is(err, audit.ErrWrongKey) {
				return fmt.Errorf("%w; give the right one with --key", err)
			}
			if err != nil {
				return err
			}
			return a.printReport(report, opts.Checkpoint != "")
		},
	})
	cmd.Flags().StringVar(&checkpointFile, "checkpoint", "", "a checkpoint `file` kept elsewhere, which the log must continue")
	cmd.Flags().StringVar(&key, "key", "", "the public `key`, or a file that holds it (default: that of the audit key)")
	return cmd
}

func publicKeyFlag(value string) (*audit.PublicKey, error) {
	if key, err := audit.ParsePublicKey(value); err == nil {
		return key, nil
	}
	if strings.Contains(value, "PRIVATE+KEY+") {
		return nil, usageError("--key: that is the private key; `sayso audit key` prints the public one")
	}
	key, err := audit.ReadPublicKey(value)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, usageError("--key: %.120q is neither a public key nor a file", value)
	}
	return key, err
}

// ownPublicKey returns nil if there is no key: a log that was never sealed needs none.
func (a *app) ownPublicKey() (*audit.PublicKey, error) {
	path, err := a.auditKeyPath()
	if err != nil {
		return nil, err
	}
	key, err := audit.ReadPublicKey(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		key, err = audit.ReadPublicKey(audit.PublicPath(path))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return key, err
}

func (a *app) verify(ctx context.Context, files []string, key *audit.PublicKey, opts audit.Options) (*audit.Report, error) {
	if len(files) == 0 {
		g, err := a.existingGate(ctx)
		if err != nil {
			return nil, err
		}
		return audit.Verify(ctx, gate.StoreOf(g), key, opts)
	}
	if key == nil {
		return nil, usageError("verifying an export takes the public key; give it with --key")
	}
	var export io.Reader = os.Stdin
	if files[0] != "-" {
		f, err := os.Open(files[0])
		if err != nil {
			return nil, err
		}
		defer f.Close()
		export = f
	}
	report, err := audit.VerifyExport(ctx, export, key, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[0], err)
	}
	return report, nil
}

func (a *app) printReport(r *audit.Report, witnessed bool) error {
	var text strings.Builder
	if a.json {
		if err := display.JSON(&text, r); err != nil {
			return err
		}
	} else {
		for _, p := range r.Problems {
			fmt.Fprintln(&text, display.Line(p.Detail))
		}
		if r.More > 0 {
			fmt.Fprintf(&text, "and %d more\n", r.More)
		}
		verdict := "OK"
		if !r.OK {
			verdict = "FAILED"
		}
		fmt.Fprintf(&text, "%s: %d events, %d sealed, %d not sealed yet", verdict, r.Events, r.Sealed, r.Unsealed)
		if r.Pruned > 0 {
			fmt.Fprintf(&text, "; calls and threads pruned: %d", r.Pruned)
		}
		if r.OK && witnessed {
			text.WriteString("; the log continues the checkpoint")
		}
		text.WriteString(".\n")
	}
	if _, err := fmt.Print(text.String()); err != nil {
		return err
	}
	if !r.OK {
		return &exit{code: exitFailure}
	}
	if r.Unsealed > 0 && !a.json {
		note("Nothing vouches for events that are not sealed; `sayso audit checkpoint` seals them.")
	}
	return nil
}
