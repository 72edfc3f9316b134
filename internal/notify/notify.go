// Package notify tells channels about calls. Each delivery is a River job,
// queued in the commit that owes it and retried until it is made or moot.
//
// Any process can queue. One that has the channels' secrets can also deliver,
// and several can at once. A job only ever sends a message: it starts no tool.
package notify

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/riverqueue/river"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

// A Channel is one named place to send notices.
type Channel struct {
	Name   string
	Sender channel.Sender
	// Listener, if any, runs once for all the channels that share it.
	Listener channel.Listener
	// Unready says why this process cannot send, such as a secret that is not set.
	Unready error
	// Secrets are kept out of errors.
	Secrets []string
}

// A route is a channel in use.
type route struct {
	Channel
	queue string
	// held is when a rate limit ends, in Unix milliseconds.
	held   atomic.Int64
	warned atomic.Bool
	// trying is when the try under way began, or 0; failed says how the last one ended.
	trying atomic.Int64
	failed atomic.Bool
	// wanted ends when this process gives the channel up.
	wanted context.Context
	giveUp context.CancelFunc
}

// A Notifier queues the notices that a gate's commits owe and, once started,
// delivers them.
type Notifier struct {
	gate      *gate.Gate
	store     *store.Store
	log       *slog.Logger
	publicURL string
	routes    []*route
	inserter  func() (*river.Client[*sql.Tx], error)
	queued    atomic.Bool
	// fallback is set by StartOnDemand.
	fallback atomic.Pointer[func(*call.Call)]
	// announced holds the ids that Announce got, until a channel fails them.
	announced sync.Map

	mu     sync.Mutex
	closed bool
	// The rest is set by Start.
	pool       *sql.DB
	links      *lru.Cache[string, link]
	worker     *river.Client[*sql.Tx]
	background context.Context
	deafen     context.CancelFunc
	listening  sync.WaitGroup
}

// Attach makes every later commit of the gate queue what it owes to the
// channels, of which there must be at least one. publicURL may be "".
func Attach(ctx context.Context, g *gate.Gate, publicURL string, channels []Channel) (*Notifier, error) {
	s := gate.StoreOf(g)
	if err := migrate(ctx, s); err != nil {
		return nil, fmt.Errorf("prepare the queue of notifications: %w", err)
	}
	n := &Notifier{gate: g.As(call.Actor{Role: call.Admin, Name: "sayso", Channel: "notify"}), store: s, log: gate.LoggerOf(g), publicURL: publicURL}
	for _, c := range channels {
		// A queue each, so that none waits for another. River takes only some names.
		r := &route{Channel: c, queue: "sayso_" + shortHash(c.Name)}
		r.wanted, r.giveUp = context.WithCancel(context.Background())
		n.routes = append(n.routes, r)
	}
	n.inserter = sync.OnceValues(func() (*river.Client[*sql.Tx], error) {
		return river.NewClient(driver(s, nil), &river.Config{Logger: slog.New(slog.DiscardHandler), MaxAttempts: maxAttempts})
	})
	s.SetHook(n.queue)
	return n, nil
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (n *Notifier) route(name string) *route {
	if i := slices.IndexFunc(n.routes, func(r *route) bool { return r.Name == name }); i >= 0 {
		return n.routes[i]
	}
	return nil
}

// StartOnDemand is for a process that makes calls with no server: it starts to
// deliver once it has queued something. fallback gets each announced call that
// still waits when one of its channels fails.
func (n *Notifier) StartOnDemand(fallback func(*call.Call)) { n.fallback.Store(&fallback) }

// Announce starts to deliver, and reports whether this process can send to one
// of the call's channels, and knows of none that is failing.
func (n *Notifier) Announce(c *call.Call) bool {
	n.announced.Store(c.ID, true)
	routes := n.routesOf(c)
	return n.tryStart() && slices.ContainsFunc(routes, func(r *route) bool { return r.Unready == nil }) &&
		!slices.ContainsFunc(routes, func(r *route) bool { return r.failed.Load() })
}

// fallBack does not wait for the turn of each call's own notice, which may be
// behind many others that will fail as slowly.
func (n *Notifier) fallBack(ctx context.Context, failed *route) {
	fallback := n.fallback.Load()
	if fallback == nil {
		return
	}
	for id := range n.announced.Range {
		c, err := n.gate.Get(context.WithoutCancel(ctx), id.(string))
		if err != nil || !slices.Contains(n.routesOf(c), failed) {
			continue
		}
		if n.announced.Delete(id); c.State == call.Pending {
			(*fallback)(c)
		}
	}
}
