package client

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/wire"
)

// query leaves out what is empty.
func query(values url.Values) url.Values {
	maps.DeleteFunc(values, func(_ string, v []string) bool { return v[0] == "" })
	return values
}

func number(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// List returns a page of calls.
func (c *Client) List(ctx context.Context, f call.Filter) (call.Page, error) {
	q := query(url.Values{
		"state": {string(f.State)}, "tool": {f.Tool}, "agent": {f.Agent}, "person": {f.Person},
		"since": {moment(f.Since)}, "until": {moment(f.Until)}, "cursor": {f.Cursor}, "limit": {number(int64(f.Limit))},
	})
	if f.ByDeadline {
		q.Set("order", "deadline")
	}
	var page call.Page
	if err := c.do(ctx, request{path: "/v1/calls", query: q}, &page); err != nil {
		return call.Page{}, err
	}
	if page.Calls == nil || slices.ContainsFunc(page.Calls, func(got *call.Call) bool { return !sound(got) }) {
		return call.Page{}, c.odd("it is not a list of calls")
	}
	return page, nil
}

// Events returns part of the log. With f.Wait it goes on through restarts of the server, until ctx ends.
func (c *Client) Events(ctx context.Context, f call.EventFilter) ([]call.Event, error) {
	q := query(url.Values{"subject": {f.Subject}, "after": {number(max(f.After, 0))}, "limit": {number(int64(f.Limit))}})
	if f.Last {
		q.Set("last", "true")
	}
	for {
		var page wire.Log
		began := time.Now()
		if err := c.do(ctx, request{path: "/v1/log", query: q, waits: f.Wait}, &page); err != nil {
			return nil, err
		}
		if page.Events == nil {
			return nil, c.odd("it is not a list of events")
		}
		if len(page.Events) > 0 || !f.Wait {
			return page.Events, nil
		}
		if err := pace(ctx, began); err != nil {
			return nil, err
		}
	}
}

// get returns an answer that passes the check.
func get[T any](ctx context.Context, c *Client, req request, whole func(*T) bool) (*T, error) {
	got := new(T)
	if err := c.do(ctx, req, got); err != nil {
		return nil, err
	}
	if !whole(got) {
		return nil, c.odd("it lacks what was asked for")
	}
	return got, nil
}

// Complete returns the one id that starts with prefix.
func (c *Client) Complete(ctx context.Context, prefix string) (string, error) {
	got, err := get(ctx, c, request{path: "/v1/ids", query: url.Values{"prefix": {prefix}}}, func(got *wire.Completion) bool { return got.ID != "" })
	if err != nil {
		return "", err
	}
	return got.ID, nil
}

// Grants returns the grants that can still be used, the soonest to expire first.
func (c *Client) Grants(ctx context.Context) ([]*call.Grant, error) {
	got, err := get(ctx, c, request{path: "/v1/grants"}, func(got *wire.Grants) bool { return got.Grants != nil && !slices.Contains(got.Grants, nil) })
	if err != nil {
		return nil, err
	}
	return got.Grants, nil
}

// RevokeGrant ends a grant.
func (c *Client) RevokeGrant(ctx context.Context, id string) (*call.Grant, error) {
	return get(ctx, c, request{path: "/v1/grants/" + segment(id) + "/revoke", body: struct{}{}}, func(got *call.Grant) bool { return got.ID == id })
}

// A Thread is a conversation of the built-in agent. It has an ID, a Status, the
// Reason why it stopped or failed, its Events and its Pending calls.
type Thread = wire.Thread

// A ThreadEvent is one step of a thread: a Type, and its Data as JSON.
type ThreadEvent = wire.ThreadEvent

// Thread returns a thread as it stands, whichever program drives it.
func (c *Client) Thread(ctx context.Context, id string) (*Thread, error) {
	return get(ctx, c, request{path: "/v1/threads/" + segment(id)}, func(got *Thread) bool { return got.ID == id })
}

// CancelThread stops a thread for good and closes its calls. The comment may be empty.
func (c *Client) CancelThread(ctx context.Context, id, comment string) (*Thread, error) {
	req := request{path: "/v1/threads/" + segment(id) + "/cancel", body: wire.Cancellation{Comment: comment}}
	return get(ctx, c, req, func(got *Thread) bool { return got.ID == id })
}

// A Question is a thread's wait for text. It has the id of its Thread, the
// Program that goes on with that, its Text and its Position.
type Question = wire.Question

// Questions returns up to 100 questions that wait for an answer, oldest first.
func (c *Client) Questions(ctx context.Context) ([]Question, error) {
	got, err := get(ctx, c, request{path: "/v1/questions"}, func(got *wire.Questions) bool { return got.Questions != nil })
	if err != nil {
		return nil, err
	}
	return got.Questions, nil
}

// Answer stores the answer to a question. If its thread has moved on, that is a [call.ErrConflict].
func (c *Client) Answer(ctx context.Context, q Question, text string) error {
	req := request{path: "/v1/threads/" + segment(q.Thread) + "/response", body: wire.Response{Response: text, Position: q.Position}, once: true}
	_, err := get(ctx, c, req, func(got *Thread) bool { return got.ID == q.Thread })
	return err
}
