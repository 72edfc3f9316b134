package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/signin"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/server"
)

const (
	// linkLife is for a link that is passed on to someone.
	linkLife = 24 * time.Hour
	// eager has the sign-in page send its form without a click.
	eager = "#go"
)

func (a *app) openCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "open",
		Short: "Open the inbox in a browser, signed in",
		Long:  "Open uses a server of this database that runs on this machine. If there is none, it serves the inbox and sends notifications until it is interrupted.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.open(cmd.Context()) },
	}
}

func (a *app) open(ctx context.Context) error {
	if a.serverURL() != "" {
		// Only the database can make a link, so the server's own sign-in takes over.
		address := strings.TrimSuffix(a.serverURL(), "/") + "/"
		if !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
			return usageError("SAYSO_URL must start with https:// or http://")
		}
		fmt.Println("The inbox is at", display.Line(address))
		openOrSay(address)
		return nil
	}
	g, name, err := a.localPerson(ctx)
	if err != nil {
		return err
	}
	base, serve := a.findInbox(ctx), func(context.Context) error { return nil }
	ours := base == ""
	if ours {
		if base, serve, err = a.ownInbox(g, func(*http.Request) {}); err != nil {
			return err
		}
		// Not serveChannels: a secret that this terminal lacks is no fault of its channel.
		if a.notifier != nil {
			if err := a.notifier.Start(); err != nil {
				return err
			}
		}
	}
	link, err := signin.NewLaunchLink(ctx, g, base, name)
	if err != nil {
		return err
	}
	fmt.Printf("This link signs %s in to the inbox, once:\n\n  %s\n\n", display.Line(name), link)
	openOrSay(link + eager)
	if ours {
		note("No server was running, so this command serves the inbox until Ctrl-C.")
	}
	return serve(ctx)
}

// localPerson returns the database's gate, and the reviewer who is at this machine.
func (a *app) localPerson(ctx context.Context) (g *sayso.Gate, name string, err error) {
	if g, err = a.openGate(ctx); err != nil {
		return nil, "", err
	}
	if hasToken() {
		t, err := token.Check(ctx, g, os.Getenv("SAYSO_TOKEN"), token.Reviewer)
		if err != nil {
			return nil, "", fmt.Errorf("SAYSO_TOKEN must be a reviewer's: %w", err)
		}
		return g, t.Name, nil
	}
	name = config.OSUser()
	if _, listed := gate.Rules(g).Reviewer(name); !listed && len(gate.Rules(g).Reviewers()) > 0 {
		return nil, "", call.Errorf(call.ErrForbidden, "the config lists no reviewer %q; put a reviewer's token in SAYSO_TOKEN, "+
			"or get a link with `%s`", name, a.commandLine("token", "link", "NAME"))
	}
	return g, name, nil
}

// ownInbox listens on a free loopback port. serve answers there until its
// context ends, and shows each request to watch first.
func (a *app) ownInbox(g *sayso.Gate, watch func(*http.Request)) (base string, serve func(context.Context) error, err error) {
	if a.logger == nil {
		a.logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	opts := server.Options{Logger: a.logger, Internal: serving.Extras{NoAgent: errors.New("this server is only an inbox; start `sayso serve`")}}
	if opts.AuditKey, err = a.auditKeyPath(); err != nil {
		return "", nil, err
	}
	s, err := server.New(g, opts)
	if err != nil {
		return "", nil, err
	}
	listener, base, err := endpoint{address: "127.0.0.1:0"}.listen()
	if err != nil {
		return "", nil, err
	}
	a.onClose(func() { _ = listener.Close() }) // serve may have closed it
	handler := a.advertise(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		watch(r)
		s.ServeHTTP(w, r)
	}), base, "")
	return base, func(ctx context.Context) error { return serveUntilDone(ctx, listener, handler, s.Run, a.logger) }, nil
}

func openOrSay(address string) {
	if err := openBrowser(address); err != nil {
		note("No browser could be started (%s). Open the link yourself.", display.Line(err.Error()))
	}
}

// openBrowser gives the browser none of our streams: it may print the address, and they may lead to a model.
func openBrowser(address string) error {
	argv := []string{"xdg-open"}
	switch {
	case os.Getenv("BROWSER") != "":
		argv = []string{os.Getenv("BROWSER")}
	case runtime.GOOS == "darwin":
		argv = []string{"open"}
	case runtime.GOOS == "windows":
		argv = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	cmd := exec.Command(argv[0], append(argv[1:], address)...)
	cmd.Env = childenv.Environ()
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // it may be the browser itself, and last for days
	return nil
}

func (a *app) tokenLinkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "link NAME",
		Short: "Print a link that signs a reviewer in to the inbox, once, within a day",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			g, err := a.localGate(cmd.Context())
			if err != nil {
				return err
			}
			if err := a.loaded.Need("public_url"); err != nil {
				return err
			}
			base := a.loaded.PublicURL
			if base == "" {
				base = a.findInbox(cmd.Context())
			}
			link, err := signin.NewLink(cmd.Context(), g, cmp.Or(base, "http://"+defaultListen), args[0], linkLife)
			if err != nil {
				return err
			}
			if base == "" {
				note("There is no public_url and no running server, so the link has the default address of `sayso serve`.")
			}
			_, err = fmt.Println(link)
			return err
		},
	}
}
