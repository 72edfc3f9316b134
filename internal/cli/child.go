package cli

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/server"
)

// A greeting is the one line that a child prints: how to reach it, or why it did not start.
type greeting struct {
	URL   string `json:"url,omitempty"`
	Token string `json:"token,omitempty"`
	Error string `json:"error,omitempty"`
}

// A teeWriter keeps a copy of an answer's body.
type teeWriter struct {
	http.ResponseWriter
	body []byte
}

func (w *teeWriter) Write(p []byte) (int, error) {
	w.body = append(w.body, p...)
	return w.ResponseWriter.Write(p)
}

func (w *teeWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// childCommand is how the Python and TypeScript clients work with no server.
func (a *app) childCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:    "child --agent NAME",
		Short:  "Serve the calls API to the parent process, until standard input closes",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := a.child(cmd.Context(), name)
			if err != nil && json.NewEncoder(os.Stdout).Encode(greeting{Error: err.Error()}) == nil {
				return &exit{code: exitOf(cmd.Context(), err).code}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&name, "agent", "", "the `name` that its calls carry")
	return cmd
}

func (a *app) child(ctx context.Context, name string) error {
	// Ctrl-C is the parent's, which then needs us to withdraw its calls.
	signal.Ignore(os.Interrupt)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	if name == "" {
		return usageError("give --agent NAME")
	}
	ctx, orphaned := context.WithCancel(ctx)
	defer orphaned()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the parent has gone
		orphaned()
	}()

	a.logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	// The clients say on stderr that a call waits.
	announce := a.announcer(func() bool { return term.IsTerminal(int(os.Stderr.Fd())) })
	g, err := a.openGate(ctx)
	if err != nil {
		return err
	}
	secret := rand.Text()
	fromParent := func(r *http.Request) bool {
		return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) == 1
	}
	opts := server.Options{Logger: a.logger, Authenticate: func(r *http.Request) (call.Actor, bool) {
		return call.Actor{Role: call.Agent, Name: name}, fromParent(r)
	}}
	if opts.AuditKey, err = a.auditKeyPath(); err != nil {
		return err
	}
	s, err := server.New(g, opts)
	if err != nil {
		return err
	}
	// Nobody chose to run a server, so its other routes and sign-ins stay shut.
	private := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !fromParent(r) || !strings.HasPrefix(r.URL.Path, "/v1/calls") {
			http.NotFound(w, r)
			return
		}
		if r.Method != http.MethodPost || r.URL.Path != "/v1/calls" {
			s.ServeHTTP(w, r)
			return
		}
		answer := &teeWriter{ResponseWriter: w}
		s.ServeHTTP(answer, r)
		var c call.Call
		if json.Unmarshal(answer.body, &c) == nil && c.State == call.Pending {
			announce(ctx, &c)
		}
	})
	listener, base, err := endpoint{address: "127.0.0.1:0"}.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := json.NewEncoder(os.Stdout).Encode(greeting{URL: base, Token: secret}); err != nil {
		return err
	}
	go a.reloadOn(ctx, hangups, g)
	return serveUntilDone(ctx, listener, private, s.Run, a.logger)
}
