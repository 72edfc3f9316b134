package mcpproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
)

const (
	// setupTimeout bounds the proxy's own requests, and those that other servers wait behind.
	setupTimeout = 45 * time.Second
	// silentFor is how long a server that let a greeting time out is left out.
	silentFor = 5 * time.Minute
	maxPages  = 1000
)

// An upstream is one server as one session sees it. If the server goes away,
// the next request starts or reaches it again.
type upstream struct {
	Server
	session *session
	folder  string        // its working folder, resolved
	turn    chan struct{} // a lock on making links, which a context can give up on
	link    atomic.Pointer[link]
	silent  atomic.Pointer[time.Time] // when a greeting last timed out

	mu sync.Mutex
	// greeting is the client's initialize, and standing its log level and
	// subscriptions. A new link is sent them again.
	greeting object
	standing map[string]*message
	// resources holds the URIs, and the fixed beginnings of templates, that it has listed.
	resources map[string]bool
}

// connect returns a live link. fresh is for an initialize, which is not to be preceded by another.
func (u *upstream) connect(ctx context.Context, fresh bool) (*link, error) {
	// Or else it would hold up each list that the other servers are part of.
	if since := u.silent.Load(); since != nil && time.Since(*since) < silentFor {
		return nil, fmt.Errorf("%w: it did not answer when it was started", errNotSent)
	}
	select {
	case u.turn <- struct{}{}:
		defer func() { <-u.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", errNotSent, context.Cause(ctx))
	}
	if l := u.link.Load(); l != nil {
		if fresh && l.discovered.Load() {
			l.die(errors.New("the client changed to another revision"))
		}
		if l.life.Err() == nil {
			return l, nil
		}
	}
	s := u.session
	if s.life.Err() != nil {
		return nil, fmt.Errorf("%w: the proxy is shutting down", errNotSent)
	}
	l, err := dial(u)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotSent, err)
	}
	s.links.Go(func() {
		select {
		case <-l.life.Done():
		case <-s.life.Done():
		}
		l.pipe.close()
		s.forgetRequestsOf(l)
	})
	if !fresh {
		if err := u.restore(ctx, l); err != nil {
			l.die(err)
			return nil, fmt.Errorf("%w: %w", errNotSent, err)
		}
	}
	u.link.Store(l)
	return l, nil
}

func (u *upstream) restore(ctx context.Context, l *link) error {
	u.mu.Lock()
	greeting, standing := u.greeting, slices.Collect(maps.Values(u.standing))
	u.mu.Unlock()
	if greeting == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	response, err := l.call(ctx, "initialize", greeting, waiter{})
	if err != nil {
		return err
	}
	if response.Error != nil {
		return errors.New(response.complaint())
	}
	l.tell(&message{Method: "notifications/initialized"})
	for _, m := range standing {
		if _, err := l.call(ctx, m.Method, m.Params, waiter{}); err != nil {
			return err
		}
	}
	return nil
}

// call sends a request. It tries a new link only if the old one never took it.
func (u *upstream) call(ctx context.Context, method string, params object, w waiter) (response *message, err error) {
	for range 2 {
		var l *link
		if l, err = u.connect(ctx, method == "initialize"); err != nil {
			break
		}
		if response, err = l.call(ctx, method, params, w); err == nil && response.Error == nil {
			u.note(l, method, params)
		}
		if !errors.Is(err, errStale) {
			break
		}
	}
	return response, err
}

// note remembers what a successful request has changed.
func (u *upstream) note(l *link, method string, params object) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch method {
	case "initialize":
		u.greeting = params
	case "server/discover":
		l.discovered.Store(true)
	case "logging/setLevel", "resources/subscribe":
		u.standing[params.text("uri")] = &message{Method: method, Params: params}
	case "resources/unsubscribe":
		delete(u.standing, params.text("uri"))
	}
}

// ask is call with a failure worded as a response.
func (u *upstream) ask(ctx context.Context, method string, params object, relay func(*message) bool) *message {
	response, err := u.call(ctx, method, params, waiter{relay: relay})
	if err != nil {
		return failure(codeInternal, "%s", u.explain(err))
	}
	return response
}

// explain words a failure for a model, so secrets are masked.
func (u *upstream) explain(err error) string {
	text, _ := display.Mask(fmt.Sprintf("MCP server %s: %v", u.Name, err))
	return text
}

// listAll follows a list to its end. It returns the first page's result with
// the items of all pages, or the error response.
func (u *upstream) listAll(ctx context.Context, method string, params object) (first object, items []value, refusal *message) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	for range maxPages {
		response := u.ask(ctx, method, params, nil)
		if response.Error != nil {
			return nil, nil, response
		}
		page := as[object](response.Result)
		if first == nil {
			first = page
		}
		if items = append(items, page.list(lists[method])...); page.text("nextCursor") == "" {
			return first, items, nil
		}
		params = params.with("cursor", page["nextCursor"])
	}
	return nil, nil, failure(codeInternal, "the list of MCP server %s goes on past the limit of %d pages", u.Name, maxPages)
}

// A catalog is a server's tools, as they were when its link had counted so many changes.
type catalog struct {
	changes int64
	tools   map[string]*call.Definition
}

// definition returns a tool's definition, or nil if there is no such tool. It
// answers from memory unless relist is set or the tools may have changed.
func (u *upstream) definition(ctx context.Context, name string, meta object, relist bool) (_ *call.Definition, refusal *message) {
	if l := u.link.Load(); l != nil && l.life.Err() == nil && !relist {
		if c := l.tools.Load(); c != nil && c.changes == l.changes.Load() && c.tools[name] != nil {
			return c.tools[name], nil
		}
	}
	l, err := u.connect(ctx, false)
	if err != nil {
		return nil, failure(codeInternal, "%s", u.explain(err))
	}
	c := &catalog{changes: l.changes.Load(), tools: map[string]*call.Definition{}}
	_, items, refusal := u.listAll(ctx, "tools/list", object{}.with("_meta", meta.with("progressToken", nil).encodeAny()))
	if refusal != nil {
		return nil, refusal
	}
	for _, item := range items {
		t := as[object](item)
		d := &call.Definition{Description: t.text("description"), Schema: []byte(`{"type":"object"}`)}
		if t["inputSchema"].Kind() == '{' {
			d.Schema = []byte(t["inputSchema"])
		}
		if t["annotations"].Kind() == '{' {
			d.Annotations = []byte(t["annotations"])
		}
		c.tools[t.text("name")] = d
	}
	l.tools.Store(c)
	return c.tools[name], nil
}

// doubt has the next call list the tools again.
func (u *upstream) doubt() {
	if l := u.link.Load(); l != nil {
		l.changes.Add(1)
	}
}
