package mcpproxy

import (
	"context"
	"slices"
	"strings"
	"sync"
)

var ownInfo = value(`{"name":"sayso","version":"1"}`)

// mergeGreetings makes one server's answer out of several.
func mergeGreetings(results []object, discovering bool) object {
	var merged object
	var capabilities value
	var instructions []string
	version, versions := results[0].text("protocolVersion"), as[[]string](results[0]["supportedVersions"])
	for _, result := range results {
		merged, capabilities = mergeFreshness(merged, result), union(capabilities, result["capabilities"])
		version = min(version, result.text("protocolVersion"))
		supported := as[[]string](result["supportedVersions"])
		versions = slices.DeleteFunc(versions, func(v string) bool { return !slices.Contains(supported, v) })
		if text := result.text("instructions"); text != "" {
			instructions = append(instructions, text)
		}
	}
	merged = merged.with("capabilities", capabilities)
	if len(instructions) > 0 {
		merged["instructions"] = raw(strings.Join(instructions, "\n\n"))
	}
	if discovering {
		return merged.with("supportedVersions", raw(versions)).with("_meta", object{metaServer: ownInfo}.encode())
	}
	return merged.with("protocolVersion", raw(version)).with("serverInfo", ownInfo)
}

// mergeFreshness returns the first result, to be cached no longer or wider than the next allows.
func mergeFreshness(first, next object) object {
	if first == nil {
		return next
	}
	if as[float64](next["ttlMs"]) < as[float64](first["ttlMs"]) {
		first = first.with("ttlMs", raw(as[float64](next["ttlMs"])))
	}
	if next.text("cacheScope") == "private" {
		first = first.with("cacheScope", next["cacheScope"])
	}
	return first
}

// union offers whatever either value offers.
func union(a, b value) value {
	switch {
	case a.Kind() == '{' && b.Kind() == '{':
		merged := as[object](a)
		for key, v := range as[object](b) {
			merged[key] = union(merged[key], v)
		}
		return merged.encode()
	case a.Kind() == '[' && b.Kind() == '[':
		items := as[[]value](a)
		for _, item := range as[[]value](b) {
			if !slices.ContainsFunc(items, func(have value) bool { return string(have) == string(item) }) {
				items = append(items, item)
			}
		}
		return raw(items)
	case a == nil || b.Kind() == 't':
		return b
	}
	return a
}

// A subscription joins the streams of several servers. The client must first
// get one acknowledgement for them all.
type subscription struct {
	*request
	mu      sync.Mutex
	silent  map[*upstream]bool // those that have neither acknowledged nor answered
	granted object
	early   []*message
}

// listen answers subscriptions/listen. It ends as soon as one server's stream
// breaks, since the client must then know to subscribe again.
func (s *session) listen(r *request) *message {
	sub := &subscription{request: r, silent: map[*upstream]bool{}}
	for _, u := range s.upstreams {
		sub.silent[u] = true
	}
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	responses := each(s.upstreams, func(u *upstream) *message {
		params, wanted := r.Params, r.Params.child("notifications")
		if uris := as[[]string](wanted["resourceSubscriptions"]); len(uris) > 0 {
			uris = slices.DeleteFunc(uris, func(uri string) bool { return !slices.Contains(s.holders(uri), u) })
			params = params.with("notifications", wanted.with("resourceSubscriptions", raw(uris)).encode())
		}
		response := u.ask(ctx, r.Method, params, func(m *message) bool { return sub.take(u, m) })
		if wasSilent := !sub.take(u, nil); response.Error != nil && !wasSilent {
			cancel()
		}
		return response
	})
	i := slices.IndexFunc(responses, func(m *message) bool { return (m.Error != nil) == (ctx.Err() != nil) })
	response := responses[max(i, 0)]
	result := as[object](response.Result)
	if meta := result.child("_meta"); meta[metaSubscription] != nil {
		return success(result.with("_meta", meta.with(metaSubscription, r.ID).encode()))
	}
	return response
}

// take handles a server's message. For nil, which is the end of its stream,
// it reports whether the server had acknowledged.
func (sub *subscription) take(u *upstream, m *message) bool {
	const acknowledged = "notifications/subscriptions/acknowledged"
	sub.mu.Lock()
	defer sub.mu.Unlock()
	switch {
	case m == nil && !sub.silent[u]:
		return true
	case len(sub.silent) == 0:
		return sub.relay(m)
	case m == nil:
		delete(sub.silent, u)
	case m.Method != acknowledged:
		sub.early = append(sub.early, m)
	default:
		delete(sub.silent, u)
		sub.granted = m.Params.with("notifications", union(sub.granted["notifications"], m.Params["notifications"]))
	}
	if len(sub.silent) == 0 && sub.granted != nil {
		sub.relay(&message{Method: acknowledged, Params: sub.granted})
		for _, m := range sub.early {
			sub.relay(m)
		}
	}
	return m != nil
}
