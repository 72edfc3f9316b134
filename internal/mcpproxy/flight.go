package mcpproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/tool"
)

const (
	// shortGrace follows a cancellation that gave a reason other than a time-out.
	shortGrace = time.Second
	// errorKey holds a server's JSON-RPC error in a call's output.
	errorKey = "jsonrpc_error"
)

// A flight is a call that this process has started. It outlives the request
// that started it, because a cancellation may be a time-out with a retry to follow.
type flight struct {
	session   *session
	id        string
	cancel    context.CancelCauseFunc
	questions chan *question

	mu     sync.Mutex
	caller *request // the latest; nil once the flight is over
}

// attach makes a request the one that hears from the tool. If its client gives
// up and no other comes within the grace period, the tool is cancelled.
func (f *flight) attach(r *request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.caller = r
	context.AfterFunc(r.ctx, func() {
		if d, ok := errors.AsType[departure](context.Cause(r.ctx)); ok {
			grace := f.session.Grace
			if d.deliberate() {
				grace = min(grace, shortGrace)
			}
			time.AfterFunc(grace, func() { f.abandon(r, d) })
		}
	})
}

func (f *flight) current() *request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.caller
}

func (f *flight) abandon(r *request, why departure) {
	if f.current() != r {
		return
	}
	// The retry may have gone to another node, and then the call has another caller.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	gate, probe := f.session.gate, rand.Text()
	_, err := gate.Attend(ctx, f.id, call.Attendance{Caller: probe, Presence: call.Waiting})
	if errors.Is(err, call.ErrConflict) {
		time.AfterFunc(max(f.session.Grace, shortGrace), func() { f.abandon(r, why) })
		return
	}
	_, _ = gate.Attend(ctx, f.id, call.Attendance{Caller: probe, Presence: call.Gone}) // or else it lapses
	f.cancel(why)
}

func (f *flight) relay(m *message) bool {
	r := f.current()
	// Only the client of the link's own session could answer a request.
	return r != nil && (r.session == f.session || !m.isRequest()) && r.relay(m)
}

// run sends the approved call to the server, in as many rounds as that asks for.
func (a *attempt) run(ctx context.Context, c *call.Call) (json.RawMessage, error) {
	s := a.session
	s.track(c.ID, false)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	f := &flight{session: s, id: c.ID, cancel: cancel, questions: make(chan *question)}
	a.join(f)
	s.flights.Store(c.ID, f)
	defer func() {
		s.flights.Delete(c.ID)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.caller = nil
	}()

	params := object{"name": raw(a.name), "arguments": value(c.Args)}
	for r := a.request; ; {
		meta := r.meta
		if capabilities := meta.child(metaCapabilities); capabilities != nil {
			meta = meta.with(metaCapabilities, withoutTasks(capabilities).encode())
		}
		params["_meta"], params["inputResponses"] = meta.encode(), r.Params["inputResponses"]
		response, err := a.up.call(ctx, "tools/call", params, waiter{header: headersFor(a.def, c.Args), relay: f.relay})
		if errors.Is(err, errNotSent) {
			return nil, errors.New(a.up.explain(err))
		}
		if err == nil && lostSight(response) {
			err = errors.New(response.complaint())
		}
		if err != nil {
			return nil, unknown(a.up.explain(err))
		}
		if response.Error != nil {
			a.response = response
			a.up.doubt() // a common cause is a list that has gone stale
			return json.RawMessage(object{errorKey: response.Error}.encode()), errors.New(response.complaint())
		}
		result := as[object](response.Result)
		switch kind := result.text("resultType"); {
		case kind == "input_required":
			if r, err = f.ask(ctx, result); err != nil {
				return nil, err
			}
			params["requestState"] = result["requestState"]
			continue
		case result == nil || kind != "" && kind != "complete":
			return nil, unknown(fmt.Sprintf("MCP server %s did not answer with a tool's result", a.up.Name))
		case as[bool](result["isError"]):
			err = errors.New("the tool reported an error")
		}
		a.response = response
		return json.RawMessage(response.Result), err
	}
}

// An unknown says why there is no telling whether a tool had its effect.
type unknown string

func (u unknown) Error() string { return string(u) }
func (unknown) Unwrap() error   { return tool.ErrUnknown }

// lostSight reports whether the server is a relay that gave up on the real one,
// by the codes of the TypeScript SDK.
func lostSight(response *message) bool {
	code := response.code()
	return code == -32001 || code == -32000 && strings.Contains(response.complaint(), "Connection closed")
}

// stored returns the server's response as a finished call keeps it, or nil.
func stored(c *call.Call) *message {
	switch output := as[object](value(c.Output)); {
	case output == nil:
		return nil
	case c.State == call.Failed && len(output) == 1 && output[errorKey] != nil:
		return &message{Error: output[errorKey]}
	}
	return &message{Result: value(c.Output)}
}

// A question is a server's input_required. The call stays running meanwhile.
// The client gets a requestState of the proxy's making, which leads back here,
// and the server's own never leaves the proxy.
type question struct {
	id, state string
	result    object
	answer    chan *request
	// over ends when the question has its answer, or will get none.
	over context.Context

	// These are of the request that got the question.
	digest  string
	release context.CancelCauseFunc
	once    sync.Once
}

// ask puts a question to whichever request is attached, and returns the request that answers it.
func (f *flight) ask(ctx context.Context, result object) (*request, error) {
	ctx, cancel := context.WithTimeout(ctx, call.RepeatWindow)
	defer cancel()
	q := &question{id: f.id, state: rand.Text(), result: result, answer: make(chan *request, 1), over: ctx}
	go q.offer(f.questions)
	select {
	case r := <-q.answer:
		f.attach(r)
		return r, nil
	case <-ctx.Done():
	case <-f.session.open.Done():
	}
	return nil, errors.New("it asked for more input, and the client gave none")
}

func (q *question) offer(to chan<- *question) {
	select {
	case to <- q:
	case <-q.over.Done():
	}
}

// put returns the question as the response to a request. The request's context
// stays alive, so that the call keeps its caller and no equal call takes it over.
func (q *question) put(r *request) *message {
	response := success(q.result.with("requestState", raw(q.state)))
	r.parked, q.result, q.digest, q.release = true, nil, r.digest(), r.cancel
	context.AfterFunc(q.over, func() { q.release(errAnswered) })
	// It is kept after its answer too, for a client that has to send that again.
	questions := &r.session.questions
	questions.Store(q.state, q)
	time.AfterFunc(call.RepeatWindow, func() { questions.Delete(q.state) })
	return response
}

// digest identifies what a tools/call asks for.
func (r *request) digest() string {
	args := r.Params["arguments"]
	if args == nil || args.Kind() == 'n' {
		args = value("{}")
	}
	return call.Digest(r.Params.text("name"), "", json.RawMessage(args))
}

// carryOn takes the answer to a question, and waits for the call that asked.
func (s *session) carryOn(r *request, state string) *message {
	found, _ := s.questions.Load(state)
	q, ok := found.(*question)
	if ok {
		_, err := s.gate.Get(r.ctx, q.id) // an agent sees only its own calls
		ok = err == nil && q.digest == r.digest()
	}
	if !ok {
		return failure(codeInvalidParams, "the requestState has expired, or belongs to another call; nothing was executed")
	}
	q.once.Do(func() {
		q.release(errAnswered)
		q.answer <- r
	})
	return s.resume(r, q.id, 0)
}
