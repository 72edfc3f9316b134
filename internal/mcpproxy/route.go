package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
)

// lists maps each method that lists something to the member that holds the items.
var lists = map[string]string{
	"tools/list": "tools", "prompts/list": "prompts", "resources/list": "resources", "resources/templates/list": "resourceTemplates",
}

// route answers a request, from the servers that it concerns.
func (s *session) route(r *request) *message {
	switch r.Method {
	case "tools/call":
		return s.callTool(r)
	case "initialize", "server/discover":
		return s.greet(r)
	case "subscriptions/listen":
		return s.listen(r)
	case "ping", "logging/setLevel":
		responses := each(s.upstreams, func(u *upstream) *message {
			ctx, cancel := context.WithTimeout(r.ctx, setupTimeout)
			defer cancel()
			return u.ask(ctx, r.Method, r.Params, r.relay)
		})
		return responses[max(0, slices.IndexFunc(responses, func(m *message) bool { return m.Error == nil }))]
	case "prompts/get":
		if u, name := s.owner(r.Params.text("name")); u != nil {
			return u.ask(r.ctx, r.Method, r.Params.with("name", raw(name)), r.relay)
		}
		return failure(codeInvalidParams, "unknown prompt %.200q", r.Params.text("name"))
	}
	if lists[r.Method] != "" {
		return s.list(r)
	}
	ref := r.Params.child("ref")
	if u, name := s.owner(ref.text("name")); u != nil && ref.text("type") == "ref/prompt" {
		return u.ask(r.ctx, r.Method, r.Params.with("ref", ref.with("name", raw(name)).encode()), r.relay)
	}
	var response *message
	for _, u := range s.holders(cmp.Or(r.Params.text("uri"), ref.text("uri"))) {
		next := u.ask(r.ctx, r.Method, r.Params, r.relay)
		if next.Error == nil {
			return next
		}
		if response == nil || response.code() == codeNoMethod {
			response = next
		}
	}
	return response
}

// owner returns the server of a tool or prompt, and the name that it has there.
func (s *session) owner(name string) (owner *upstream, own string) {
	for _, u := range s.upstreams {
		if rest, ok := strings.CutPrefix(name, u.Prefix); ok && (owner == nil || len(u.Prefix) > len(owner.Prefix)) {
			owner, own = u, rest
		}
	}
	return owner, own
}

// holders returns the servers that have listed a resource or else a template
// for it; failing that, all of them.
func (s *session) holders(uri string) []*upstream {
	var exact, likely []*upstream
	for _, u := range s.upstreams {
		u.mu.Lock()
		for known, isTemplate := range u.resources {
			if known == uri && !isTemplate {
				exact = append(exact, u)
			} else if isTemplate && strings.HasPrefix(uri, known) && !slices.Contains(likely, u) {
				likely = append(likely, u)
			}
		}
		u.mu.Unlock()
	}
	for _, found := range [][]*upstream{exact, likely} {
		if uri != "" && len(found) > 0 {
			return found
		}
	}
	return s.upstreams
}

// each asks all the servers at once.
func each(upstreams []*upstream, ask func(*upstream) *message) []*message {
	responses := make([]*message, len(upstreams))
	var group sync.WaitGroup
	for i, u := range upstreams {
		group.Go(func() { responses[i] = ask(u) })
	}
	group.Wait()
	return responses
}

// results returns the results among the responses, and logs why others are left out.
func (s *session) results(r *request, responses []*message) (results []object) {
	for i, m := range responses {
		if m.Error == nil {
			results = append(results, as[object](m.Result))
		} else if m.code() != codeNoMethod && r.ctx.Err() == nil {
			s.Logger.Warn("an MCP server gave no result", "server", s.upstreams[i].Name, "method", r.Method, "error", m.complaint())
		}
	}
	return results
}

// greet answers initialize or server/discover.
func (s *session) greet(r *request) *message {
	discovering, several := r.Method == "server/discover", len(s.upstreams) > 1
	if !discovering {
		s.mu.Lock()
		s.client = r.Params.child("clientInfo")
		s.mu.Unlock()
	}
	var older sync.Map
	responses := each(s.upstreams, func(u *upstream) *message {
		ctx, cancel := r.ctx, context.CancelFunc(func() {})
		if several {
			ctx, cancel = context.WithTimeout(ctx, s.greetTimeout)
		}
		defer cancel()
		response, err := u.call(ctx, r.Method, r.Params, waiter{relay: r.relay})
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			u.silent.Store(new(time.Now()))
		}
		if err != nil {
			response = failure(codeInternal, "%s", u.explain(err))
		}
		switch {
		case discovering && response.Error != nil && !errors.Is(err, errNotSent):
			older.Store(u, response)
		case !discovering && err != nil && several: // it may come up later
			u.note(nil, r.Method, r.Params)
			if l := u.link.Load(); l != nil {
				l.die(err)
			}
		}
		return response
	})
	// One server without the sessionless revision makes the client fall back to initialize.
	for _, u := range s.upstreams {
		if response, ok := older.Load(u); ok {
			return response.(*message)
		}
	}
	results := s.results(r, responses)
	if len(results) == 0 {
		return responses[0]
	}
	result := results[0]
	if several {
		result = mergeGreetings(results, discovering)
	}
	if capabilities := result.child("capabilities"); capabilities != nil {
		result = result.with("capabilities", withoutTasks(capabilities).encode())
	}
	return success(result)
}

// withoutTasks removes the means to leave a tool running past its response,
// where the gate would not learn how it ended.
func withoutTasks(capabilities object) object {
	capabilities = capabilities.with("tasks", nil)
	if extensions := capabilities.child("extensions"); extensions != nil {
		capabilities["extensions"] = extensions.with("io.modelcontextprotocol/tasks", nil).encode()
	}
	return capabilities
}

// list answers with one server's page, or with all pages of several servers.
func (s *session) list(r *request) *message {
	key := lists[r.Method]
	responses := each(s.upstreams, func(u *upstream) *message {
		if key == "tools" {
			u.doubt() // the client is about to know better than the catalog
		}
		if len(s.upstreams) == 1 {
			return u.ask(r.ctx, r.Method, r.Params, r.relay)
		}
		first, items, refusal := u.listAll(r.ctx, r.Method, r.Params)
		if refusal != nil {
			return refusal
		}
		return success(first.with(key, raw(items)).with("nextCursor", nil))
	})
	var merged object
	items := []value{}
	if key == "tools" && r.Params.text("cursor") == "" {
		items = append(items, resumeTool)
	}
	own := len(items)
	for i, m := range responses {
		if m.Error == nil {
			result := as[object](m.Result)
			items = append(items, s.upstreams[i].present(key, result.list(key))...)
			merged = mergeFreshness(merged, result)
		}
	}
	if len(s.results(r, responses)) == 0 {
		return responses[0]
	}
	return success(merged.with(key, raw(slices.Concat(items[own:], items[:own]))))
}

// present returns a server's items as the client is to see them, and notes its resources.
func (u *upstream) present(key string, items []value) (shown []value) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, text := range items {
		switch item := as[object](text); {
		case key == "resources" && len(u.session.upstreams) > 1:
			u.resources[item.text("uri")] = false
		case key == "resourceTemplates" && len(u.session.upstreams) > 1:
			start, _, _ := strings.Cut(item.text("uriTemplate"), "{")
			u.resources[start] = true
		case key == "tools" && u.Prefix+item.text("name") == resumeName:
			continue
		case (key == "tools" || key == "prompts") && u.Prefix != "":
			text = item.with("name", raw(u.Prefix+item.text("name"))).encode()
		}
		shown = append(shown, text)
	}
	return shown
}
