// Package server serves a gate over HTTP: the web inbox, the calls API for agents
// in any language, the thread API of the built-in agent, health and metrics.
//
// A [Server] is an [http.Handler] that can be mounted in another service. It
// limits the time for bodies and answers itself. Connections are the
// [http.Server]'s to limit, with ReadHeaderTimeout, IdleTimeout and
// HTTP2.WriteByteTimeout.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/anonymous"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/serving"
)

// Options configure a server. The zero value serves the calls API to holders of tokens.
type Options struct {
	// Agent, made on the same gate, serves the thread API.
	Agent *agent.Agent
	// Prefix is the path that the server is mounted under, such as "/approvals".
	// Requests may arrive with it or without. The default is PublicURL's path.
	Prefix string
	// Authenticate is the host's own sign-in, for requests without a sayso token.
	// It is asked again while a request waits. It may read cookies: the server
	// refuses writes that a browser sends from another origin.
	Authenticate func(*http.Request) (call.Actor, bool)
	// SignInURL is the host's sign-in page. The inbox sends people there whom
	// Authenticate does not know, with the path that they wanted in the parameter next.
	SignInURL string
	// OIDC needs PublicURL, and reviewers with e-mail addresses in the gate's rules.
	OIDC *OIDC
	// PublicURL is where people reach the server.
	PublicURL string
	// Grace is how long running tools get to finish when Run ends, before their
	// calls become unknown. The default is 20 seconds.
	Grace time.Duration
	// AuditKey is the file of the key that seals the log, made at first use. The
	// default lies beside a SQLite database. PostgreSQL needs it; give every node
	// the same key. List it in the gate's Protect.
	AuditKey string
	// Logger gets failures, and at the debug level every request. The default is the gate's.
	Logger *slog.Logger

	// Internal is for the sayso command, and may change in any release.
	Internal serving.Extras
}

// A Server serves one gate. Make only one for a gate, and call its Run once.
type Server struct {
	gate    *sayso.Gate
	opts    Options
	log     *slog.Logger
	mux     *http.ServeMux
	api     huma.API
	origins http.CrossOriginProtection
	// jobs run until Run's context ends. An error from one ends Run.
	jobs []func(context.Context) error
	// closing ends when requests are to stop waiting.
	closing context.Context
	close   context.CancelFunc
}

// New returns a server for the gate.
func New(g *sayso.Gate, opts Options) (*Server, error) {
	if g == nil {
		return nil, errors.New("the server needs a gate")
	}
	if opts.Agent != nil && gate.StoreOf(opts.Agent.Gate()) != gate.StoreOf(g) {
		return nil, errors.New("the agent must be made on the server's gate")
	}
	if opts.AuditKey == "" && gate.StoreOf(g).AuditKey() == "" {
		return nil, errors.New("a server on PostgreSQL needs Options.AuditKey: the file, made at first use, of the key that seals the log")
	}
	s := &Server{gate: g, opts: opts, log: cmp.Or(opts.Logger, gate.LoggerOf(g)), mux: http.NewServeMux()}
	if err := s.locate(); err != nil {
		return nil, err
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.jobs = append(s.jobs, s.sweep)
	s.api = s.newAPI()
	s.mountCalls()
	s.mountEvents()
	s.mountThreads()
	s.mountOperations()
	s.mountMCP()
	if err := s.mountInbox(); err != nil {
		return nil, err
	}
	s.mux.HandleFunc("/", s.noRoute)
	if err := s.mountDocument(); err != nil {
		return nil, err
	}
	return s, nil
}

// locate checks PublicURL and Prefix, and leaves them without a final slash.
func (s *Server) locate() error {
	o := &s.opts
	if o.PublicURL = strings.TrimSuffix(o.PublicURL, "/"); o.PublicURL != "" {
		u, err := url.Parse(o.PublicURL)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
			return errors.New("the public URL must look like https://sayso.example.com, with no user or query")
		}
		if err := s.origins.AddTrustedOrigin(u.Scheme + "://" + u.Host); err != nil {
			return fmt.Errorf("the public URL: %w", err)
		}
		o.Prefix = cmp.Or(o.Prefix, u.Path)
	}
	o.Prefix = strings.TrimSuffix(o.Prefix, "/")
	if p := o.Prefix; p != "" && (p[0] != '/' || p == "/" || p != path.Clean(p) || p != (&url.URL{Path: p}).EscapedPath()) {
		return fmt.Errorf("the prefix %q must be a plain path such as /approvals", p)
	}
	return nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	limitTime(w, r)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if _, err := anonymous.Person(r); err != nil {
		s.begin(w, r).fail(err)
		return
	}
	if p := s.opts.Prefix; p != "" && r.URL.Path == p {
		http.Redirect(w, r, p+"/", http.StatusSeeOther)
		return
	}
	if p := s.opts.Prefix; p != "" && strings.HasPrefix(r.URL.Path, p+"/") {
		http.StripPrefix(p, s.mux).ServeHTTP(w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// noRoute words the mux's 404 and 405 like every other error.
func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	err := call.Errorf(call.ErrNotFound, "there is no such route; see %s/openapi.json", s.opts.Prefix)
	if len(allowed) > 0 {
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		err = refuse(http.StatusMethodNotAllowed, "this route takes %s", strings.Join(allowed, " or "))
	}
	s.begin(w, r).fail(err)
}

// Run does the background work: it applies deadlines on time, seals the log, and
// carries on threads that were decided elsewhere or lost their process. When ctx
// ends it releases long-polls and streams, gives running tools the grace period,
// and returns nil. End it before, or while, shutting the [http.Server] down.
func (s *Server) Run(ctx context.Context) error {
	defer s.startSealing(ctx)() // last, so that it covers what the grace period adds
	group, running := errgroup.WithContext(ctx)
	for _, job := range s.jobs {
		group.Go(func() error { return job(running) })
	}
	a := s.opts.Agent
	if a != nil {
		group.Go(func() error { a.Run(running); return nil })
	}
	<-running.Done()
	s.close()
	if a != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(s.opts.Grace, 20*time.Second))
		defer cancel()
		a.Shutdown(grace)
	}
	return group.Wait()
}

func (s *Server) sweep(ctx context.Context) error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for failing := false; ; {
		err := s.gate.Sweep(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Warn("could not apply deadlines; still trying", "error", err)
		}
		failing = err != nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}
