package mcpproxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/internal/paths"
)

// A session is one client with its own links to the servers. On the sessionless
// revision over HTTP, it is all the clients of one agent.
type session struct {
	*proxy
	gate         sayso.Service
	conversation string
	// send gives the client a message that belongs to no request, if it can.
	send      func(*message) bool
	upstreams []*upstream
	receipts  *receipts

	// open ends when nothing more may be approved and run, and life when the links are to close.
	open, life context.Context
	shut       context.CancelFunc
	end        context.CancelCauseFunc
	work       sync.WaitGroup // requests, and the runs that outlive them
	busy       atomic.Int64   // counts the same
	links      sync.WaitGroup

	mu       sync.Mutex
	client   object              // its clientInfo
	requests map[string]*request // by the client's id
	asked    map[string]asked    // the servers' requests, by the id that the client sees
	lastID   int64
	// settled closes once the last message that must not be overtaken has been passed on.
	settled chan struct{}
	// left, if not nil, collects the calls that their callers left waiting.
	left map[string]bool
}

type asked struct {
	link *link
	id   value
}

func (p *proxy) newSession(gate sayso.Service, conversation string, send func(*message) bool) *session {
	s := &session{
		proxy: p, gate: gate, conversation: conversation, send: send, receipts: new(receipts),
		requests: map[string]*request{}, asked: map[string]asked{}, settled: make(chan struct{}),
	}
	close(s.settled)
	s.open, s.shut = context.WithCancel(context.Background())
	s.life, s.end = context.WithCancelCause(context.Background())
	for _, server := range p.Servers {
		s.upstreams = append(s.upstreams, &upstream{
			Server: server, session: s, folder: paths.Resolve("", server.Config.Cwd),
			turn: make(chan struct{}, 1), standing: map[string]*message{}, resources: map[string]bool{},
		})
	}
	return s
}

// close stops the waiting for people, gives other work some time, and ends the servers.
func (s *session) close(patience time.Duration) {
	s.mu.Lock()
	s.shut()
	for _, r := range s.requests {
		if r.Method == "subscriptions/listen" {
			r.cancel(errEnded)
		}
	}
	s.mu.Unlock()
	within(patience, &s.work)
	s.end(errEnded)
	for _, u := range s.upstreams {
		u.turn <- struct{}{} // so that no link is being made
		<-u.turn
	}
	s.links.Wait()
	within(5*time.Second, &s.work) // the gate may be out of reach
}

// spawn runs work that close waits for.
func (s *session) spawn(work func()) {
	s.busy.Add(1)
	s.work.Go(func() {
		defer s.busy.Add(-1)
		work()
	})
}

var (
	errEnded    = errors.New("the session ended")
	errAnswered = errors.New("the request was answered")
)

// A departure is a client's giving up on a request.
type departure struct{ reason string }

func (d departure) Error() string {
	if d.reason == "" {
		return "the client cancelled the request"
	}
	return "the client cancelled the request: " + d.reason
}

var timeOut = regexp.MustCompile(`(?i)time[d -]*out|deadline`)

// deliberate reports whether the client gave a reason other than a time-out, so that no retry is likely.
func (d departure) deliberate() bool { return d.reason != "" && !timeOut.MatchString(d.reason) }

// An origin says how a request came over HTTP.
type origin struct {
	// header is set for a sessionless request.
	header http.Header
	// readmit fails once the sender's token no longer works.
	readmit func() error
}

func (o origin) admitted() error {
	if o.readmit == nil {
		return nil
	}
	return o.readmit()
}

// A request is one request of the client.
type request struct {
	*message
	session *session
	key     string // in the session's requests
	meta    object
	origin
	// emit gives the client a message about the request, if it can.
	emit   func(*message) bool
	ctx    context.Context
	cancel context.CancelCauseFunc
	// ticks counts the proxy's own progress notifications.
	ticks atomic.Int64
	// parked is set if ctx must outlive the response; see [question].
	parked bool
}

// accept takes a client's message. It must be called in the client's order,
// and does not block. For a request, done gets the response, or nil if the
// client has given up.
func (s *session) accept(m *message, from origin, emit func(*message) bool, done func(*message)) *request {
	switch m.Method {
	case "":
		s.answered(m)
		return nil
	case "notifications/cancelled":
		s.cancelled(m.Params)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		if m.isRequest() {
			go done(failure(codeInternal, "the proxy is shutting down").answering(m.ID))
		}
		return nil
	}
	before, passed := s.settled, make(chan struct{})
	if !m.isRequest() || m.Method == "initialize" {
		s.settled = passed
	}
	if !m.isRequest() {
		s.spawn(func() {
			defer close(passed)
			<-before
			s.broadcast(m)
		})
		return nil
	}
	r := &request{message: m, session: s, meta: m.Params.child("_meta"), origin: from, emit: emit}
	r.ctx, r.cancel = context.WithCancelCause(s.life)
	key := string(m.ID)
	if from.header != nil { // the agent's clients all count from 1, and cancel by hanging up
		s.lastID++
		key = "http " + strconv.FormatInt(s.lastID, 10)
	}
	s.requests[key], r.key = r, key
	s.spawn(func() {
		defer close(passed)
		<-before
		response := s.route(r)
		s.mu.Lock()
		if s.requests[key] == r {
			delete(s.requests, key)
		}
		s.mu.Unlock()
		if d, gone := errors.AsType[departure](context.Cause(r.ctx)); gone {
			s.receipts.giveUp(s, key, d)
			done(nil)
		} else if response == nil {
			done(nil)
		} else {
			done(response.answering(m.ID))
		}
		if !r.parked {
			r.cancel(errAnswered)
		}
	})
	return r
}

func (s *session) cancelled(params object) {
	key, why := string(params["requestId"]), departure{fmt.Sprintf("%.200s", params.text("reason"))}
	s.mu.Lock()
	r := s.requests[key]
	s.mu.Unlock()
	if r != nil {
		r.cancel(why)
	}
	s.receipts.giveUp(s, key, why)
}

// broadcast passes a notification to the servers. Some would act on a request
// that lacks an id, so only what is named as a notification goes.
func (s *session) broadcast(m *message) {
	for _, u := range s.upstreams {
		if l := u.link.Load(); l != nil && strings.HasPrefix(m.Method, "notifications/") {
			l.tell(m)
		}
	}
}

// readdress gives a server's request, or its withdrawal, an id that no other
// server uses. It returns nil for a message that has lost its meaning.
func (s *session) readdress(l *link, m *message) *message {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.isRequest() {
		s.lastID++
		id := strconv.FormatInt(s.lastID, 10)
		s.asked[id] = asked{l, m.ID}
		return &message{ID: value(id), Method: m.Method, Params: m.Params}
	}
	if m.Method != "notifications/cancelled" {
		return m
	}
	for id, a := range s.asked {
		if a.link == l && string(a.id) == string(m.Params["requestId"]) {
			delete(s.asked, id)
			return &message{Method: m.Method, Params: m.Params.with("requestId", value(id))}
		}
	}
	return nil
}

// answered returns the client's response to the server that asked.
func (s *session) answered(m *message) {
	s.mu.Lock()
	a, ok := s.asked[string(m.ID)]
	delete(s.asked, string(m.ID))
	s.mu.Unlock()
	if ok {
		go a.link.tell(m.answering(a.id))
	}
}

func (s *session) forgetRequestsOf(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, a := range s.asked {
		if a.link == l {
			delete(s.asked, id)
		}
	}
}

// relay passes on a server's message about the request, under the client's own ids.
func (r *request) relay(m *message) bool {
	params := m.Params
	if meta := params.child("_meta"); meta[metaSubscription] != nil {
		params = params.with("_meta", meta.with(metaSubscription, r.ID).encode())
	}
	if m.Method == "notifications/progress" {
		if r.meta["progressToken"] == nil {
			return false
		}
		// Progress must increase, so the tool's goes on from that of the wait.
		params = params.with("progressToken", r.meta["progressToken"])
		for _, key := range []string{"progress", "total"} {
			if ticks := r.ticks.Load(); ticks > 0 && params[key].Kind() == '0' {
				params[key] = raw(as[float64](params[key]) + float64(ticks))
			}
		}
	}
	return r.ctx.Err() == nil && r.emit(&message{ID: m.ID, Method: m.Method, Params: params})
}
