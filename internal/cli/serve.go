package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/mcpproxy"
	"github.com/sayso/sayso/internal/provider"
	"github.com/sayso/sayso/internal/signin"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/server"
)

func (a *app) serveCommand() *cobra.Command {
	var at endpoint
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the APIs and the inbox",
		Long:  "Serve runs until it is interrupted. SIGHUP reloads the rules and reviewers.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), at) },
	}
	flags := cmd.Flags()
	flags.StringVar(&at.address, "listen", defaultListen, "the `address` to listen on")
	flags.StringVar(&at.cert, "tls-cert", "", "serve HTTPS with this certificate `file`")
	flags.StringVar(&at.key, "tls-key", "", "the certificate's private key `file`")
	flags.BoolVar(&at.plain, "plain-http", false, "allow plain HTTP beyond loopback, behind a proxy that does TLS")
	flags.DurationVar(&a.mcpWait, "mcp-wait", mcpproxy.DefaultWait, "how long a held call at /mcp waits before the model is told to resume it")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (a *app) serve(ctx context.Context, at endpoint) error {
	// Before anything slow: by default the signal would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	defer paceCollector()()
	a.logger = newLogger()
	cfg, err := a.config()
	if err != nil {
		return err
	}
	if err := cfg.Need(""); err != nil {
		return err
	}
	listener, base, err := at.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	g, err := a.localGate(ctx)
	if err != nil {
		return err
	}
	opts := server.Options{PublicURL: cfg.PublicURL, OIDC: cfg.OIDC, Logger: a.logger}
	if opts.AuditKey, err = a.auditKeyPath(); err != nil {
		return err
	}
	if opts.Agent, opts.Internal.NoAgent = a.serverAgent(ctx, g); opts.Internal.NoAgent != nil {
		// The gate is of use without a model, but a model that was asked for must work.
		if !errors.Is(opts.Internal.NoAgent, provider.ErrNoKey) || cfg.Agent.Model != "" {
			return opts.Internal.NoAgent
		}
		a.logger.Warn("the thread API is off", "reason", opts.Internal.NoAgent.Error())
	}
	if opts.Internal.MCP, err = a.mcpEndpoint(cfg, a.mcpWait); err != nil {
		return err
	}
	s, err := server.New(g, opts)
	if err != nil {
		return err
	}
	if err := welcome(ctx, g, base, cmp.Or(cfg.PublicURL, base), opts.Agent != nil); err != nil {
		return err
	}
	if err := a.serveChannels(); err != nil {
		return err
	}
	handler := a.advertise(s, base, cfg.PublicURL)
	a.logger.Info("serving", "url", base, "rules", cfg.Set.Hash())
	go a.reloadOn(ctx, hangups, g)
	return serveUntilDone(ctx, listener, handler, s.Run, a.logger)
}

func (a *app) serverAgent(ctx context.Context, g *sayso.Gate) (*agent.Agent, error) {
	cfg, err := a.agentConfig(ctx, serveAgent)
	if err != nil {
		return nil, err
	}
	return agent.New(g.As(call.Actor{Role: call.Agent, Name: agentActor}), cfg)
}

func (a *app) reloadOn(ctx context.Context, hangups <-chan os.Signal, g *sayso.Gate) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		cfg, err := a.loadConfig()
		if err == nil && !cfg.Found && a.loaded.Found {
			err = fmt.Errorf("%s is gone", cfg.Path)
		}
		if err == nil {
			err = g.SetRules(cfg.Config)
		}
		if err != nil {
			a.logger.Error("the config was not reloaded, and the old rules stay", "error", err.Error())
			continue
		}
		if !reflect.DeepEqual(cfg.Channels, a.loaded.Channels) {
			a.logger.Warn("the channels have changed, which takes a restart")
		}
		a.logger.Info("reloaded the rules and reviewers", "rules", cfg.Set.Hash())
	}
}

// welcome prints a first sign-in link and token, if the database has never had one.
func welcome(ctx context.Context, g *sayso.Gate, base, inbox string, hasAgent bool) error {
	if tokens, err := token.List(ctx, g); err != nil || len(tokens) > 0 {
		return err
	}
	name := config.OSUser()
	if _, listed := gate.Rules(g).Reviewer(name); !listed && len(gate.Rules(g).Reviewers()) > 0 {
		name = gate.Rules(g).Reviewers()[0].Name
	}
	secret, _, err := token.Create(ctx, g, token.Reviewer, name, 0)
	if err != nil {
		return err
	}
	link, err := signin.NewLink(ctx, g, inbox, name, linkLife)
	if err != nil {
		return err
	}
	try := base + "/v1/calls"
	if hasAgent {
		try = base + `/thread -H 'Content-Type: application/json' -d '{"message": "divide 3 by 4"}'`
	}
	_, err = fmt.Printf("This is the first start. This link signs %s in to the inbox, once:\n\n  %s\n\n"+
		"Here is a reviewer token for the APIs; it is not shown again:\n\n  %s\n\n"+
		"Try it:\n\n  curl -H 'Authorization: Bearer %s' %s\n\n", display.Line(name), link, secret, secret, try)
	return err
}

func newLogger() *slog.Logger { return slog.New(slog.NewJSONHandler(os.Stderr, nil)) }

// paceCollector lets the heap grow by 16 MB and a tenth between collections,
// where the default doubles it, which is costly with many waiting connections.
// The floor is a block that is never touched, and so takes no memory.
func paceCollector() (end func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	floor := make([]byte, 160<<20)
	debug.SetGCPercent(10)
	return func() { runtime.KeepAlive(floor) }
}
