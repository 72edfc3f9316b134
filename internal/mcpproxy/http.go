package mcpproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"hash/maphash"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/internal/wire"
)

const (
	// maxSessions bounds an agent's sessions, each of which has its own server processes.
	maxSessions = 32
	idleLife    = 30 * time.Minute
	// shutdownGrace is how long running tools get to finish when the handler ends.
	shutdownGrace = 20 * time.Second
	// overtake is how long a retry waits for a cancellation that it may have overtaken.
	overtake = 250 * time.Millisecond
)

// A Handler offers the proxy over streamable HTTP. All calls of one agent are
// one conversation, so a retry joins whatever session it comes in, or none.
type Handler struct {
	*proxy
	seed    maphash.Seed
	calls   sync.Map // a twin to the latest *request like it
	closing sync.WaitGroup

	mu       sync.Mutex
	sessions map[sessionKey]*httpSession
	receipts map[string]*receipts // by agent
	closed   bool
}

// A sessionKey has no id for an agent's sessionless requests.
type sessionKey struct{ agent, id string }

// A twin stands for equal calls.
type twin struct {
	agent, tool string
	args        uint64
}

type httpSession struct {
	*session
	key  sessionKey
	used time.Time // guarded by Handler.mu

	streamsMu sync.Mutex
	streams   []*reply // the open ones; those of GET come first
}

// NewHandler returns a handler. It starts no server until a client comes.
func NewHandler(opts Options) *Handler {
	return &Handler{proxy: newProxy(opts), seed: maphash.MakeSeed(), sessions: map[sessionKey]*httpSession{}, receipts: map[string]*receipts{}}
}

// Run closes idle sessions, and all of them when ctx ends.
func (h *Handler) Run(ctx context.Context) error {
	for closed := false; !closed; {
		select {
		case <-ctx.Done():
			closed = true
		case <-time.After(time.Minute):
		}
		h.mu.Lock()
		h.closed = closed
		for _, s := range h.sessions {
			if closed || s.idle() && time.Since(s.used) > idleLife {
				h.drop(s, shutdownGrace)
			}
		}
		h.mu.Unlock()
	}
	h.closing.Wait()
	return nil
}

// drop needs h.mu.
func (h *Handler) drop(s *httpSession, patience time.Duration) {
	if h.sessions[s.key] == s {
		delete(h.sessions, s.key)
		h.closing.Go(func() { s.close(patience) })
	}
}

func (h *Handler) end(s *httpSession) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(s, h.Grace)
}

// find returns a session, or nil. To create one it may close the agent's stalest.
func (h *Handler) find(key sessionKey, gate *sayso.Gate, create bool) *httpSession {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.sessions[key]
	if s == nil && create && !h.closed {
		count, stalest := 0, (*httpSession)(nil)
		for _, other := range h.sessions {
			if other.key.agent != key.agent {
				continue
			}
			if count++; other.idle() && (stalest == nil || other.used.Before(stalest.used)) {
				stalest = other
			}
		}
		if count >= maxSessions && stalest == nil {
			return nil
		} else if count >= maxSessions {
			h.drop(stalest, 0)
		}
		s = &httpSession{key: key}
		s.session = h.newSession(gate, wire.MCPConversation, s.sendAny)
		s.receipts = cmp.Or(h.receipts[key.agent], s.receipts)
		h.sessions[key], h.receipts[key.agent] = s, s.receipts
	}
	if s != nil {
		s.used = time.Now()
	}
	return s
}

// Answer answers one request of the agent that gate acts for. If readmit
// fails while the request waits, nothing more is run for it or sent to it.
func (h *Handler) Answer(w http.ResponseWriter, r *http.Request, body []byte, gate *sayso.Gate, readmit func() error) {
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	r = r.WithContext(ctx)
	out := &reply{w: w, readmit: readmit, hangUp: hangUp}
	defer out.finish()
	key := sessionKey{gate.Actor().Name, r.Header.Get(headerSession)}
	switch {
	case !localOrigin(r.Header.Get("Origin")):
		out.refuse(http.StatusForbidden, nil, "requests from web pages are refused")
	case r.Method == http.MethodPost:
		h.post(out, r, body, key, gate)
	case key.id == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		w.Header().Set("Allow", http.MethodPost)
		out.refuse(http.StatusMethodNotAllowed, nil, "without a session, only POST is served")
	default:
		switch s := h.find(key, gate, false); {
		case s == nil:
			out.refuse(http.StatusNotFound, nil, "there is no such session")
		case r.Method == http.MethodDelete:
			h.end(s)
			w.WriteHeader(http.StatusNoContent)
		default:
			defer s.offer(out, true)()
			out.keepAlive()
			defer context.AfterFunc(s.open, hangUp)()
			out.await(ctx, nil)
		}
	}
}

func localOrigin(origin string) bool {
	u, err := url.Parse(origin)
	return origin == "" || err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func (h *Handler) post(out *reply, r *http.Request, body []byte, key sessionKey, gate *sayso.Gate) {
	m, refusal := fromClient(body)
	if refusal != nil {
		out.whole(http.StatusBadRequest, refusal)
		return
	}
	version, stated := r.Header.Get(headerVersion), m.Params.child("_meta").text(metaVersion)
	var header http.Header
	greeting := m.Method == "initialize" && m.ID != nil
	if out.sessionless = version >= sessionless || stated != "" && key.id == ""; out.sessionless {
		key.id, header, greeting = "", r.Header, false
		if !m.isRequest() {
			out.w.WriteHeader(http.StatusAccepted) // it could be about any client's request
			return
		}
		if refusal := checkSessionless(m, header, stated); refusal != nil {
			out.respond(refusal.answering(m.ID))
			return
		}
	} else if greeting {
		key.id = rand.Text()
	} else if key.id == "" {
		out.refuse(http.StatusBadRequest, m.ID, "the "+headerSession+" header is missing; initialize first")
		return
	}
	s := h.find(key, gate, greeting || out.sessionless)
	switch {
	case s == nil && (greeting || out.sessionless):
		out.refuse(http.StatusServiceUnavailable, m.ID, "this agent has its limit of 32 sessions in use, or the server is shutting down")
		return
	case s == nil:
		out.refuse(http.StatusNotFound, m.ID, "there is no such session")
		return
	case !m.isRequest():
		s.accept(m, origin{}, nil, nil)
		out.w.WriteHeader(http.StatusAccepted)
		return
	case greeting:
		out.w.Header().Set(headerSession, key.id)
	}
	if response := h.exchange(r.Context(), s, m, header, out); greeting && (response == nil || response.Error != nil) {
		h.end(s)
	}
}

// checkSessionless checks what the transport must, and leaves the rest to the servers.
func checkSessionless(m *message, header http.Header, stated string) (refusal *message) {
	want := routingHeaders(m)
	want.Set(headerVersion, stated)
	switch err := checkHeaders(header, want); {
	case stated == "":
		return failure(codeInvalidParams, "_meta lacks %s", metaVersion)
	case err != nil:
		return failure(codeHeaderMismatch, "%v", err)
	case m.Method == "initialize": // it would disturb the link that the agent's clients share
		return failure(codeNoMethod, "this revision has no initialize")
	}
	return nil
}

// exchange answers a request. No stream can be resumed, so a client that hangs up has gone.
func (h *Handler) exchange(ctx context.Context, s *httpSession, m *message, header http.Header, out *reply) *message {
	like := twin{s.key.agent, m.Params.text("name"), maphash.Bytes(h.seed, m.Params["arguments"])}
	if earlier, ok := h.calls.Load(like); ok && m.Method == "tools/call" {
		select {
		case <-earlier.(*request).ctx.Done():
		case <-time.After(overtake):
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	defer s.offer(out, false)()
	done := make(chan *message, 1)
	unwatch := func() bool { return false }
	r := s.accept(m, origin{header, out.readmit}, out.event, func(response *message) { done <- response })
	if r != nil {
		unwatch = context.AfterFunc(ctx, func() { r.cancel(departure{}) })
		if m.Method == "tools/call" {
			h.calls.Store(like, r)
			defer h.calls.CompareAndDelete(like, r)
		}
	}
	response := out.await(context.Background(), done)
	gone := !unwatch() // to hang up after the response is not to give up
	if response == nil {
		out.keepAlive() // an empty stream, since a cancelled request has no response
	} else if sent := out.respond(response); r != nil && (gone || !sent) {
		s.receipts.giveUp(s.session, r.key, departure{})
	}
	return response
}

// offer lets a stream carry the messages that belong to no request, until withdraw.
func (s *httpSession) offer(out *reply, first bool) (withdraw func()) {
	s.streamsMu.Lock()
	defer s.streamsMu.Unlock()
	if first {
		s.streams = slices.Insert(s.streams, 0, out)
	} else if s.key.id != "" {
		s.streams = append(s.streams, out)
	}
	return func() {
		s.streamsMu.Lock()
		defer s.streamsMu.Unlock()
		s.streams = slices.DeleteFunc(s.streams, func(other *reply) bool { return other == out })
	}
}

func (s *httpSession) sendAny(m *message) bool {
	s.streamsMu.Lock()
	streams := slices.Clone(s.streams)
	s.streamsMu.Unlock()
	return slices.ContainsFunc(streams, func(out *reply) bool { return out.event(m) })
}

func (s *httpSession) idle() bool {
	s.streamsMu.Lock()
	defer s.streamsMu.Unlock()
	return len(s.streams) == 0 && s.busy.Load() == 0
}
