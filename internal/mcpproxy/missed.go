package mcpproxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
)

// missedNote follows a result that is given again. Some clients cancel requests
// that they did get an answer to, so the model must be able to tell.
const missedNote = "This is the result of the equal call that your client gave up on; it was not run again. " +
	"To run it anew, call it once more."

// receipts catch a time-out that crosses a result on the wire. The gate has that
// result as delivered, so the client's retry would be a new call and run again.
type receipts struct {
	mu sync.Mutex
	// sent holds the ids of the calls that were answered lately, by request.
	sent map[string]*string
	// missed holds those whose requests then timed out, oldest first.
	missed []string
}

// send notes that a call's outcome is the response to a request.
func (rs *receipts) send(r *request, id string) {
	rs.mu.Lock()
	if rs.sent == nil {
		rs.sent = map[string]*string{}
	}
	key, entry := r.key, &id
	rs.sent[key] = entry
	rs.mu.Unlock()
	time.AfterFunc(r.session.Grace, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		if rs.sent[key] == entry { // a client may use an id again
			delete(rs.sent, key)
		}
	})
	if d, gone := errors.AsType[departure](context.Cause(r.ctx)); gone {
		rs.giveUp(key, d)
	}
}

// giveUp notes that the client has stopped listening for a request's response.
func (rs *receipts) giveUp(key string, why departure) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if id := rs.sent[key]; id != nil && !why.deliberate() {
		delete(rs.sent, key)
		rs.missed = append(rs.missed, *id)
		time.AfterFunc(call.RepeatWindow, func() { rs.take(*id) })
	}
}

// take reports whether the call was missed. It does so to one caller.
func (rs *receipts) take(id string) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	i := slices.Index(rs.missed, id)
	if i >= 0 {
		rs.missed = slices.Delete(rs.missed, i, i+1)
	}
	return i >= 0
}

func (rs *receipts) allMissed() []string {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Clone(rs.missed)
}

// Submit is the gate's, but gives a retry the equal call whose outcome its client missed.
func (a *attempt) Submit(ctx context.Context, req call.Request) (*call.Call, error) {
	var args json.RawMessage
	for _, id := range a.session.receipts.allMissed() {
		c, err := a.Get(ctx, id)
		if err == nil && args == nil {
			args, err = exact.Freeze(req.Args)
		}
		if err != nil {
			return nil, err
		}
		if _, digest := c.Proposed(); digest == call.Digest(req.Tool, req.Scope, args) && a.session.receipts.take(id) {
			a.again = true
			return c, nil
		}
	}
	return a.Service.Submit(ctx, req)
}
