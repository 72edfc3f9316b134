package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
)

const (
	// crossing is how long after a result a time-out may have crossed it. It is short,
	// since some clients also cancel requests that they did get an answer to.
	crossing = time.Second
	// keptNote follows a result that is older than its request.
	keptNote = "This is the result of an earlier, equal call that the client gave up on. The tool was not run again."
)

// receipts catch a time-out that crosses a result on the wire. The gate has that
// result as delivered, so the client's retry would be a new call and run again.
// There is one set for each conversation.
type receipts struct {
	mu sync.Mutex
	// sent holds the outcomes given since the conversation's last new call.
	sent []*receipt
	// missed holds those whose requests then timed out.
	missed []*receipt
}

type receipt struct {
	session     *session
	request, id string
	digest      string // of the call as it was proposed
	time        time.Time
	// overtaken is set once another call has been made since it was missed.
	overtaken bool
}

// send notes that a call's outcome is the response to a request.
func (rs *receipts) send(r *request, id, digest string) {
	rs.mu.Lock()
	rs.sent = append(rs.sent, &receipt{session: r.session, request: r.key, id: id, digest: digest, time: time.Now()})
	rs.mu.Unlock()
	if d, gone := errors.AsType[departure](context.Cause(r.ctx)); gone {
		rs.giveUp(r.session, r.key, d)
	}
}

// giveUp notes that the client has stopped listening for a request's response.
func (rs *receipts) giveUp(s *session, request string, why departure) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	i := slices.IndexFunc(rs.sent, func(r *receipt) bool { return r.session == s && r.request == request })
	if i >= 0 && !why.deliberate() && time.Since(rs.sent[i].time) < crossing {
		rs.missed = append(rs.missed, rs.sent[i])
		rs.sent = slices.Delete(rs.sent, i, i+1)
	}
}

// retried takes the receipt of the missed call that a request repeats, if there is one.
func (rs *receipts) retried(req *call.Request) *receipt {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.missed = slices.DeleteFunc(rs.missed, func(r *receipt) bool { return time.Since(r.time) > call.RepeatWindow })
	if len(rs.missed) > 0 {
		args, _ := exact.Freeze(req.Args) // if they are invalid, the gate says so
		digest := call.Digest(req.Tool, req.Scope, args)
		if i := slices.IndexFunc(rs.missed, func(r *receipt) bool { return args != nil && r.digest == digest }); i >= 0 {
			found := rs.missed[i]
			rs.missed = slices.Delete(rs.missed, i, i+1)
			return found
		}
	}
	rs.sent = nil
	for _, r := range rs.missed {
		r.overtaken = true
	}
	return nil
}

// Submit is the gate's, but gives a retry the equal call whose outcome its client missed.
func (a *attempt) Submit(ctx context.Context, req call.Request) (c *call.Call, err error) {
	switch missed := a.session.receipts.retried(&req); {
	case missed == nil:
	case missed.overtaken:
		// The old result may be stale by now, and a new run may be a second one.
		req.Ask = cmp.Or(req.Ask, "the client timed out just as the equal call "+missed.id+" ended, so this may repeat it by mistake")
	default:
		c, err = a.Get(ctx, missed.id)
		a.again, a.kept = true, true
		return c, err
	}
	c, err = a.Service.Submit(ctx, req)
	joined := c
	if conflict, ok := errors.AsType[*call.Error](err); ok {
		joined = conflict.Call
	}
	if joined != nil {
		_, a.proposed = joined.Proposed()
		a.kept = joined.State.Final()
	}
	return c, err
}
