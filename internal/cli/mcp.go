package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/childenv"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/mcpproxy"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/tool/mcptool"
)

// mcpActor is the agent of the proxy's calls on a local database.
const mcpActor = "mcp"

func (a *app) mcpCommand() *cobra.Command {
	var opts mcpproxy.Options
	var name string
	var inbox bool
	cmd := &cobra.Command{
		Use:   "mcp [flags] [-- SERVER COMMAND...]",
		Short: "Put MCP servers behind the gate",
		Long: "Mcp is an MCP server on standard input and output. With a command it wraps that server and keeps\n" +
			"its tool names. Without one it offers all mcpServers of the config, as SERVER__TOOL.",
		Example: "  sayso mcp -- npx -y @modelcontextprotocol/server-filesystem ~/notes",
		RunE: func(cmd *cobra.Command, argv []string) error {
			if opts.Wait <= 0 || opts.Grace <= 0 {
				return usageError("--wait and --grace must be more than zero")
			}
			return a.mcp(cmd.Context(), opts, name, inbox, argv)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.DurationVar(&opts.Wait, "wait", mcpproxy.DefaultWait, "how long a held call waits before the model is told to resume it")
	flags.DurationVar(&opts.Grace, "grace", mcpproxy.DefaultGrace, "how long a tool runs on after its client timed out, for a retry to join")
	flags.StringVar(&name, "name", "", "the `scope` of the wrapped server's calls (default: made from its command and folder)")
	flags.BoolVar(&inbox, "inbox", false, "serve the inbox too, and open it in a browser when a request waits")
	return cmd
}

func (a *app) mcp(ctx context.Context, opts mcpproxy.Options, name string, inbox bool, argv []string) error {
	// By default both would end the proxy before it has ended its servers.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a.logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	cfg, err := a.config()
	if err != nil {
		return err
	}
	switch {
	case len(argv) > 0:
		opts.Servers, err = wrappedServer(name, argv)
	case name != "":
		err = usageError("--name goes with a server's command")
	case len(cfg.MCPServers) == 0:
		err = usageError("give a server's command after --, or list mcpServers in %s", cfg.Path)
	default:
		opts.Servers, err = configuredServers(cfg)
	}
	if err != nil {
		return err
	}
	gate, err := a.service(ctx, call.Actor{Role: call.Agent, Name: mcpActor, Channel: "mcp"})
	if err != nil {
		return err
	}
	opts.Protect, opts.Stderr, opts.Logger = a.ownFiles(), os.Stderr, a.logger
	opts.OnPending = a.announcer(nil)
	if inbox {
		if opts.OnPending, err = a.inboxOnDemand(ctx, opts.OnPending); err != nil {
			return err
		}
	}
	return mcpproxy.Serve(ctx, gate, opts, os.Stdin, os.Stdout)
}

// mcpEndpoint returns what serves /mcp, or nil if the config has no mcpServers.
func (a *app) mcpEndpoint(cfg *config.Config, wait time.Duration) (serving.MCP, error) {
	if wait <= 0 {
		return nil, usageError("--mcp-wait must be more than zero")
	}
	servers, err := configuredServers(cfg)
	if len(servers) == 0 {
		return nil, err
	}
	return mcpproxy.NewHandler(mcpproxy.Options{Servers: servers, Wait: wait, Protect: a.ownFiles(), Stderr: os.Stderr, Logger: a.logger}), nil
}

func configuredServers(cfg *config.Config) (servers []mcpproxy.Server, err error) {
	if err := cfg.Need("mcpServers"); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.MCPServers)) {
		c := cfg.MCPServers[name]
		if name == "" {
			return nil, cfg.Mistake("mcpServers", "a server needs a name")
		}
		if programName(c.Command) == "sayso" && slices.Equal(c.Args, []string{"mcp"}) {
			return nil, cfg.Mistake("mcpServers."+name, "this is the proxy itself, which would start itself without end")
		}
		servers = append(servers, mcpproxy.Server{Name: name, Prefix: name + "__", Config: c})
	}
	return servers, nil
}

func wrappedServer(name string, argv []string) ([]mcpproxy.Server, error) {
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil, usageError("the server's command: %w", err)
	}
	if name == "" {
		dir, err := os.Getwd()
		if err != nil {
			return nil, err
		}
		name = commandScope(dir, argv)
	}
	// The client made this environment for the server, so a model provider's key in it is the server's.
	env := map[string]string{}
	for _, entry := range childenv.Environ() {
		if key, value, _ := strings.Cut(entry, "="); key != "" {
			env[key] = value
		}
	}
	return []mcpproxy.Server{{Name: name, Config: mcptool.Config{Command: argv[0], Args: argv[1:], Env: env}}}, nil
}

var (
	launcher    = regexp.MustCompile(`^(npx|bunx|uvx|node|python[\d.]*)$`)
	packageName = regexp.MustCompile(`^[\w@/\\.][\w@/\\. -]*$`)
)

// commandScope names a server after its program, or what a launcher starts. Any
// other word may be a secret, so those only go into a short hash, which keeps a
// grant for one folder or account from covering another.
func commandScope(dir string, argv []string) string {
	name, rest := programName(argv[0]), argv[1:]
	if len(rest) > 0 && slices.Contains([]string{"-y", "--yes", "-m"}, rest[0]) {
		rest = rest[1:]
	}
	if launcher.MatchString(name) && len(rest) > 0 && packageName.MatchString(rest[0]) {
		name = filepath.Base(rest[0])
	}
	sum := sha256.Sum256([]byte(dir + "\x00" + strings.Join(argv, "\x00")))
	return fmt.Sprintf("%s-%x", name, sum[:3])
}

func programName(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), ".exe"), ".cmd")
}
