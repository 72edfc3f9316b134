package cli

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/internal/builtin"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/provider"
	"github.com/sayso/sayso/tool"
	"github.com/sayso/sayso/tool/mcptool"
)

// The names of the built-in agent. A server adopts only its own threads.
const (
	runAgent   = "sayso run"
	serveAgent = "sayso serve"
	// agentActor is the agent of their calls, unless an agent's token started the thread.
	agentActor = "sayso"
)

// agentConfig builds the agent of the config file, and starts its MCP servers.
func (a *app) agentConfig(ctx context.Context, name string) (agent.Config, error) {
	cfg, err := a.config()
	if err != nil {
		return agent.Config{}, err
	}
	if err := cfg.Need("agent"); err != nil {
		return agent.Config{}, err
	}
	c := agent.Config{Name: name, System: cfg.Agent.System, MaxSteps: cfg.Agent.MaxSteps, ToolTimeout: cfg.Agent.ToolTimeout}
	if c.Model, _, err = provider.New(cfg.Agent.Provider(), os.Getenv); err != nil {
		return c, &exit{exitUsage, err}
	}
	c.Tools, c.Sources, err = a.tools(ctx, cfg)
	return c, err
}

func (a *app) tools(ctx context.Context, cfg *config.Config) ([]tool.Tool, []tool.Source, error) {
	if err := cfg.Need("smtp", "mcpServers"); err != nil {
		return nil, nil, err
	}
	dir, err := a.dataDir()
	if err != nil {
		return nil, nil, err
	}
	tools := slices.DeleteFunc(builtin.Tools(builtin.Options{SMTP: cfg.SMTP, Outbox: filepath.Join(dir, "outbox")}),
		func(t tool.Tool) bool { return cfg.Agent.Tools != nil && !slices.Contains(cfg.Agent.Tools, t.Name) })

	names := slices.Sorted(maps.Keys(cfg.MCPServers))
	servers := make([]*mcptool.Server, len(names))
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() (err error) {
			if servers[i], err = mcptool.Connect(ctx, name, cfg.MCPServers[name]); err != nil {
				return cfg.Mistake("mcpServers."+name, "%v", err)
			}
			return nil
		})
	}
	err = group.Wait()
	var sources []tool.Source
	for _, server := range servers {
		if server != nil {
			sources = append(sources, server)
			a.onClose(func() { _ = server.Close() }) // how it exits no longer matters
		}
	}
	return tools, sources, err
}
