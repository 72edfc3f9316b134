package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sayso/sayso/internal/mcpdial"
)

var (
	// errNotSent marks a failure before the server could have acted.
	errNotSent = errors.New("the request was not sent")
	// errStale is an errNotSent that a new link may not have.
	errStale = fmt.Errorf("%w: the connection had ended", errNotSent)
)

// A pipe carries messages to a server, and hands what comes back to [link.receive].
type pipe interface {
	// send passes a message on. w is set for a request.
	send(ctx context.Context, m *message, w *waiter) error
	close()
}

// A link is one connection to a server; for a command, one process.
type link struct {
	up   *upstream
	pipe pipe
	life context.Context
	die  context.CancelCauseFunc

	lastID  atomic.Int64
	changes atomic.Int64 // counts the reasons to list the tools again
	tools   atomic.Pointer[catalog]
	// discovered is set once the server has agreed to a sessionless revision.
	discovered atomic.Bool

	mu      sync.Mutex
	waiting map[string]*waiter
}

// A waiter is a request that the server has yet to answer.
type waiter struct {
	header http.Header
	// relay takes the server's other messages about the request, and reports
	// whether it could pass them on. It may be nil.
	relay    func(*message) bool
	response chan *message
}

func dial(up *upstream) (l *link, err error) {
	l = &link{up: up, waiting: map[string]*waiter{}}
	l.life, l.die = context.WithCancelCause(context.Background())
	// The SDK's connection is of no use here: it does not say which request a message belongs to.
	if c := up.Config; c.Command != "" {
		l.pipe, err = startProcess(l, mcpdial.Command(c.Command, c.Args, c.Env, c.Cwd, up.session.Stderr))
	} else {
		l.pipe = &remote{link: l, url: cmp.Or(c.URL, c.HTTPURL), client: mcpdial.Client(c.Headers)}
	}
	return l, err
}

// call sends a request under an id of the link's own, which is also its progress
// token, and returns the response. If ctx ends first, the server is told.
func (l *link) call(ctx context.Context, method string, params object, w waiter) (*message, error) {
	id := value(strconv.FormatInt(l.lastID.Add(1), 10))
	meta := params.child("_meta")
	if meta["progressToken"] != nil {
		params = params.with("_meta", meta.with("progressToken", id).encode())
	}
	w.response = make(chan *message, 1)
	l.mu.Lock()
	l.waiting[string(id)] = &w
	l.mu.Unlock()
	defer l.forget(id)

	err := l.pipe.send(ctx, &message{ID: id, Method: method, Params: params}, &w)
	if err == nil {
		select {
		case response := <-w.response:
			return response, nil
		case <-l.life.Done():
			err = context.Cause(l.life)
		case <-ctx.Done():
		}
	}
	if len(w.response) > 0 {
		return <-w.response, nil
	}
	if ctx.Err() == nil || errors.Is(err, errNotSent) {
		return nil, err
	}
	// Without a session, hanging up is how a request over HTTP is cancelled.
	if _, overHTTP := l.pipe.(*remote); !overHTTP || meta.text(metaVersion) < sessionless {
		l.tell(&message{Method: "notifications/cancelled", Params: object{"requestId": id, "reason": raw(context.Cause(ctx).Error())}})
	}
	return nil, context.Cause(ctx)
}

// tell sends a notification or a response. Nobody waits to hear that it failed.
func (l *link) tell(m *message) {
	ctx, cancel := context.WithTimeout(l.life, 10*time.Second)
	defer cancel()
	_ = l.pipe.send(ctx, m, nil)
}

func (l *link) forget(id value) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.waiting[string(id)]
	delete(l.waiting, string(id))
	return w
}

// receive takes a message from the server. w is the request on whose stream it came, if any.
func (l *link) receive(m *message, w *waiter) {
	if m.Method == "" {
		if w = l.forget(m.ID); w != nil {
			w.response <- m
		}
		return
	}
	if m.Method == "notifications/tools/list_changed" {
		l.changes.Add(1)
	}
	s := l.up.session
	if m = s.readdress(l, m); m == nil {
		return
	}
	w, exclusive := l.concerned(m, w)
	if w != nil && w.relay != nil && w.relay(m) || exclusive {
		return
	}
	if !s.send(m) && m.isRequest() {
		s.answered(failure(codeInternal, "the client cannot be reached").answering(m.ID))
	}
}

// concerned finds the request that a message is about. exclusive means that
// the message is of no use without it.
func (l *link) concerned(m *message, w *waiter) (_ *waiter, exclusive bool) {
	id := m.Params.child("_meta")[metaSubscription]
	if m.Method == "notifications/progress" {
		id = m.Params["progressToken"]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if id != nil {
		return l.waiting[string(id)], true
	}
	// A process does not say, but with one request open there is little doubt.
	if w == nil && len(l.waiting) == 1 && (m.isRequest() || m.Method == "notifications/message") {
		for _, only := range l.waiting {
			w = only
		}
	}
	return w, false
}
