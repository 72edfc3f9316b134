package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/hook"
	"github.com/sayso/sayso/internal/install"
	"github.com/sayso/sayso/internal/store"
)

// An installer changes a host's settings and sayso's config together.
type installer struct {
	*app
	settingsFlag      string
	dryRun, skipRules bool
	soleGate          bool
	entry             install.Entry
}

// command returns a command that plans its changes to the settings and the
// config, and writes neither unless both plans hold. rules is nil if the config
// is to be left alone.
func (in *installer) command(use, short string, plan func(settings, rules *install.Change) (notes []string, err error)) *cobra.Command {
	cmd := &cobra.Command{
		Use: use + " HOST", Short: short, Long: short + ". HOST is " + hostNames + ".",
		Args: cobra.ExactArgs(1), ValidArgs: []string{"claude", "codex", "gemini"},
		RunE: func(_ *cobra.Command, args []string) error {
			settings, rules, err := in.read(args[0])
			if err != nil {
				return err
			}
			notes, err := plan(settings, rules)
			if err != nil {
				return err
			}
			return in.apply(notes, rules, settings)
		},
	}
	cmd.Flags().StringVar(&in.settingsFlag, "settings", "", "the host's settings `file`, in place of the user's")
	cmd.Flags().BoolVar(&in.skipRules, "no-rules", false, "leave sayso's config alone")
	cmd.Flags().BoolVar(&in.dryRun, "dry-run", false, "show the changes, and write nothing")
	return cmd
}

func (a *app) hookInstallCommand() *cobra.Command {
	in := &installer{app: a}
	cmd := in.command("install", "Add the hook to a host's settings, and starter rules to the config", in.planInstall)
	cmd.Flags().StringSliceVar(&in.entry.Tools, "tools", nil, "gate only the tools with these `names`, in which * is any text (default all)")
	cmd.Flags().DurationVar(&in.entry.Wait, "wait", 9*time.Minute, "how long the hook waits for people")
	cmd.Flags().BoolVar(&in.soleGate, "sole-gate", false, "lift the host's own prompt also for calls that a rule allows")
	return cmd
}

func (a *app) hookUninstallCommand() *cobra.Command {
	in := &installer{app: a}
	return in.command("uninstall", "Take out what install added", in.planUninstall)
}

func (in *installer) read(name string) (settings, rules *install.Change, err error) {
	i := slices.IndexFunc(hook.Hosts, func(h *hook.Host) bool { return h.Name == name })
	if i < 0 {
		return nil, nil, usageError("there is no host %q; use %s", name, hostNames)
	}
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	in.entry.Host, in.entry.Argv = hook.Hosts[i], []string{program, "hook", name}
	path := in.settingsFlag
	if path == "" {
		if path, err = install.SettingsPath(in.entry.Host); err != nil {
			return nil, nil, usageError("%w; name the host's settings with --settings", err)
		}
	}
	if settings, err = install.Read(path); err != nil || in.skipRules || in.serverURL() != "" {
		return settings, nil, err
	}
	if path = cmp.Or(in.configPath(), config.DefaultPath()); path == "" {
		return nil, nil, usageError("there is no config folder; set HOME, or name a file with --config")
	}
	rules, err = install.Read(path)
	return settings, rules, err
}

func (in *installer) planInstall(settings, rules *install.Change) (notes []string, err error) {
	host := in.entry.Host
	unknown, err := install.CheckTools(host, in.entry.Tools)
	if err != nil {
		return nil, usageError("--tools: %w", err)
	}
	if err := cmp.Or(checkHookWait(in.entry.Wait), in.carryFlags()); err != nil {
		return nil, err
	}
	if settings.After, err = in.entry.Add(settings.Before); err != nil {
		return nil, usageError("%s was left as it is: %w", settings.Path, err)
	}
	switch {
	case rules != nil:
		if rules.Before == nil {
			rules.After = []byte(starter)
		}
		if rules.After, err = install.AddRules(rules.Path, rules.After, host); err != nil {
			return nil, usageError("%w\nNothing was changed. With --no-rules, install leaves %s alone and prints the rules", err, rules.Path)
		}
	case in.serverURL() != "":
		notes = append(notes, fmt.Sprintf("Start %s with SAYSO_URL and an agent's SAYSO_TOKEN set. Rules are the server's; for a token named %s, start with:\n%s",
			host.Title, host.Name, install.StarterRules(host)))
	default:
		if _, err := in.config(); err != nil {
			return nil, err
		}
		notes = append(notes, "No rules were added. These would allow reading:\n"+install.StarterRules(host))
	}
	if len(unknown) > 0 {
		notes = append(notes, fmt.Sprintf("Check that %s has these tools, since a wrong name gates nothing: %s", host.Title, strings.Join(unknown, ", ")))
	}
	if key := install.SwitchedOff(settings.After, host); key != "" {
		notes = append(notes, fmt.Sprintf("NOTHING IS GATED until you remove %s from %s.", key, settings.Path))
	}
	if in.soleGate && host != hook.Claude {
		notes = append(notes, host.Title+" lets no hook lift its prompts. For sayso to be the only gate, turn them off there: "+
			map[*hook.Host]string{hook.Codex: "codex --ask-for-approval never", hook.Gemini: "gemini --yolo"}[host])
	}
	next := "Restart " + host.Title + " to use the hook."
	switch host {
	case hook.Codex:
		next = "NOTHING IS GATED until you start Codex and trust the hook in /hooks."
	case hook.Gemini:
		next += " It runs hooks only in folders that you have trusted there."
	}
	return append(notes, next, "To answer calls: "+in.commandLine("review"), "To undo:         "+in.undoLine()), nil
}

// carryFlags makes the hook use the config and database that this command
// does, whatever folder and variables the host starts it with.
func (in *installer) carryFlags() (err error) {
	e := &in.entry
	if strings.Contains(filepath.ToSlash(e.Argv[0]), "/go-build") {
		return usageError("this sayso is a temporary build; install it with `go install ./cmd/sayso` and run that")
	}
	e.Argv = append(e.Argv, "--wait", e.Wait.String())
	if in.soleGate {
		e.Argv = append(e.Argv, "--sole-gate")
	}
	if path := in.configPath(); path != "" {
		if path, err = filepath.Abs(path); err != nil {
			return err
		}
		e.Argv = append(e.Argv, "--config", path)
	}
	db := cmp.Or(in.dbFlag, os.Getenv("SAYSO_DB"))
	if db == "" || in.serverURL() != "" {
		return nil
	}
	if !store.IsPostgres(db) {
		db, err = filepath.Abs(db)
	} else if holdsPassword(db) {
		return usageError("the database's URL would put its password in the host's settings; keep the password in ~/.pgpass, or use a server")
	}
	e.Argv = append(e.Argv, "--db", db)
	return err
}

func holdsPassword(location string) bool {
	u, err := url.Parse(location)
	if err != nil {
		return true
	}
	_, has := u.User.Password()
	return has || strings.Contains(u.RawQuery, "password=")
}

func (in *installer) undoLine() string {
	words := []string{"hook", "uninstall", in.entry.Host.Name}
	if in.settingsFlag != "" {
		words = append(words, "--settings", in.settingsFlag)
	}
	return in.commandLine(words...)
}

func (in *installer) planUninstall(settings, rules *install.Change) (notes []string, err error) {
	if settings.After, err = install.Remove(settings.Before, in.entry.Host, in.entry.Argv[0]); err != nil {
		return nil, usageError("%s was left as it is: %w", settings.Path, err)
	}
	if rules == nil || rules.Before == nil {
		return nil, nil
	}
	// A config with a mistake makes the hook deny everything, so it must not bar the way out.
	after, left, err := install.RemoveRules(rules.Path, rules.Before, in.entry.Host)
	if err != nil {
		return []string{"The starter rules were left, since the config does not load: " + err.Error()}, nil
	}
	if rules.After = after; len(left) > 0 {
		notes = append(notes, "These rules have been changed, and were left: "+strings.Join(left, ", "))
	}
	return notes, nil
}

func (in *installer) apply(notes []string, changes ...*install.Change) error {
	changes = slices.DeleteFunc(changes, func(c *install.Change) bool { return c == nil || c.Empty() })
	for _, c := range changes {
		if !in.dryRun {
			if err := c.Apply(); err != nil {
				return err
			}
		}
		diff, _ := display.Mask(c.Diff()) // the lines around a change may hold a key
		fmt.Println(display.Text(diff))
	}
	if len(changes) == 0 {
		fmt.Println("Nothing to change.")
	} else if in.dryRun {
		fmt.Println("Nothing was written.")
		return nil
	}
	for _, text := range notes {
		fmt.Println(display.Text(text))
	}
	return nil
}
