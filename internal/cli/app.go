package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/client"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/shell"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/token"
)

// An app is what the commands share. It opens things at first use.
type app struct {
	configFlag, dbFlag string
	json               bool
	mcpWait            time.Duration
	// parsed is set once the command line has been accepted.
	parsed bool
	logger *slog.Logger

	loaded *config.Config
	opened *sayso.Gate
	// notifier is nil without channels, and door unless this process sends its own notices.
	notifier *notify.Notifier
	door     *door
	closers  []func()
}

func (a *app) onClose(fn func()) { a.closers = append(a.closers, fn) }

func (a *app) close() {
	for _, fn := range slices.Backward(a.closers) {
		fn()
	}
	a.closers = nil
}

func (a *app) configPath() string { return cmp.Or(a.configFlag, os.Getenv("SAYSO_CONFIG")) }

func (a *app) config() (_ *config.Config, err error) {
	if a.loaded == nil {
		a.loaded, err = a.loadConfig()
	}
	return a.loaded, err
}

// serverURL returns the server to use in place of a database, or "". --db wins over it.
func (a *app) serverURL() string {
	if a.dbFlag != "" {
		return ""
	}
	return os.Getenv("SAYSO_URL")
}

// database returns the path or URL of the database.
func (a *app) database() (string, error) {
	if location := cmp.Or(a.dbFlag, os.Getenv("SAYSO_DB")); location != "" {
		return location, nil
	}
	dir, err := config.DataDir()
	return filepath.Join(dir, "sayso.db"), err
}

// dataDir returns the folder for keys and the outbox: that of a SQLite database.
func (a *app) dataDir() (string, error) {
	location, err := a.database()
	if err != nil || store.IsPostgres(location) {
		return config.DataDir()
	}
	return filepath.Abs(filepath.Dir(location))
}

// ownFiles lists what no call may touch unasked, whether or not it exists yet.
func (a *app) ownFiles() []string {
	// A place that cannot be found holds nothing to protect.
	database, _ := a.database()
	data, _ := config.DataDir()
	executable, _ := os.Executable()
	files := []string{a.configPath(), config.DefaultPath(), database, data, executable}
	if a.loaded != nil {
		files = append(files, a.loaded.AuditKey)
		for _, c := range a.loaded.Channels {
			// Whoever writes a channel's program has it run with no approval.
			if len(c.Command) > 0 && filepath.IsAbs(c.Command[0]) {
				files = append(files, c.Command[0])
			}
		}
	}
	return files
}

// admin is whoever can open the database.
func admin() call.Actor {
	return call.Actor{Role: call.Admin, Name: config.OSUser(), Channel: "cli"}
}

// localGate opens the database, for a command that cannot work through a server.
func (a *app) localGate(ctx context.Context) (*sayso.Gate, error) {
	if a.serverURL() != "" && os.Getenv("SAYSO_DB") == "" {
		return nil, usageError("this command needs the database itself, but SAYSO_URL is set; name the database with --db")
	}
	return a.openGate(ctx)
}

// openGate returns the database's gate, acting as its administrator.
func (a *app) openGate(ctx context.Context) (*sayso.Gate, error) {
	if a.opened != nil {
		return a.opened, nil
	}
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	location, err := a.database()
	if err != nil {
		return nil, err
	}
	g, err := gate.OpenWith(ctx, location, cfg.Set, gate.Options{
		Lease: cfg.Lease, MaxPending: cfg.MaxPending, Protect: a.ownFiles(), Logger: a.logger,
	})
	if err != nil {
		return nil, err
	}
	a.onClose(func() { _ = g.Close() }) // all that was acknowledged is on disk
	if err := a.attachChannels(ctx, g, cfg); err != nil {
		return nil, err
	}
	a.opened = g.As(admin())
	return a.opened, nil
}

// service returns the server, where SAYSO_TOKEN says who acts, or else the
// local gate acting as who.
func (a *app) service(ctx context.Context, who call.Actor) (sayso.Service, error) {
	if a.serverURL() != "" {
		return a.remote()
	}
	g, err := a.openGate(ctx)
	if err != nil {
		return nil, err
	}
	return g.As(who), nil
}

// remote returns a client of the server at SAYSO_URL.
func (a *app) remote() (*client.Client, error) {
	var opts []client.Option
	if os.Getenv("SAYSO_PLAIN_HTTP") == "1" {
		opts = append(opts, client.AllowPlainHTTP())
	}
	c, err := client.New(a.serverURL(), os.Getenv("SAYSO_TOKEN"), opts...)
	if errors.Is(err, client.ErrPlainHTTP) {
		return nil, usageError("SAYSO_URL: %w, or on a private network set SAYSO_PLAIN_HTTP=1", err)
	}
	if err != nil {
		return nil, usageError("SAYSO_URL and SAYSO_TOKEN: %w", err)
	}
	return c, nil
}

func hasToken() bool { return os.Getenv("SAYSO_TOKEN") != "" }

// reviewer returns a gate that acts as the owner of SAYSO_TOKEN, or else as the
// reviewer with the OS user's name.
func (a *app) reviewer(ctx context.Context, channel string) (sayso.Service, error) {
	who := call.Actor{Role: call.Reviewer, Name: config.OSUser(), Channel: channel}
	if a.serverURL() == "" && hasToken() {
		g, err := a.openGate(ctx)
		if err != nil {
			return nil, err
		}
		t, err := token.Check(ctx, g, os.Getenv("SAYSO_TOKEN"), token.Reviewer, token.Agent)
		if err != nil {
			return nil, fmt.Errorf("SAYSO_TOKEN: %w", err)
		}
		who = t.Actor(channel)
	}
	return a.service(ctx, who)
}

// commandLine returns a sayso command that reaches the same config and database.
func (a *app) commandLine(words ...string) string {
	argv := append([]string{"sayso"}, words...)
	if a.configFlag != "" {
		argv = append(argv, "--config", a.configFlag)
	}
	line := shell.Quote(argv)
	if store.IsPostgres(a.dbFlag) {
		return line + " --db URL" // it may hold a password
	}
	if a.dbFlag != "" {
		line += " --db " + shell.Quote([]string{a.dbFlag})
	}
	return line
}
