// Package mcpproxy puts MCP servers behind the gate.
//
// It relays raw JSON-RPC, so a client and a server agree on a revision between
// themselves, and numbers and unknown fields arrive as they were written. The
// one message that it never relays is tools/call: that goes through [sayso.Run],
// and the server gets a new request with the approved arguments.
package mcpproxy

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/tool/mcptool"
)

const (
	// DefaultWait leaves a quick tool time to run before a client gives up at 60 s.
	DefaultWait = 50 * time.Second
	// DefaultGrace gives a model time to write its call again.
	DefaultGrace = 30 * time.Second
)

// A Server is one upstream MCP server.
type Server struct {
	// Name is the scope of its calls. It must not be empty.
	Name string
	// Prefix goes before the names of its tools and prompts.
	Prefix string
	Config mcptool.Config
}

// Options configure a proxy.
type Options struct {
	Servers []Server
	// Wait is how long a held call waits before the client is told to resume it.
	Wait time.Duration
	// Grace is how long a tool runs on after its client timed out, for a retry to join.
	Grace time.Duration
	// Protect lists the files that no call may touch unasked.
	Protect []string
	// OnPending runs whenever a client waits for people, so again for each retry
	// of one call. Its context ends with the wait, and it must return then.
	OnPending func(ctx context.Context, c *call.Call)
	// Stderr gets the standard error of the servers.
	Stderr io.Writer
	Logger *slog.Logger

	greetTimeout time.Duration // tests shorten it
}

// A proxy holds what outlives a session, since a retry may come in a new one.
type proxy struct {
	Options
	guard *paths.Guard

	flights   sync.Map // call id to *flight
	questions sync.Map // requestState to *question
}

func newProxy(opts Options) *proxy {
	opts.Wait, opts.Grace = cmp.Or(opts.Wait, DefaultWait), cmp.Or(opts.Grace, DefaultGrace)
	opts.greetTimeout = cmp.Or(opts.greetTimeout, setupTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &proxy{Options: opts, guard: paths.NewGuard(opts.Protect...)}
}

// within waits for a group, but no longer than limit.
func within(limit time.Duration, group *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}
